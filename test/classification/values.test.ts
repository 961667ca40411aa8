import { PassThrough, Stream } from 'node:stream';
import { describe, expect, it, vi } from 'vitest';
import { classify } from '../../lib/classify/classify.js';
import { parseDecimal, readFlagHeader, readHeader } from '../../lib/classify/headers.js';
import { isReadVerb } from '../../lib/classify/readers/http.js';
import { bodyOf, discardBody, discardStream, hasOpenBody, isFailedResponse } from '../../lib/classify/responses.js';
import { readRetryAfterMs } from '../../lib/classify/retry-after.js';
import { askClassifier, isGrpcRead } from '../../lib/classify/rules.js';
import { verdictOf } from '../../lib/classify/verdict.js';
import { sampleOf } from '../../lib/policies/bulkhead/sampling.js';
import { connectionReset, httpError, refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';

const stream = new PassThrough();

it.each([
  [new Response(null, { status: 400 }), true],
  [new Response(null, { status: 399 }), false],
  [{ status: 400, headers: {}, config: {}, request: {} }, true],
  [{ statusCode: 400, headers: {}, body: stream }, true],
  [Object.assign(new PassThrough(), { statusCode: 500, headers: {} }), true],
  [{ status: 400, headers: {}, config: {} }, false],
  [{ status: 400, headers: {}, request: {} }, false],
  [{ status: 400, body: stream }, false],
  [null, false],
])('a value is a failed response only if a client made it, case %#', (value, isFailed) => {
  expect(isFailedResponse(value)).toBe(isFailed);
});

describe('the body of a response', () => {
  it('is found if it is a stream, also inside an error', () => {
    const response = new Response('a');
    const bodies = [
      response,
      { response },
      { data: stream },
      { response: { body: stream } },
      { data: 'a' },
      new Response(),
    ];
    expect(bodies.map(bodyOf)).toEqual([response.body, response.body, stream, stream, undefined, undefined]);
    expect([response, { data: stream }, { body: stream }, { data: 'a' }].map(hasOpenBody)).toEqual([
      true,
      true,
      true,
      false,
    ]);
  });

  it('is discarded without an error, whatever state it is in', async () => {
    const [cancel, node, locked] = [vi.fn(), new PassThrough(), new ReadableStream()];
    locked.getReader();
    discardBody(new Response(new ReadableStream({ cancel })));
    [node, locked, new Stream(), undefined].forEach(discardStream);
    expect([cancel.mock.calls.length, node.destroyed, node.emit('error', new Error())]).toEqual([1, true, true]);
  });
});

it('a header is read as trimmed text, and as a flag or a number only if it is plainly one', () => {
  expect([' a ', 7, ['a', 'b'], ' ', {}].map((value) => readHeader({ X: value }, 'x'))).toEqual([
    'a',
    '7',
    'a, b',
    undefined,
    undefined,
  ]);
  expect(['TRUE', 'False', '1'].map((x) => readFlagHeader({ x }, 'x'))).toEqual([true, false, undefined]);
  expect(['10.25', '1.', '.5', '1e3', '9'.repeat(16)].map(parseDecimal)).toEqual([
    10.25,
    undefined,
    undefined,
    undefined,
    undefined,
  ]);
  expect(['GET', 'HEAD', 'OPTIONS', 'PUT'].map(isReadVerb)).toEqual([true, true, true, false]);
});

it('a Retry-After date is read in each month, in each form, and only whole', () => {
  const start = Date.UTC(2027, 0, 1);
  for (const [at, month] of 'Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec'.split(' ').entries()) {
    const forms = [
      `Fri, 15 ${month} 2027 10:20:30 GMT`,
      `Wednesday, 15-${month}-27 10:20:30 GMT`,
      `Fri ${month} 15 10:20:30 2027`,
    ];
    for (const form of forms) {
      const waits = [form, `1${form}`, `${form}1`].map((text) => readRetryAfterMs({ 'retry-after': text }, start));
      expect(waits).toEqual([Date.UTC(2027, at, 15, 10, 20, 30) - start, undefined, undefined]);
    }
  }
});

describe('an error with a cause', () => {
  const wrapped = (fields: object, cause: unknown) => Object.assign(new Error('failed', { cause }), fields);
  const request = { idempotent: true, keyed: false };
  const seen = (error: Error, kind: string) => (part: unknown) =>
    part === error ? ({ kind, request } as any) : undefined;

  it('gives way to what the wire saw only if it is a client’s error that says the same', () => {
    const cause = new Error();
    const requestOf = (fields: object, kind: string) => classify(wrapped(fields, cause), seen(cause, kind)).request;
    const results = [
      requestOf({ code: 'EPIPE' }, 'unknown'),
      requestOf({ code: 'EPIPE' }, 'refused'),
      requestOf({ code: '57014' }, 'unknown'),
    ];
    expect(results).toEqual([request, undefined, undefined]);
  });

  it('has a request only if all of its members have one', () => {
    const member = new Error();
    const requestOf = (...members: Error[]) => classify(new AggregateError(members), seen(member, 'unknown')).request;
    expect([requestOf(member, member), requestOf(member, refused())]).toEqual([request, undefined]);
  });

  it.each([
    [wrapped({ status: 404 }, httpError(500, { 'x-should-retry': 'false' })), { kind: 'answered', final: true }],
    [wrapped({ status: 400 }, refused()), { kind: 'answered' }],
    [wrapped({ status: 399 }, refused()), { kind: 'refused' }],
    [wrapped({ status: 500, headers: {} }, refused()), { kind: 'unknown' }],
    [wrapped({ name: 'RequestTimeoutException', status: 408 }, refused()), { kind: 'refused' }],
    [wrapped({ detail: connectionReset() }, undefined), { transport: true }],
    [wrapped({ options: { method: 'GET' } }, undefined), { kind: 'unknown', transport: true }],
    [
      wrapped({ options: { method: 'GET' }, request: { redirectUrls: ['/'] } }, refused()),
      { described: { idempotent: false } },
    ],
    [httpError(403, { 'retry-after': '1' }), { kind: 'busy' }],
    [httpError(403), { kind: 'answered' }],
    [httpError(529), { kind: 'busy' }],
    [httpError(500, { 'x-should-retry': 'true' }), { kind: 'unknown' }],
    [httpError(500, { 'idempotent-replayed': 'true' }), { blameless: true }],
  ])('case %#', (error, reading) => expect(classify(error)).toMatchObject(reading));
});

it.each([
  ['nothing', () => undefined, undefined, 0],
  ['null', () => null, undefined, 0],
  ['a kind', () => 'busy', { kind: 'busy' }, 0],
  ['another word', () => 'fine', undefined, 1],
  ['a Promise that rejects', () => Promise.reject(new Error()), undefined, 1],
])('a classifier that gives %s', (_, classifier: any, kind, lines) => {
  expect([askClassifier('classify', classifier, 1), askClassifier('classify', undefined, 1), ourLogs().length]).toEqual(
    [kind, undefined, lines],
  );
});

it('a gRPC read is named by its method, with or without its service', () => {
  const isRead = (grpcReads: any) => isGrpcRead({ grpcReads }, '/shop.Stock/GetLevel');
  const reads = [['x', 'getLevel'], ['/shop.Stock/GetLevel'], ['shop.Stock/GetLevel'], /^\/shop/];
  expect([...reads, ['Level'], ['shop.Stock'], /Set/, undefined].map(isRead)).toEqual([
    true,
    true,
    true,
    true,
    false,
    false,
    false,
    false,
  ]);
});

describe('what an attempt says of its dependency', () => {
  const slot = { inFlight: 3, order: 1 } as any;
  /** It started at 1000, in a call with this limit. */
  function attemptIn(limit?: object, bindingLimit?: object): any {
    const call = { limit, bindingLimit, closest: (test: any) => (test(call) ? call : undefined) };
    return { depth: 2, startedAt: 1000, resultAt: 1040, call };
  }
  const declared = attemptIn({ source: 'declared', ms: 100 });
  const timeout = (source: string, depth: number, expiresAt: number) => ({
    kind: 'unknown',
    expired: { source, depth, expiresAt },
  });

  it.each([
    [declared, { kind: 'answered' }, 'success', 'answered'],
    [declared, { kind: 'refused' }, 'failure', 'failed'],
    [declared, { kind: 'busy' }, 'neutral', 'failed'],
    [declared, { kind: 'cancelled' }, 'neutral', undefined],
    [declared, { kind: 'unknown', blameless: true }, 'neutral', undefined],
    [declared, { ...timeout('declared', 2, 1001), kind: 'local' }, 'neutral', undefined],
    [declared, timeout('declared', 2, 1001), 'failure', 'timed-out'],
    [declared, timeout('context', 1, 1050), 'failure', 'timed-out'],
    [declared, timeout('context', 1, 1049), 'neutral', 'abandoned'],
    [declared, timeout('caller', 1, 9000), 'neutral', 'abandoned'],
    [attemptIn({ source: 'context', ms: 100 }), timeout('context', 1, 9000), 'neutral', 'abandoned'],
    [attemptIn(), timeout('context', 1, 9000), 'neutral', 'abandoned'],
  ])('case %#', (attempt, outcome: any, verdict, ending) => {
    expect([verdictOf(attempt, outcome), sampleOf(attempt, { outcome } as any, slot)?.ending]).toEqual([
      verdict,
      ending,
    ]);
  });

  it('has the time that it was allowed, unless a caller’s header set that', () => {
    const inherited = (source: string) => attemptIn(undefined, { source, ms: 300 });
    const attempts = [
      declared,
      { ...declared, limit: { ms: 70 } },
      inherited('context'),
      inherited('caller'),
      attemptIn(),
    ];
    expect(attempts.map((attempt) => sampleOf(attempt, undefined, slot)?.allowedMs)).toEqual([
      100,
      70,
      300,
      Infinity,
      Infinity,
    ]);
    expect(sampleOf(declared, undefined, slot)).toMatchObject({
      ending: 'answered',
      startedAt: 1000,
      ms: 40,
      inFlight: 3,
    });
  });
});
