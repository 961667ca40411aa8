import { Readable } from 'node:stream';
import { StreamableFile } from '@nestjs/common';
import { IdempotencyError, MemoryStore } from 'nestjs-breakwater';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { headersFor, setRetryAfter } from '../../lib/idempotency/idempotency.error.js';
import { keepValue } from '../../lib/idempotency/late-value.js';
import { Lock } from '../../lib/idempotency/lock.js';
import { RecordKeeper } from '../../lib/idempotency/record-keeper.js';
import { compare } from '../../lib/idempotency/record.js';
import { readKey } from '../../lib/idempotency/request.js';
import { RoomLog } from '../../lib/idempotency/room-log.js';
import { StoreError } from '../../lib/store/store.js';
import { ourLogs } from '../support/logs.js';
import { advance, deferred, errorOf, fakeClock, track } from '../support/time.js';
import { hold, payments, post, UNAVAILABLE } from './support.js';

/** A store whose records outlive the process, and whose answers the test decides. */
function kept(stream?: any) {
  const done = () => vi.fn(async (..._args: any[]): Promise<any> => undefined);
  const server = { inspect: vi.fn(async () => ['It may evict keys.']), readFields: done(), rest: vi.fn() };
  const store = { claim: done(), renew: done(), finish: done(), release: done(), room: vi.fn(), server };
  const [keeper, warn] = [new RecordKeeper(store), vi.fn()];
  const newLock = () => new Lock(keeper, { hold: hold('ann'), lockMs: 900, stream, warn });
  fakeClock();
  return { store, server, keeper, warn, lock: newLock(), newLock };
}

describe('a lock', () => {
  it('is renewed three times in its lifetime, one renewal at a time, and is finished after the last', async () => {
    const { lock, store, warn } = kept();
    const renewal = deferred();
    store.renew.mockRejectedValueOnce(new Error('down')).mockReturnValueOnce(renewal.promise);
    await lock.take();
    await advance(299);
    expect(store.renew).not.toHaveBeenCalled();
    await advance(901);
    expect([store.renew.mock.calls.length, warn.mock.calls]).toEqual([2, [['a lock could not be renewed: down']]]);
    lock.finish({ kind: 'unknown' });
    await advance();
    expect(store.finish).not.toHaveBeenCalled();
    renewal.resolve();
    await advance();
    expect(store.finish.mock.calls).toEqual([[hold('ann'), '{"v":2,"answer":{"kind":"unknown"}}']]);
    expect(vi.getTimerCount()).toBe(0);
  });

  it.each([
    [new StoreError('no answer', true), 1],
    [new StoreError('not sent'), 0],
    [new Error('other'), 0],
  ])('whose claim fails with %s is released only if that may have got through', async (error, releases) => {
    const { lock, store } = kept();
    store.claim.mockRejectedValue(error);
    expect([await errorOf(lock.take()), store.release.mock.calls.length]).toEqual([error, releases]);
  });

  it.each([
    ['hash', '{"v":2,"answer":{"kind":"value"},"content":"hash"}'],
    [undefined, '{"v":2,"answer":{"kind":"not-kept"}}'],
  ])('keeps its answer only with the whole of a streamed body, case %#', async (content, record) => {
    const { lock, store } = kept({ whole: async () => content });
    lock.finish({ kind: 'value' });
    await advance();
    expect(store.finish.mock.calls[0]?.[1]).toBe(record);
  });

  it('tries its last write again, unless the application has stopped', async () => {
    const { lock, store, warn, keeper } = kept();
    vi.useRealTimers();
    store.release.mockRejectedValueOnce(new Error('down'));
    lock.release();
    await vi.waitFor(() => expect(store.release).toHaveBeenCalledTimes(2));
    await keeper.stop();
    store.release.mockRejectedValueOnce(new Error('down'));
    lock.release();
    await new Promise(setImmediate);
    expect(warn.mock.calls).toEqual([['a record could not be saved yet: down']]);
  });
});

describe('the keeper of a shared store', () => {
  it('inspects it every 10 s until it stops, and logs each risk once', async () => {
    const { keeper, server, store } = kept();
    await keeper.start();
    server.inspect.mockRejectedValueOnce(new Error('down'));
    await advance(29_999);
    await keeper.stop();
    await advance(10_000);
    expect([server.inspect, store.room, server.rest].map(({ mock }) => mock.calls.length)).toEqual([3, 3, 1]);
    expect(ourLogs()).toEqual(['It may evict keys.']);
  });

  it('waits at shutdown for the last record', async () => {
    const { keeper, lock, newLock, server } = kept();
    const other = newLock();
    await Promise.all([lock.take(), other.take()]);
    const stopped = track(keeper.stop());
    lock.release();
    await advance(4999);
    expect([stopped.state, server.rest.mock.calls]).toEqual(['pending', []]);
    other.release();
    await advance();
    expect([stopped.state, ourLogs(), vi.getTimerCount()]).toEqual(['resolved', [], 0]);
  });

  it('but for 5 s at most, and closes what a late write opens', async () => {
    const { keeper, lock, server } = kept();
    await lock.take();
    await Promise.all([keeper.stop(), advance(5000)]);
    expect(ourLogs()).toEqual(['Shutting down with 1 idempotency records not saved.']);
    lock.release();
    await advance();
    expect(server.rest).toHaveBeenCalledTimes(2);
  });
});

it('a store that fills is logged at 80%, and again when it is under 60%', () => {
  const log = new RoomLog();
  const room = { records: 1, maxRecords: 2, bytes: 3, maxBytes: 4, recordFullness: 0, byteFullness: 0 };
  for (const recordFullness of [0.79, 0.8, 0.6, 0.9, 0.59, 0]) log.note({ ...room, recordFullness });
  log.note({ ...room, byteFullness: 0.999 });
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

  it.each([
    [undefined, true, undefined],
    [{ a: [null], at: new Date(0) }, true, { a: [null], at: '1970-01-01T00:00:00.000Z' }],
    [Object.assign(Object.create(null), { a: 1 }), true, { a: 1 }],
    [[new Entity()], false, [{ id: 1 }]],
    ['é'.repeat(24), true, 'é'.repeat(24)],
  ])('is kept as JSON, case %#', (result, plainOnly, value) => {
    expect(keepValue(result, 50, plainOnly)).toEqual({ kind: 'value', value });
  });

  it.each([
    [[new Entity(), 1], true],
    [`${'é'.repeat(5000)}`, false],
    [1n, false],
    [Buffer.from('a'), false],
    [Readable.from([]), false],
    [new Response(), false],
    [new StreamableFile(Buffer.from('a')), false],
  ])('is not kept if JSON would change it, or it is too large, case %#', (result, plainOnly) => {
    expect(keepValue(result, 10_000, plainOnly)).toEqual({ kind: 'not-kept' });
  });

  it('is unknown if it is an Observable, whose work may not have run', () => {
    expect(keepValue(of(1), 10_000, false)).toEqual({ kind: 'unknown' });
  });
});

it.each([
  [' a ', 'a'],
  ['"a"', 'a'],
  ['"a\\"b\\\\c\\d"', 'a"b\\c\\d'],
  ['x"a"', 'x"a"'],
  ['"a"x', '"a"x'],
  ['k'.repeat(255), 'k'.repeat(255)],
])('a key is read with or without its quotes, case %#', (header, key) => {
  expect(readKey({ method: 'POST', headers: { 'idempotency-key': header } })).toBe(key);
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
] as const)('%s answers %i, and says what to do', (name, statusCode, advice, headers) => {
  const error = new IdempotencyError(`IDEMPOTENCY_${name}`);
  expect(error.getResponse()).toEqual({ statusCode, code: error.code, message: expect.stringContaining(advice) });
  expect(headersFor(error)).toEqual(headers);
  expect([0, 2001].map((ms) => (setRetryAfter(error, ms), headersFor(error)['retry-after']))).toEqual(['1', '3']);
});

describe('a repeat', () => {
  it('is not answered from a record of a later format', () => {
    expect(() => compare({ stamp: '', state: 'finished', answer: '{"v":3}' }, '')).toThrow('not in format 2');
  });

  it.each([
    ['abandoned', 'IDEMPOTENCY_OUTCOME_UNKNOWN'],
    ['finished', 'IDEMPOTENCY_RESPONSE_NOT_KEPT'],
  ] as const)('of a request that is %s and has no answer is not run', async (state, code) => {
    const store = new MemoryStore();
    vi.spyOn(store.records, 'claim').mockImplementation(async ({ stamp }) => ({ stamp, state }));
    const shop = await payments(store);
    expect([(await post(shop.url)).json.code, shop.state.runs]).toEqual([code, 0]);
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
