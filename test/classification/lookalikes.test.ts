import { describe, expect, it } from 'vitest';
import { classify } from '../../lib/classify/classify.js';
import { connectionReset, httpError, refused } from '../support/errors.js';

const error = (fields: object) => Object.assign(new Error('failed'), fields);
const wrapping = (fields: object) => error({ ...fields, cause: error({ name: 'AbortError' }) });

// An error that says nothing leaves the word to its cause, which here is an abort.
const isIgnored = (fields: object) => classify(wrapping(fields)).kind === 'cancelled';

describe('an application’s own code, name or message that only resembles a known one says nothing', () => {
  const CODES = `ECONNREFUSED ECONNRESET 40001 53300 40003 23505 P1001 P2034 P1008 P2002`.split(' ');

  it.each(CODES)('the code %s', (code) => {
    expect([code, `APP_${code}`, `${code}_APP`].map((text) => isIgnored({ code: text }))).toEqual([false, true, true]);
  });

  it.each([
    ...['CERT_HAS_EXPIRED', 'UNABLE_TO_VERIFY_LEAF_SIGNATURE', 'SQLITE_BUSY', 'SQLITE_CONSTRAINT'].map((code) => [
      'code',
      code,
    ]),
    ...['timeout expired', "Stream isn't writeable", 'LOADING x', 'Connection closed', 'E11000 x'].map((text) => [
      'message',
      text,
    ]),
    ...['MaxRetriesPerRequestError', 'ReplyError', 'Throttling', 'SlowDown', 'LimitExceededException'].map((name) => [
      'name',
      name,
    ]),
  ])('the %s %s, after a prefix', (field, text) => {
    expect([text, `App ${text}`].map((value) => isIgnored({ [field]: value, $metadata: {} }))).toEqual([false, true]);
  });

  it.each([
    ['message', 'timeout expired'],
    ...[
      'MaxRetriesPerRequestError',
      'ReplyError',
      'ValidationError',
      'Throttling',
      'SlowDown',
      'LimitExceededException',
    ].map((name) => ['name', name]),
  ])('the %s %s, before a suffix', (field, text) => {
    expect([text, `${text} in app`].map((value) => isIgnored({ [field]: value, $metadata: {} }))).toEqual([
      false,
      true,
    ]);
  });

  it.each([
    [{ code: 23505 }],
    [{ status: 600 }],
    [{ code: '14', details: 'text' }],
    [{ event: 'connect' }],
    [{ message: 'REFUSED_STREAM' }],
  ])('%j', (fields) => expect(isIgnored(fields)).toBe(true));

  it.each(['ClientClosedError', 'ConnectionTimeoutError', 'WatchError', 'APIUserAbortError', 'ThrottlingException'])(
    'a class of its own that is called %s',
    (name) => {
      const Own = { [name]: class extends Error {} }[name]!;
      expect(classify(Object.assign(new Own(), { name }))).toEqual({ kind: 'unknown', silent: true });
    },
  );

  it('a list of errors on something that is no AggregateError', () => {
    expect(classify(error({ errors: [refused()] })).kind).toBe('unknown');
  });

  it.each(['terminated', 'fetch failed'])('a RangeError that says %j is still a bug', (message) => {
    expect(classify(new RangeError(message)).kind).toBe('bug');
  });

  it.each([
    ['retry later: No connection established', 'unavailable'],
    ['retry later: Connection dropped', 'unavailable'],
  ])('a gRPC server that says %j', (details, kind) => {
    expect(classify(error({ code: 14, details })).kind).toBe(kind);
  });
});

describe('details that clients keep in odd places', () => {
  const timeout = new DOMException('late', 'TimeoutError');
  const post = { code: 'ECONNREFUSED', config: { method: 'post' } };

  it.each([
    [httpError(503, { 'retry-after': '1' }), 'refused'],
    [error({ response: { statusCode: 429 } }), 'busy'],
    [httpError(300), 'answered'],
    [error({ response: { statusCode: 303, headers: {} }, cause: connectionReset() }), 'unknown'],
    [error({ name: 'CanceledError' }), 'cancelled'],
    [error({ name: 'CanceledError', config: { signal: AbortSignal.abort(timeout) } }), 'unknown'],
    [error(post), 'refused'],
    [error({ ...post, request: { _isRedirect: true } }), 'unknown'],
    [error({ ...post, request: { _redirectable: { _isRedirect: true } } }), 'unknown'],
    [error({ ...post, request: { redirectUrls: ['/next'] } }), 'unknown'],
    [error({ ...post, request: { redirectUrls: [], retryCount: 0 } }), 'refused'],
  ])('case %#', (thrown, kind) => {
    expect(classify(thrown).kind).toBe(kind);
  });

  it.each([
    ['cancelled', 'bug'],
    ['answered', 'cancelled'],
    ['unknown', 'answered'],
  ] as const)('of several failures, %s gives way to %s', (milder, graver) => {
    const of = {
      bug: new TypeError(),
      cancelled: AbortSignal.abort().reason,
      answered: httpError(404),
      unknown: connectionReset(),
    };
    expect(classify(new AggregateError([of[milder], of[graver]])).kind).toBe(graver);
  });

  it('a chain of causes is read to its 64th error and no further', () => {
    const buried = (depth: number): Error =>
      depth === 1 ? refused() : new Error('wrapped', { cause: buried(depth - 1) });
    expect([64, 65].map((depth) => classify(buried(depth)).kind)).toEqual(['refused', 'unknown']);
  });
});
