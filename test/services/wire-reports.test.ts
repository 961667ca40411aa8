import { channel } from 'node:diagnostics_channel';
import { EventEmitter } from 'node:events';
import { Readable } from 'node:stream';
import axios from 'axios';
import {
  breakwaterAxios,
  breakwaterFetch,
  type DependencyRegistry,
  outboundHeaders,
  withCallContext,
} from 'nestjs-breakwater';
import { beforeEach, describe, expect, it, vi } from 'vitest';
import { activeScope } from '../../lib/core/storage.js';
import { logOf, requestsOf } from '../../lib/effects/index.js';
import { boot } from '../support/app.js';
import { connectionReset } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { fakeClock } from '../support/time.js';

// What Node and undici publish, in orders and states that real sockets reach only by chance.
const publish = (name: string, message: object) => channel(name).publish(message);
const viewOf = (attempt: any) => ({
  log: logOf(attempt),
  get lastRequest() {
    return requestsOf(attempt).at(-1);
  },
});

let registry: DependencyRegistry;
beforeEach(async () => void ({ registry } = await boot({})));

const inContext = <T>(work: (seen: ReturnType<typeof viewOf>) => T) =>
  withCallContext({ idempotencyKey: 'k' }, () => registry.execute('dep', async () => work(viewOf(activeScope()))));

describe('a request of undici', () => {
  function create(fields: object = {}) {
    const request = { method: 'POST', origin: 'http://a.test', path: '/pay?x=1', headers: [], ...fields };
    publish('undici:request:create', { request });
    return (name: string, message = {}) => publish(`undici:${name}`, { request, ...message });
  }

  it.each([
    [{}, 'POST', 'http://a.test', '/pay'],
    [{ method: 'get', origin: new URL('https://b.test:8/x') }, 'GET', 'https://b.test:8', '/pay'],
    [{ path: 'http://behind.test/order?x' }, 'POST', 'http://behind.test', '/order'],
    [{ path: '*' }, 'POST', 'http://a.test', '/*'],
  ])('is known by its verb, origin and path, case %#', async (fields, verb, origin, path) => {
    expect(await inContext((seen) => (create(fields), seen.lastRequest?.line))).toMatchObject({ verb, origin, path });
  });

  it.each([
    ['a: 1\r\nIdempotency-Key:  k-1\r\nb: 2\r\n', true],
    ['idempotency-key:pay-k', true],
    ['x-idempotency-key: k\r\n', false],
    [[Buffer.from('Idempotency-Key'), Buffer.from('k')], true],
    [['x-name', 'idempotency-key', 'k', 'v'], false],
  ])('has its key read from text or a list, case %#', async (headers, keyed) => {
    expect(await inContext((seen) => (create({ headers }), seen.lastRequest?.keyed))).toBe(keyed);
  });

  it('waits for its body while its socket is empty, and then receives until its trailers', () =>
    inContext((seen) => {
      const [tell, socket] = [create(), { writableLength: 0 }];
      const progress = seen.lastRequest!.progress!;
      const steps = [
        () => undefined,
        () => tell('client:sendHeaders', { headers: 'POST /pay HTTP/1.1', socket }),
        () => (socket.writableLength = 1),
        () => ((socket.writableLength = 0), tell('request:bodySent')),
        () => tell('request:headers', { response: { statusCode: 100, headers: [] } }),
        () => tell('request:headers', { response: { statusCode: 200, headers: [] } }),
        () => tell('request:trailers'),
      ];
      const states = steps.map((step) => (step(), `${+progress.isWaitingForBody()}${+progress.isReceiving()}`));
      expect([states.join(' '), seen.lastRequest!.sentAt]).toEqual(['00 10 00 00 00 01 00', expect.any(Number)]);
    }));

  it.each([true, false])('over HTTP/2 is followed on the stream that opens at once (%s), and no other', (isAtOnce) =>
    inContext(async (seen) => {
      create()('client:sendHeaders', { headers: ':method: POST', socket: { writableLength: 0 } });
      if (!isAtOnce) await Promise.resolve();
      [0, 1].forEach((writableLength) => publish('http2.client.stream.created', { stream: { writableLength } }));
      expect(seen.lastRequest!.progress!.isWaitingForBody()).toBe(isAtOnce);
    }),
  );

  it.each([0, 1])('that fails with %i bytes unsent is not judged by its emptied socket', (writableLength) =>
    inContext((seen) => {
      const [tell, socket] = [create(), { writableLength }];
      tell('client:sendHeaders', { headers: 'POST /', socket });
      tell('request:error', { error: connectionReset() });
      socket.writableLength = 0;
      expect(seen.lastRequest!.progress!.isWaitingForBody()).toBe(writableLength === 0);
    }),
  );

  it('that fails in its body is in doubt, and stops receiving a moment later', () =>
    inContext(async (seen) => {
      const tell = create();
      tell('request:headers', { response: { statusCode: 200, headers: {} } });
      tell('request:error', { error: new TypeError() });
      const { outcome, progress } = seen.lastRequest!;
      expect([outcome?.kind, progress!.isReceiving(), await 0, progress!.isReceiving()]).toEqual([
        'unknown',
        true,
        0,
        false,
      ]);
    }));

  it('outside every call is passed over, and a malformed report is only logged', () => {
    const tell = create();
    const message = { headers: 'POST /', response: { statusCode: 200 }, error: connectionReset() };
    for (const name of [
      'client:sendHeaders',
      'request:bodySent',
      'request:headers',
      'request:trailers',
      'request:error',
    ])
      tell(name, message);
    expect(ourLogs()).toEqual([]);
    expect(() => publish('undici:request:create', {})).not.toThrow();
  });
});

describe('a request of node:http', () => {
  function requestWith(headers: Record<string, string> = {}, fields = {}) {
    const state = { writableEnded: false, writableLength: 0, socket: { connecting: false }, ...fields };
    const line = { method: 'POST', protocol: 'https:', host: 'a.test', path: '/pay' };
    const readers = { getHeader: (name: string) => headers[name], hasHeader: (name: string) => name in headers };
    return Object.assign(new EventEmitter(), state, line, readers);
  }
  const start = (request: object) => publish('http.client.request.start', { request });

  it.each([
    [{}, true],
    [{ writableEnded: true }, false],
    [{ writableLength: 1 }, false],
    [{ socket: { connecting: true } }, false],
    [{ socket: null }, false],
  ])('with %j is waiting for its body: %s', (fields, isWaiting) =>
    inContext((seen) => {
      start(requestWith({}, fields));
      expect(seen.lastRequest!.progress!.isWaitingForBody()).toBe(isWaiting);
    }),
  );

  it('is followed once, from its leave to send to its close', () =>
    inContext((seen) => {
      const request = requestWith({ expect: '100-continue', host: 'b.test:8', 'idempotency-key': ' k ' });
      [request, request].forEach(start);
      const sent = seen.lastRequest!;
      const progress = sent.progress!;
      expect([seen.log.writes.count, sent.line.origin, sent.keyed, sent.sentAt]).toEqual([
        1,
        'https://b.test:8',
        true,
        undefined,
      ]);
      expect([progress.isWaitingForBody(), request.emit('continue'), progress.isWaitingForBody()]).toEqual([
        false,
        true,
        true,
      ]);
      request.emit('finish');
      expect([sent.sentAt, progress.isReceiving()]).toEqual([expect.any(Number), false]);
      const response = Object.assign(new EventEmitter(), { statusCode: 200, rawHeaders: [], complete: false });
      publish('http.client.response.finish', { request, response });
      expect([progress.isReceiving(), (response.complete = true), progress.isReceiving()]).toEqual([true, true, false]);
      expect(() => response.emit('error', new TypeError())).toThrow(TypeError);
      request.emit('close');
      expect([sent.outcome?.kind, sent.progress]).toEqual(['unknown', undefined]);
    }));

  it.each([true, false])('belongs to the context that created it (%s), not to one that ends it', async (isOwn) => {
    const request = requestWith();
    const create = () => publish('http.client.request.created', { request });
    if (!isOwn) create();
    await inContext(async (seen) => {
      if (isOwn) create();
      await new Promise(setImmediate);
      expect(seen.lastRequest?.line.origin).toBe(isOwn ? 'https://a.test' : undefined);
      publish('http.client.request.error', { request, error: new TypeError() });
      expect([seen.lastRequest?.outcome?.kind, ourLogs()]).toEqual([isOwn ? 'bug' : undefined, []]);
    });
  });
});

describe('an adapter', () => {
  it.each([
    [100, '90'],
    [1000, '980'],
    [86_400_000, '86399980'],
    [86_400_001, undefined],
  ])('with %i ms left gives the next service %s', (timeoutMs, given) => {
    fakeClock();
    expect(withCallContext({ timeoutMs }, outboundHeaders)).toStrictEqual(
      given ? { 'x-request-timeout-ms': given } : {},
    );
  });

  it('replaces a blank key, and keeps the user’s other headers', async () => {
    const sent = vi.spyOn(globalThis, 'fetch').mockResolvedValue(new Response());
    const headers = { 'idempotency-key': ' ', 'x-request-attempt': '9' };
    await withCallContext({ idempotencyKey: 'k', attempt: 2 }, () =>
      breakwaterFetch('http://a.test', { method: 'post', headers }),
    );
    expect(Object.fromEntries(sent.mock.calls[0]![1]!.headers as Headers)).toEqual({
      'idempotency-key': expect.stringMatching(/^[\da-f]{64}$/),
      'x-request-attempt': '9',
    });
  });

  it.each([
    [AbortSignal.abort('left'), 'cancelled'],
    [AbortSignal.abort(new DOMException('late', 'TimeoutError')), 'unknown'],
  ])('tells a user who left from a timeout, case %#', (aborted, kind) =>
    inContext(async (seen) => {
      const controller = new AbortController();
      vi.spyOn(globalThis, 'fetch').mockImplementation(
        () => (controller.abort(aborted.reason), Promise.reject(aborted.reason)),
      );
      await expect(breakwaterFetch('http://a.test', { signal: controller.signal })).rejects.toBe(aborted.reason);
      expect(seen.lastRequest).toMatchObject({ line: { verb: 'GET' }, outcome: { kind } });
    }),
  );

  it.each([
    [399, undefined],
    [400, 'answered'],
  ])('reads a %i that the wire did not show, from fetch and from axios', (status, kind) =>
    inContext(async (seen) => {
      vi.spyOn(globalThis, 'fetch').mockResolvedValue(new Response(null, { status }));
      const adapter = async (config: any) => ({ status, statusText: '', headers: {}, data: 'a', config });
      for (const get of [breakwaterFetch, breakwaterAxios(axios.create({ adapter })).get]) {
        await get('http://a.test');
        expect([seen.lastRequest!.outcome?.kind, seen.log.pending?.size]).toEqual([kind, 0]);
      }
    }),
  );

  it('follows the stream that axios uploads, and a config that is sent again only once', () =>
    inContext(async (seen) => {
      const adapter = async (config: any) => ({ status: 200, statusText: '', headers: {}, data: 'a', config });
      const client = breakwaterAxios(breakwaterAxios(axios.create({ adapter })));
      const { config } = await client.post('/relative?x', 'text');
      expect(seen.lastRequest).toMatchObject({ line: { path: '/relative' }, progress: undefined });
      const { data } = await client.request({ ...config, data: new Readable({ read: () => undefined }).resume() });
      const progress = seen.lastRequest!.progress!;
      expect([data, seen.log.writes.count, progress.isWaitingForBody(), progress.isReceiving()]).toEqual([
        'a',
        2,
        true,
        false,
      ]);
    }));
});
