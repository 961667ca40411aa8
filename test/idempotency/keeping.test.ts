import { syncBuiltinESMExports } from 'node:module';
import { Readable } from 'node:stream';
import timers from 'node:timers/promises';
import { Controller, Post, Res, StreamableFile, UseInterceptors } from '@nestjs/common';
import { Deadline, IdempotencyError, Idempotent, MemoryStore } from 'nestjs-breakwater';
import { of, tap } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { ourLogs } from '../support/logs.js';
import { until } from '../support/redis.js';
import { advance, deferred, track } from '../support/time.js';
import { login, NOT_KEPT, patientStore, payments, post, postWhenFree, sha256, UNAVAILABLE } from './support.js';

/** One route that does what it is told, and an interceptor that notes its results if it is asked to. */
async function route(handle: (response: any) => unknown, options = {}) {
  const results: unknown[] = [];
  const observer = { intercept: (_: unknown, next: any) => next.handle().pipe(tap((value) => results.push(value))) };
  @Controller()
  class Routes {
    @Post() @Idempotent(options) @UseInterceptors(observer) manual(@Res() response: any) {
      handle(response);
    }
    @Post('late') @Idempotent(options) @Deadline(1) async late() {
      return handle(undefined);
    }
    @Post('intercepted') @Idempotent(options) @UseInterceptors(observer) @Deadline(1) async intercepted() {
      return handle(undefined);
    }
  }
  let requests = 0;
  const early = (_: unknown, response: any, next: () => void) => {
    response.setHeader('x-middleware', ++requests).setHeader('x-changed', 'early');
    next();
  };
  return { ...(await serve({ controllers: [Routes] }, {}, 'express', (app) => app.use(early))), results };
}

describe('a lock', () => {
  it('is renewed three times in its lifetime, one renewal at a time, and is finished after the last', async () => {
    const [store, started, done, renewal] = [new MemoryStore(), deferred(), deferred(), deferred<void>()];
    const renew = vi.spyOn(store.records, 'renew');
    renew.mockRejectedValueOnce(new Error('down')).mockReturnValueOnce(renewal.promise);
    const { url } = await payments(store, () => (started.resolve(), done.promise));
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    const first = post(url);
    await started.promise;
    await advance(4999);
    expect(renew).not.toHaveBeenCalled();
    await advance(15_001);
    expect([renew.mock.calls.length, ourLogs()]).toEqual([2, ['Payments.charge: a lock could not be renewed: down.']]);
    done.resolve();
    expect([(await first).status, (await post(url)).status]).toEqual([201, 409]);
    renewal.resolve();
    expect([(await postWhenFree(url)).replayed, vi.getTimerCount()]).toEqual([true, 0]);
  });

  it('is finished before its response is ended, so that a crash between the two loses no record', async () => {
    let response: any;
    const store = new MemoryStore();
    const finish = store.records.finish.bind(store.records);
    const wasEnded: boolean[] = [];
    vi.spyOn(store.records, 'finish').mockImplementation(
      (...args) => (wasEnded.push(response.writableEnded), finish(...args)),
    );
    const { url, app } = await payments(store);
    app.getHttpServer().on('request', (_: unknown, given: unknown) => (response = given));
    await post(url);
    expect(wasEnded).toEqual([false]);
  });

  // A record outlives a deploy, so these may never change.
  it('is stored under a short hash of its key, and of its user if it has one', async () => {
    const store = new MemoryStore();
    const claim = vi.spyOn(store.records, 'claim');
    const { url } = await payments(store);
    await post(url, { key: 'a' });
    await post(url, { key: 'b', headers: login({ id: 'ann' }) });
    expect(claim.mock.calls.map(([{ key, account }]) => [key, account])).toEqual([
      [sha256('["POST","/charges","a"]').slice(0, 32), 'anonymous'],
      [sha256('["POST","/charges","b"]').slice(0, 32), sha256('[["user","ann"]]').slice(0, 16)],
    ]);
  });

  it('is not released if its claim was never made', async () => {
    const store = new MemoryStore();
    vi.spyOn(store.records, 'claim').mockRejectedValue(new Error('down'));
    const release = vi.spyOn(store.records, 'release');
    expect(await post((await payments(store)).url)).toMatchObject(UNAVAILABLE);
    expect(release).not.toHaveBeenCalled();
  });

  it.each([
    ['got no reply', 'Error', 1],
    ['was refused by Redis', 'ReplyError', 0],
  ])('is released only if its claim may have got through: it %s', async (_, name, releases) => {
    const client: any = {
      status: 'ready',
      evalsha: () => Promise.reject(Object.assign(new Error('failed'), { name })),
    };
    const [store, { records }] = [new MemoryStore(), patientStore(client)];
    vi.spyOn(store.records, 'claim').mockImplementation((...args) => records.claim(...args));
    const release = vi.spyOn(store.records, 'release');
    expect(await post((await payments(store)).url)).toMatchObject(UNAVAILABLE);
    expect(release).toHaveBeenCalledTimes(releases);
  });

  it('waits twice as long after each failed last write, up to 1 s, and gives up after 300', async () => {
    const store = new MemoryStore();
    // It recovers in the end, so that a loop with no limit would end too.
    const finish = vi.spyOn(store.records, 'finish').mockImplementation(async () => {
      if (finish.mock.calls.length <= 300) throw new Error('down');
    });
    const { url } = await payments(store);
    // The fake clock does not reach this module's timers.
    const sleep = vi.spyOn(timers, 'setTimeout').mockResolvedValue(undefined);
    syncBuiltinESMExports();
    afterTest(syncBuiltinESMExports);
    await post(url);
    expect(sleep.mock.calls.slice(0, 7).map(([ms]) => ms)).toEqual([50, 100, 200, 400, 800, 1000, 1000]);
    expect(finish).toHaveBeenCalledTimes(300);
  });

  it('tries its last write again', async () => {
    const store = new MemoryStore();
    vi.spyOn(store.records, 'finish').mockRejectedValueOnce(new Error('down'));
    const { url } = await payments(store);
    await post(url);
    expect(await postWhenFree(url)).toMatchObject({ replayed: true, json: { run: 1 } });
    expect(ourLogs()).toEqual(['Payments.charge: a record could not be saved yet: down.']);
  });
});

describe('a store whose records outlive the process', () => {
  function shared() {
    const store = new MemoryStore();
    const inspect = vi.fn(async () => ['It may evict keys.']);
    const server = { inspect, readFields: async () => ({ fields: {}, now: 0 }), rest: vi.fn() };
    Object.assign(store.records, { server });
    return { store, server };
  }

  /** An application that has begun to close while a response is still being saved. */
  async function closing() {
    const [{ store, server }, saved] = [shared(), deferred<void>()];
    const finish = vi.spyOn(store.records, 'finish').mockReturnValue(saved.promise);
    const { url, app } = await payments(store);
    await post(url);
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const closed = app.close();
    while (vi.getTimerCount() === 0) await new Promise(setImmediate);
    return { server, saved, finish, closed };
  }

  it('is inspected every 10 s until the shutdown, and each risk is logged once', async () => {
    const { store, server } = shared();
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    const { app } = await payments(store);
    server.inspect.mockRejectedValueOnce(new Error('down'));
    await advance(29_999);
    await app.close();
    await advance(10_000);
    expect([server.inspect.mock.calls.length, server.rest.mock.calls.length]).toEqual([3, 1]);
    expect(ourLogs()).toEqual(['It may evict keys.']);
  });

  it('is waited for at shutdown, until its last record is saved', async () => {
    const { server, saved, closed } = await closing();
    const tracked = track(closed);
    await advance(999);
    expect([tracked.state, server.rest.mock.calls]).toEqual(['pending', []]);
    saved.resolve();
    await closed;
    expect(ourLogs()).toEqual(['It may evict keys.']);
  });

  it('and not at all if it has no record open', async () => {
    const { app } = await payments(shared().store);
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const closed = track(app.close());
    while (closed.state === 'pending' && vi.getTimerCount() === 0) await new Promise(setImmediate);
    expect(closed.state).toBe('resolved');
  });

  it('but for 1 s at most with a timeout of 0, and a write that then fails is not tried again', async () => {
    const { server, saved, finish, closed } = await closing();
    await Promise.all([closed, advance(1000)]);
    saved.reject(new Error('down'));
    await advance();
    expect(ourLogs().slice(1)).toEqual(['Shutting down with 1 idempotency records not saved.']);
    expect([finish.mock.calls.length, server.rest.mock.calls.length]).toEqual([1, 2]);
  });
});

it('a store that fills is logged at 80%, and again when it is under 60%', async () => {
  const store = new MemoryStore();
  const { health } = await payments(store);
  const room = { records: 1, maxRecords: 2, bytes: 3, maxBytes: 4, recordFullness: 0, byteFullness: 0 };
  const lookAt = (changes: object) => (
    vi.spyOn(store.records, 'room').mockReturnValue({ ...room, ...changes }),
    health()
  );
  for (const recordFullness of [0.79, 0.8, 0.6, 0.9, 0.59, 0]) lookAt({ recordFullness });
  lookAt({ byteFullness: 0.999 });
  expect(ourLogs()).toEqual([
    expect.stringMatching(/80% full, with 1 of 2 records in use. At 100% new keys are refused. .* maxRecords /),
    'The idempotency store has room for records again.',
    expect.stringMatching(/99% full, with 3 of 4 bytes in use. At 100% the oldest responses are dropped. .* maxBytes /),
  ]);
});

describe('a result that came too late to be sent', () => {
  class Entity {
    id = 1;
  }

  async function repeatOf(result: unknown, path: string) {
    const late = deferred();
    const { url } = await route(() => late.promise, { maxBodyBytes: 200 });
    expect((await post(`${url}/${path}`)).status).toBe(504);
    late.resolve(result);
    return postWhenFree(`${url}/${path}`);
  }

  it.each([
    [undefined, 'intercepted', ''],
    [{ a: [null], at: new Date(0) }, 'intercepted', '{"a":[null],"at":"1970-01-01T00:00:00.000Z"}'],
    [Object.assign(Object.create(null), { a: 1 }), 'intercepted', '{"a":1}'],
    ['é'.repeat(99), 'intercepted', 'é'.repeat(99)],
  ])('is kept as JSON, case %#', async (result, path, text) => {
    expect(await repeatOf(result, path)).toMatchObject({ status: 201, replayed: true, text });
  });

  it.each([
    [[new Entity(), 1], 'intercepted'],
    ['é'.repeat(100), 'late'],
    [1n, 'late'],
    [Buffer.from('a'), 'late'],
    [Readable.from([]), 'late'],
    [new Response(), 'late'],
    [new StreamableFile(Buffer.from('a')), 'late'],
  ])('is not kept if JSON would change it, or it is too large, case %#', async (result, path) => {
    expect(await repeatOf(result, path)).toMatchObject(NOT_KEPT);
  });

  it.each([
    ['of the application', [{ intercept: (_: unknown, next: any) => next.handle() }], NOT_KEPT],
    ['of the library', [], { replayed: true, json: { id: 1 } }],
  ])('and is an instance, is kept only if no global interceptor may trim it: one %s', async (_, globals, repeat) => {
    const late = deferred();
    @Controller()
    class Orders {
      @Post() @Idempotent() @Deadline(1) async place() {
        return late.promise;
      }
    }
    const { url } = await serve({ controllers: [Orders] }, { inbound: { trustDeadline: true } }, 'express', (app) =>
      app.useGlobalInterceptors(...globals),
    );
    await post(url);
    late.resolve(new Entity());
    expect(await postWhenFree(url)).toMatchObject(repeat);
  });

  it('is unknown if it is an Observable, whose work may not have run', async () => {
    expect((await repeatOf(of(1), 'late')).json.code).toBe('IDEMPOTENCY_OUTCOME_UNKNOWN');
  });
});

describe('a response that the handler writes', () => {
  async function repeatOf(write: (response: any) => unknown) {
    const { url, results } = await route(write, { maxBodyBytes: 7 });
    const headers = { 'idempotency-key': 'k', 'content-type': 'application/json' };
    const first = await fetch(url, { method: 'POST', headers, body: '{"amount":5}' });
    await first.body?.cancel();
    return { first, results, repeat: await postWhenFree(url) };
  }

  it.each([[{ 'X-List': [1, 2], 'x-changed': 3 }], [['X-List', [1, 2], 'x-changed', 3]]])(
    'is kept with the headers that it set, and its bytes in any form, case %#',
    async (headers) => {
      const { repeat } = await repeatOf((response) => {
        response.setHeader('set-cookie', 'a=1').setHeader('date', 'today').setHeader('connection', 'close');
        response.setHeader('keep-alive', '1').setHeader('transfer-encoding', 'chunked').setHeader('trailer', 'a');
        response.writeHead(201, 'Made', headers);
        response.write('6162', 'hex');
        response.write('c', () => undefined);
        response.end(Uint8Array.of(100));
      });
      const { date, connection, 'keep-alive': keepAlive, 'x-powered-by': _, ...kept } = repeat.headers;
      expect([repeat.status, repeat.text, connection]).toEqual([201, 'abcd', 'keep-alive']);
      expect([date === 'today', keepAlive === '1']).toEqual([false, false]);
      expect(kept).toEqual({
        'x-list': '1, 2',
        'x-changed': '3',
        'x-middleware': '2',
        'content-length': '4',
        'idempotent-replayed': 'true',
      });
    },
  );

  it.each([
    ['is too large', false, (response: any) => (response.write('abcdefgh'), response.end('i'))],
    ['is cut short', false, (response: any) => response.setHeader('content-length', 3).end('ab')],
    ['has a length and no body', true, (response: any) => response.setHeader('content-length', 3).end()],
    ['has its length', true, (response: any) => response.setHeader('content-length', 2).end('ab')],
    ['has too many headers', false, (response: any) => response.setHeader('a', Array(90).fill('"'.repeat(90))).end()],
  ])('and %s is kept: %s', async (_, isKept, write) => {
    expect((await repeatOf(write)).repeat).toMatchObject(isKept ? { replayed: true } : NOT_KEPT);
  });

  it.each([
    [408, 'false'],
    [409, 'false'],
    [429, 'false'],
    [499, undefined],
  ])('with %i says whether a retry is of use', async (status, advice) => {
    const { first, repeat } = await repeatOf((response) => response.writeHead(status).end());
    expect([first.headers.get('x-should-retry') ?? undefined, repeat.headers['x-should-retry']]).toEqual([
      advice,
      advice,
    ]);
  });

  it.each([
    [200, '{"a":1}', { a: 1 }, '7'],
    [200, 'text', 'text', '4'],
    [200, '', undefined, '0'],
    [204, '', undefined, undefined],
  ])('as %i %j gives the interceptors of its repeat a stand-in', async (status, body, standIn, length) => {
    const { repeat, results } = await repeatOf((response) => response.writeHead(status).end(body));
    expect([repeat.status, repeat.headers['content-length'], repeat.text]).toEqual([status, length, body]);
    await until(() => expect(results).toEqual([undefined, standIn]));
  });
});

it.each([
  ['"a\\"b\\\\c\\d"', 'a"b\\c\\d', true],
  ['x"a"', 'a', false],
  ['"a"x', 'a', false],
])('the keys %s and %s are the same: %s', async (one, other, isSame) => {
  const { url } = await payments(new MemoryStore());
  await post(url, { key: one });
  expect(await postWhenFree(url, { key: other })).toMatchObject({ status: 201, replayed: isSame });
});

it.each([
  ['KEY_REQUIRED', 400, 'needs an Idempotency-Key', {}],
  ['KEY_INVALID', 400, '1 to 255 characters', {}],
  ['KEY_IN_USE', 409, 'Repeat it later', { 'retry-after': '1' }],
  ['KEY_REUSED', 422, 'Send a new key', {}],
  ['CALLER_MISMATCH', 422, 'other credentials', { 'x-should-retry': 'false' }],
  ['TOO_MANY_KEYS', 429, 'was not run', {}],
  ['OUTCOME_UNKNOWN', 500, 'may have taken effect', { 'x-should-retry': 'false' }],
  ['RESPONSE_NOT_KEPT', 500, 'Look up its result', { 'x-should-retry': 'false' }],
  ['STORE_UNAVAILABLE', 503, 'was not run', { 'retry-after': '1' }],
] as const)('%s answers %i, and says what to do', async (name, statusCode, advice, headers) => {
  const code = `IDEMPOTENCY_${name}` as const;
  const { url } = await route(() => undefined, { scope: () => Promise.reject(new IdempotencyError(code)) });
  const response = await post(url);
  const { 'retry-after': retryAfter, 'x-should-retry': shouldRetry } = response.headers;
  expect([response.status, response.json]).toEqual([
    statusCode,
    { statusCode, code, message: expect.stringContaining(advice) },
  ]);
  expect({ 'retry-after': retryAfter, 'x-should-retry': shouldRetry }).toEqual(headers);
});

describe('a repeat', () => {
  it.each([
    ['abandoned', 'IDEMPOTENCY_OUTCOME_UNKNOWN'],
    ['finished', 'IDEMPOTENCY_RESPONSE_NOT_KEPT'],
  ] as const)('of a request that is %s and has no answer is not run', async (state, code) => {
    const store = new MemoryStore();
    vi.spyOn(store.records, 'claim').mockImplementation(async ({ stamp }) => ({ stamp, state }));
    const shop = await payments(store);
    expect([(await post(shop.url)).json.code, shop.state.runs]).toEqual([code, 0]);
  });

  it.each([
    ['unknown', 'IDEMPOTENCY_OUTCOME_UNKNOWN'],
    ['not-kept', 'IDEMPOTENCY_RESPONSE_NOT_KEPT'],
  ])('of a request whose record says %s is not run', async (kind, code) => {
    const store = new MemoryStore();
    const answer = JSON.stringify({ v: 2, answer: { kind } });
    vi.spyOn(store.records, 'claim').mockImplementation(async ({ stamp }) => ({ stamp, state: 'finished', answer }));
    const shop = await payments(store);
    expect([(await post(shop.url)).json.code, shop.state.runs]).toEqual([code, 0]);
  });

  it('is neither run nor replayed if a later release wrote its record', async () => {
    const store = new MemoryStore();
    const answer = JSON.stringify({ v: 3, answer: { kind: 'value', value: 1 } });
    vi.spyOn(store.records, 'claim').mockImplementation(async ({ stamp }) => ({ stamp, state: 'finished', answer }));
    const { url, state } = await payments(store);
    expect([await post(url), state.runs]).toMatchObject([UNAVAILABLE, 0]);
    expect(ourLogs()).toEqual([
      expect.stringContaining('not in format 2. If a later release wrote it, finish that deploy'),
    ]);
  });

  it('is refused while the store fails, which is logged once a minute', async () => {
    const store = new MemoryStore();
    vi.spyOn(store.records, 'claim').mockRejectedValue(new Error('it is down'));
    const { url } = await payments(store);
    const now = vi.spyOn(performance, 'now');
    const lines = [];
    for (const at of [1e6, 1e6 + 59_999, 1e6 + 60_000]) {
      now.mockReturnValue(at);
      expect(await post(url)).toMatchObject(UNAVAILABLE);
      lines.push(ourLogs().length);
    }
    expect(lines).toEqual([1, 1, 2]);
    expect(ourLogs()[0]).toBe('Payments.charge: requests with a key get 503, because it is down.');
  });
});
