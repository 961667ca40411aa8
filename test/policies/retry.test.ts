import { CircuitOpenError, currentCall, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { connectionReset, httpError, refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { STYLES, subject } from '../support/subject.js';
import { advance, settle, sleep, times, track } from '../support/time.js';

const failing = (error: () => unknown = refused) => vi.fn(() => Promise.reject(error()));

describe.each(STYLES)('retry (%s)', (style) => {
  async function startTimes(retry: object, error: () => unknown = refused, random = 0) {
    const { call } = await subject(style, { retry }, { defaults: { budget: false } });
    vi.mocked(Math.random).mockReturnValue(random);
    const starts: number[] = [];
    const origin = performance.now();
    await settle(
      call(() => {
        starts.push(performance.now() - origin);
        throw error();
      }),
    );
    return starts;
  }

  it('runs the body three times and gives the last error itself', async () => {
    const { call, eventsOf } = await subject(style, { retry: true });
    const errors = times(3, refused);
    const seen: number[] = [];
    const { error } = await settle(
      call(() => {
        seen.push(currentCall()!.attempt);
        throw errors[seen.length - 1];
      }),
    );
    expect(seen).toEqual([1, 2, 3]);
    expect(error).toBe(errors[2]);
    expect(Object.keys(error)).toEqual(['code', 'syscall']);
    expect(eventsOf('retry')).toMatchObject([
      { dependency: 'dep', attempt: 2, error: errors[0] },
      { dependency: 'dep', attempt: 3, error: errors[1] },
    ]);
    expect(eventsOf('retry-withheld')).toMatchObject([{ attempt: 3, reason: 'attempts', error }]);
  });

  it('stops at the first success and leaves no timer', async () => {
    const { call } = await subject(style, { retry: true, deadline: { ms: 5000, attemptMs: 100 } });
    const work = vi.fn().mockRejectedValueOnce(refused()).mockResolvedValue('ok');
    expect((await settle(call(work))).value).toBe('ok');
    expect(work).toHaveBeenCalledTimes(2);
    expect(vi.getTimerCount()).toBe(0);
  });

  it.each([
    [{ attempts: 4 }, [0, 50, 150, 350]],
    [{ attempts: 4, backoff: 'constant', delayMs: '10' }, [0, 10, 20, 30]],
    [{ attempts: 6, backoff: 'fibonacci', delayMs: 10 }, [0, 10, 20, 40, 70, 120]],
    [{ attempts: 4, delayMs: 100, maxDelayMs: 150 }, [0, 100, 250, 400]],
    [{ attempts: 3, delayMs: 5000 }, [0, 5000, 10_000]],
    [{ attempts: 3, backoff: (attempt: number) => attempt * 7 }, [0, 7, 21]],
    [{ attempts: 9, backoff: 'constant', delayMs: 40, maxElapsedMs: 80 }, [0, 40, 80]],
  ])('waits as %o says', async (options, expected) => {
    expect(await startTimes({ ...options, jitter: 'none' })).toEqual(expected);
  });

  it.each([
    [{}, {}, 1],
    [{}, { deadline: 120_000 }, 3],
    [{ maxElapsedMs: 30_000 }, { deadline: 120_000 }, 1],
  ])('with %o and %o, a wait of 40 s allows %d attempts', async (retry, others, attempts) => {
    const { call } = await subject(style, { retry, ...others });
    const work = failing(() => httpError(429, { 'retry-after': '40' }));
    await settle(call(work));
    expect(work).toHaveBeenCalledTimes(attempts);
  });

  it('uses full jitter by default', async () => {
    expect(await startTimes({}, refused, 0.5)).toEqual([0, 25, 75]);
  });

  it('takes Retry-After as a lower bound, past the cap', async () => {
    expect(await startTimes({}, () => httpError(429, { 'Retry-After': '3' }))).toEqual([0, 3000, 6000]);
  });

  it('fails at once when Retry-After does not fit', async () => {
    const { call, eventsOf } = await subject(style, { retry: true, deadline: 1000 });
    const result = track(call(failing(() => httpError(503, { 'retry-after': '2' }))));
    await advance();
    expect(result.error.message).toBe('status 503');
    expect(eventsOf('retry-withheld')).toMatchObject([{ reason: 'retry-after' }]);
  });

  it.each([
    ['a refusal', refused, false, 3],
    ['a 429', () => httpError(429), false, 3],
    ['a bare 503', () => httpError(503), false, 1],
    ['a bare 503', () => httpError(503), true, 3],
    ['a reset', connectionReset, false, 1],
    ['a reset', connectionReset, true, 3],
    ['a 500', () => httpError(500), false, 1],
    ['an error that says nothing', () => new Error('?'), false, 1],
    ['an error that says nothing', () => new Error('?'), true, 3],
    ['a 404', () => httpError(404), true, 1],
    ['a bug', () => new TypeError('x is not a function'), true, 1],
    ['an open circuit', () => new CircuitOpenError('other'), true, 1],
    ['a 400 that asks for it', () => httpError(400, { 'x-should-retry': 'true' }), false, 3],
    ['a 503 that forbids it', () => httpError(503, { 'X-Should-Retry': 'False' }), true, 1],
  ])('after %s (%#)', async (_, error, idempotent, attempts) => {
    expect(await startTimes({ idempotent }, error)).toHaveLength(attempts);
  });

  it('says once why it did not retry', async () => {
    const { call, eventsOf } = await subject(style, { retry: true });
    for (let i = 0; i < 3; i++) await settle(call(failing(connectionReset)));
    expect(ourLogs()).toEqual([expect.stringMatching(/"dep".*not retried.*unknown.*idempotencyKey.*idempotent: true/)]);
    expect(eventsOf('retry-withheld').map(({ reason }) => reason)).toEqual(times(3, () => 'not-idempotent'));
  });

  it('treats a key as safe only if the body says that it sends it', async () => {
    const { call } = await subject(style, { retry: { idempotencyKey: true } });
    const keys: unknown[] = [];
    const sending = () => currentCall()!.sendWithKey((key) => (keys.push(key), Promise.reject(connectionReset())));
    await settle(call(sending));
    await settle(call(sending));
    expect(keys).toEqual([...times(3, () => keys[0]), ...times(3, () => keys[3])]);
    expect(keys[0]).not.toBe(keys[3]);

    const ignoring = failing(connectionReset);
    await settle(call(ignoring));
    expect(ignoring).toHaveBeenCalledTimes(1);
    expect(ourLogs()).toEqual([expect.stringContaining('key was not seen being sent')]);
  });

  it.each([[''], [' '], [null], [undefined], [NaN], [{}]])('fails a call whose key is %o', async (key) => {
    const { call } = await subject(style, { retry: { idempotencyKey: () => key as string }, fallback: () => 'no' });
    const work = vi.fn();
    expect((await settle(call(work))).error.message).toMatch(/idempotency key is .*Give a string or number/);
    expect(work).not.toHaveBeenCalled();
  });

  it.each([
    ['a 404 that it chooses', () => httpError(404), () => true, 3],
    ['an unknown outcome that it chooses', connectionReset, () => true, 3],
    ['a refusal that it declines', refused, () => false, 1],
    ['a pushback', () => httpError(503, { 'x-should-retry': 'false' }), () => true, 1],
    ['a local refusal', () => new CircuitOpenError('other'), () => true, 1],
    ['an unkeyed POST', () => Object.assign(httpError(500), { config: { method: 'post' } }), () => true, 1],
  ])('with `when`, after %s', async (_, error, when, attempts) => {
    expect(await startTimes({ when }, error)).toHaveLength(attempts);
  });

  it.each([
    ['throws', () => JSON.parse('{')],
    ['returns a Promise', () => Promise.reject(new Error('late'))],
  ])('goes by the table when `when` %s', async (_, when) => {
    const { call } = await subject(style, { retry: { when: when as never } });
    await settle(call(failing()));
    const work = failing();
    expect((await settle(call(work))).error.code).toBe('ECONNREFUSED');
    expect(work).toHaveBeenCalledTimes(3);
    expect(ourLogs()).toEqual(['when failed and is being ignored.']);
  });

  it('retries the values that `whenResult` chooses, and gives the last', async () => {
    const { call, dep } = await subject(style, { retry: { whenResult: (n) => n < 5 }, bulkhead: true });
    let count = 0;
    expect((await settle(call(() => ++count))).value).toBe(3);
    expect((await settle(call(() => ++count))).value).toBe(5);
    expect(dep.bulkhead.active).toBe(0);
  });

  it('holds no slot during a backoff', async () => {
    const { call, dep } = await subject(style, { retry: { jitter: 'none' }, bulkhead: true });
    track(call(failing()));
    await advance(10);
    expect(dep.bulkhead.active).toBe(0);
  });

  it('is over by the deadline when attempts take 95 ms of 100', async () => {
    const { call, eventsOf } = await subject(style, { retry: { jitter: 'none' }, deadline: 100 });
    const result = track(call(() => sleep(95).then(failing())));
    await advance(95);
    expect(result.error.code).toBe('ECONNREFUSED');
    expect(eventsOf('retry-withheld')).toMatchObject([{ reason: 'deadline' }]);
  });

  it('does not wait for a retry that would have less than minMs', async () => {
    const { call } = await subject(style, { retry: { jitter: 'none' }, deadline: { ms: 100, minMs: 60 } });
    const result = track(call(failing()));
    await advance();
    expect(result.error.code).toBe('ECONNREFUSED');
  });

  it('does not wait for a retry that would meet an open circuit', async () => {
    const { call, eventsOf } = await subject(style, { retry: { jitter: 'none' }, breaker: { minCalls: 1 } });
    const result = track(call(failing()));
    await advance();
    expect(result.error.code).toBe('ECONNREFUSED');
    expect(eventsOf('retry-withheld')).toMatchObject([{ reason: 'circuit-open' }]);
  });

  it('waits when the circuit will be half-open by then', async () => {
    const { call } = await subject(style, { retry: { jitter: 'none' }, breaker: { minCalls: 1, openMs: 50 } });
    expect((await settle(call(vi.fn().mockRejectedValueOnce(refused()).mockResolvedValue('ok')))).value).toBe('ok');
  });

  it('ignores an open circuit that the method does not use', async () => {
    const { call, dep, registry } = await subject(style, { retry: true });
    await settle(registry.execute('dep', failing(), { breaker: { minCalls: 1, openMs: 60_000 } }));
    expect(dep.breaker.state).toBe('open');
    const work = failing();
    await settle(call(work));
    expect(work).toHaveBeenCalledTimes(3);
  });

  it('gives the last real error when the circuit opens during the backoff', async () => {
    const { call, dep } = await subject(style, { retry: { jitter: 'none' }, breaker: true });
    const result = track(call(failing()));
    await advance(10);
    dep.breaker.forceOpen();
    await advance(40);
    expect(result.error.code).toBe('ECONNREFUSED');
  });

  it('rejects at once when the caller aborts during a backoff', async () => {
    const { call } = await subject(style, { retry: { jitter: 'none' }, fallback: () => 'fallback' });
    const controller = new AbortController();
    const work = failing();
    const result = track(withCallContext({ signal: controller.signal }, () => call(work)));
    await advance(10);
    controller.abort(new Error('left'));
    await advance();
    expect(result.error.message).toBe('left');
    expect(vi.getTimerCount()).toBe(0);
    await advance(1000);
    expect(work).toHaveBeenCalledTimes(1);
  });
});

describe('a retry with less time left than an answer takes', () => {
  it.each([
    ['is left out', { idempotent: true }, 1],
    ['is made for a keyed write, which may be answered from a record', { idempotencyKey: true }, 2],
  ])('%s', async (_, retry, attempts) => {
    const { call } = await subject('promise', { retry, deadline: 1000 });
    for (let done = 0; done < 10; done++) await settle(call(() => sleep(700)));
    const work = vi.fn(() => sleep(work.mock.calls.length === 1 ? 700 : 0).then(() => Promise.reject(httpError(504))));
    const send = 'idempotent' in retry ? work : () => currentCall()!.sendWithKey(work);
    expect((await settle(call(send))).error).toEqual(httpError(504));
    expect(Math.min(work.mock.calls.length, 2)).toBe(attempts);
  });
});
