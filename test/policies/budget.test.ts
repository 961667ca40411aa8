import { currentCall, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { httpError, refused } from '../support/errors.js';
import { STYLES, subject } from '../support/subject.js';
import { advance, settle, sleep, times, track } from '../support/time.js';

const failing = () => vi.fn(() => Promise.reject(refused()));

describe.each(STYLES)('the retry budget (%s)', (style) => {
  it('allows 20 retries, then one for each ten successes', async () => {
    const { call, dep, eventsOf } = await subject(
      style,
      { retry: true },
      { defaults: { budget: { refillPerSecond: 0 } } },
    );
    const work = failing();
    for (let i = 0; i < 15; i++) await settle(call(work));
    expect(work).toHaveBeenCalledTimes(35);
    expect(eventsOf('retry-withheld').at(-1).reason).toBe('budget');

    for (let i = 0; i < 10; i++) await settle(call(() => 'ok'));
    expect(dep.budget.tokens).toBeCloseTo(1);
    await settle(call(work));
    expect(work).toHaveBeenCalledTimes(37);
  });

  it('refills for a rare caller, up to its capacity', async () => {
    const { call, dep } = await subject(
      style,
      { retry: true },
      { defaults: { budget: { capacity: 2, refillPerSecond: 0.1 } } },
    );
    await settle(call(failing()));
    await advance(10_000);
    expect(dep.budget.tokens).toBeCloseTo(1, 1);
    await advance(1e6);
    expect(dep.budget.tokens).toBe(2);
  });

  it('earns a quiet caller a retry every two seconds, up to 20', async () => {
    const { call, dep } = await subject(style, { retry: { attempts: 21 } });
    await settle(call(failing()));
    await advance(4000);
    expect(dep.budget.tokens).toBeCloseTo(2, 1);
    await advance(1e6);
    expect(dep.budget.tokens).toBe(20);
  });

  it.each([
    [{}, 115, 125],
    [{ capacity: 20 }, 20, 20],
  ])('with %o, saves %d to %d tokens at 100 successes a second', async (budget, least, most) => {
    const { call, dep } = await subject(style, { retry: true }, { defaults: { budget } });
    for (let step = 0; step < 250; step++) {
      times(20, () => track(call(() => 'ok')));
      await advance(200);
    }
    expect(dep.budget.tokens).toBeGreaterThanOrEqual(least);
    expect(dep.budget.tokens).toBeLessThanOrEqual(most);
    await advance(120_000);
    expect(dep.budget.tokens).toBeCloseTo(20);
  });

  it.each([
    [429, { 'retry-after': '1' }, 2],
    [429, { 'retry-after': '0' }, 2],
    [429, {}, 2],
    [503, { 'retry-after': '1' }, 2],
  ])('with one token, answers a %d with %o by %d attempts', async (status, headers, attempts) => {
    const { call } = await subject(
      style,
      { retry: true },
      { defaults: { budget: { capacity: 1, refillPerSecond: 0 } } },
    );
    const work = vi.fn(() => Promise.reject(httpError(status, headers)));
    await settle(call(work));
    expect(work).toHaveBeenCalledTimes(attempts);
  });

  it('stops retries above maxFailureRate, with no breaker, until the rate falls', async () => {
    const { call, eventsOf } = await subject(
      style,
      { retry: { attempts: 2 } },
      { defaults: { budget: { maxFailureRate: 0.2 } } },
    );
    for (let i = 0; i < 8; i++) await settle(call(() => 'ok'));
    const work = failing();
    await settle(call(work));
    await settle(call(work));
    expect(work).toHaveBeenCalledTimes(3);
    expect(eventsOf('retry-withheld').at(-1).reason).toBe('failure-rate');

    for (let i = 0; i < 8; i++) await settle(call(() => 'ok'));
    await settle(call(work));
    expect(work).toHaveBeenCalledTimes(5);
  });
});

describe('retries of an overload', () => {
  const throttled = () => vi.fn(() => Promise.reject(httpError(429)));

  it.each([
    [true, [3, 1, 1]],
    [{ capacity: 20 }, [3, 3, 3]],
  ])('with the budget %j, are made %j times by calls that they do not help', async (budget, attempts) => {
    const { call } = await subject('promise', { retry: true }, { defaults: { budget } });
    const works = times(3, throttled);
    for (const work of works) await settle(call(work));
    expect(works.map((work) => work.mock.calls.length)).toEqual(attempts);
  });

  async function paused() {
    const { call } = await subject('promise', { retry: true });
    const attemptsOf = async (work) => (await settle(call(work)), work.mock.calls.length);
    await attemptsOf(throttled());
    return { call, attemptsOf, down: () => vi.fn(() => Promise.reject(refused())) };
  }

  it('pause the retries of other failures too, until there have been some successes', async () => {
    const { call, attemptsOf, down } = await paused();
    expect(await attemptsOf(down())).toBe(1);
    for (const work of times(31, () => () => 'ok')) await call(work);
    expect(await attemptsOf(down())).toBe(3);
  });

  it('pause those of a rare caller for two minutes', async () => {
    const { attemptsOf, down } = await paused();
    await advance(119_000);
    expect(await attemptsOf(down())).toBe(1);
    await advance(1000);
    expect(await attemptsOf(down())).toBe(3);
  });

  it('are tried ever more rarely while the overload lasts', async () => {
    const { attemptsOf } = await paused();
    const retried = [];
    for (let call = 1; call <= 100; call++) if ((await attemptsOf(throttled())) > 1) retried.push(call);
    expect(retried).toEqual([5, 22, 87]);
  });

  it('resume after one that works, though every first attempt gets a 429', async () => {
    const { attemptsOf } = await paused();
    for (let pause = 0; pause < 3; pause++) {
      const attempts = [];
      while (attempts.length < 8) {
        attempts.push(await attemptsOf(vi.fn(async () => 'ok').mockRejectedValueOnce(httpError(429))));
        await advance(10_000);
      }
      expect(attempts).toEqual([1, 1, 1, 1, 2, 2, 2, 2]);
      await attemptsOf(throttled());
    }
  });

  it('leave alone a retry that renews a token', async () => {
    const when = (error) => error.response.status === 401 || undefined;
    const { call } = await subject('promise', { retry: { when } });
    for (const work of times(3, throttled)) await settle(call(work));
    const work = vi.fn(async () => 'ok').mockRejectedValueOnce(httpError(401));
    expect((await settle(call(work))).value).toBe('ok');
  });

  it.each([
    ['context', (_registry, run) => withCallContext({ timeoutMs: 80 }, run)],
    ['call', (registry, run) => registry.execute('page', run, { deadline: 80 })],
  ])('are not paused by an enclosing %s that gives too little time', async (_name, hastily) => {
    const { call, registry } = await subject('promise', { deadline: 5000, retry: { idempotent: true, delayMs: 1 } });
    const failsOnce = () => vi.fn(() => sleep(100)).mockRejectedValueOnce(refused());
    for (const work of times(3, failsOnce)) await settle(hastily(registry, () => call(work)));
    expect((await settle(call(failsOnce()))).state).toBe('resolved');
  });

  it.each([
    [1, 3],
    [2, 1],
  ])('after %d in a row between successes, leave a call %d attempts', async (inARow, attempts) => {
    const { call, attemptsOf, down } = await paused();
    for (const work of times(15, () => () => 'ok')) await call(work);
    for (const work of times(inARow, throttled)) expect(await attemptsOf(work)).toBe(1);
    await call(() => 'ok');
    expect(await attemptsOf(down())).toBe(attempts);
  });

  /** Calls come every 5 ms, and wait 100 ms and then 200 ms to be retried. */
  async function steadily(count: number, work: () => unknown) {
    const { call, dep, eventsOf } = await subject('promise', { retry: { jitter: 'none', delayMs: 100 } });
    const calls = [];
    while (calls.length < count) {
      calls.push(track(call(work)));
      await advance(5);
    }
    await advance(1000);
    return { served: calls.filter(({ state }) => state === 'resolved').length, dep, eventsOf };
  }

  it('are left out while other calls show that it goes on, and made once it is over', async () => {
    const work = vi.fn(async () => performance.now() < 200 && Promise.reject(httpError(429)));
    const { served } = await steadily(20, work);
    expect(served).toBeGreaterThanOrEqual(18);
    expect(work.mock.calls.length).toBeLessThan(45);
  });

  it('cost no token if they are left out', async () => {
    const work = throttled();
    const { dep, eventsOf } = await steadily(200, work);
    expect(work.mock.calls.length).toBeLessThan(210);
    expect(dep.budget.tokens).toBeGreaterThan(10);
    expect(eventsOf('retry-withheld').filter(({ reason }) => reason === 'budget').length).toBeGreaterThan(190);
  });

  it('are found to work where every first attempt of a busy caller gets a 429', async () => {
    const { served } = await steadily(20, async () => currentCall().attempt === 1 && Promise.reject(httpError(429)));
    expect(served).toBe(20);
  });

  it('are made at the time that the server has named', async () => {
    const busy = () => Promise.reject(httpError(429, { 'retry-after': '1' }));
    const { call } = await subject('promise', { retry: true });
    const calls = [];
    while (calls.length < 10) {
      calls.push(track(call(async () => performance.now() < 1000 && busy())));
      await advance(100);
    }
    await advance(1000);
    expect(calls.map(({ state }) => state)).toEqual(times(10, () => 'resolved'));
  });

  it('are made for a caller that meets one an hour', async () => {
    const { attemptsOf } = await paused();
    for (let hour = 0; hour < 3; hour++) {
      await advance(3_600_000);
      expect(await attemptsOf(vi.fn(async () => 'ok').mockRejectedValueOnce(httpError(429)))).toBe(2);
    }
  });

  it('pause for a 429 that is returned as for one that is thrown', async () => {
    const { call } = await subject('promise', { retry: true });
    const work = vi.fn(async () => new Response(null, { status: 429 }));
    for (let item = 0; item < 50; item++) await settle(call(work));
    expect(work.mock.calls.length).toBeLessThan(60);
  });

  it('still cost a loop their backoff when they are withheld', async () => {
    const { call } = await subject('promise', { retry: true });
    await settle(call(() => sleep(400)));
    const loop = async () => {
      for (let item = 0; item < 100; item++) await call(throttled()).catch(() => undefined);
    };
    await settle(withCallContext({}, loop));
    expect(performance.now() - 400).toBeGreaterThan(80 * 25);
    expect(performance.now() - 400).toBeLessThan(100 * 40);
  });

  it('never stop the call that made them', async () => {
    const { call } = await subject('promise', { retry: { attempts: 6 } });
    const work = throttled();
    await settle(call(work));
    expect(work).toHaveBeenCalledTimes(6);
  });
});
