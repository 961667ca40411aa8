import type { ExecuteOptions } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { subject } from '../support/subject.js';
import { advance, deferred, errorOf, never, settle, sleep, times, track } from '../support/time.js';

// The policies at their limits, as a caller meets them.
const fail = () => Promise.reject(refused());
const succeed = () => 'ok';
const deadlock = () => Promise.reject(Object.assign(new Error('deadlock detected'), { code: '40P01' }));

async function dependency(policies: ExecuteOptions, defaults = {}) {
  const built = await subject('promise', policies, { defaults });
  const repeat = async (count: number, work: () => unknown, gapMs = 0) => {
    for (let n = 0; n < count; n++) {
      track(built.call(work));
      await advance(gapMs);
    }
  };
  /** Starts a call that the test ends. */
  const begin = () => {
    const { promise, resolve, reject } = deferred();
    track(built.call(() => promise));
    return { succeed: () => (resolve(), advance()), fail: () => (reject(refused()), advance()) };
  };
  const sibling = (work: () => unknown) =>
    built.registry.execute('dep', async () => work(), { ...policies, operation: 'sibling' });
  return { ...built, repeat, begin, sibling };
}

describe('a breaker', () => {
  it.each([
    [9, 'open'],
    [10, 'closed'],
  ])('after ten failures, with %i calls under way that may yet succeed, is %s', async (pending, state) => {
    const { repeat, dep } = await dependency({ breaker: true });
    await repeat(pending, never);
    await repeat(10, fail, 30);
    expect(dep.breaker.state).toBe(state);
  });

  it('does not count on the calls under way once others have timed out', async () => {
    const { repeat, dep } = await dependency({ breaker: true, deadline: 1000 });
    await repeat(110, never, 10);
    expect(dep.breaker.state).toBe('open');
  });

  it('dates an outage from the start of a hang', async () => {
    const { call, repeat } = await dependency({ breaker: { minCalls: 1 }, deadline: 5000 });
    await repeat(1, never, 5000);
    expect((await errorOf(call(succeed))).retryAfterMs).toBe(500);
  });

  it('lets in only the probes that it still needs', async () => {
    const { call, repeat } = await dependency({ breaker: { minCalls: 1, probes: 3 } });
    await repeat(1, fail, 250);
    await repeat(1, succeed);
    const calls = times(3, () => track(call(never)));
    await advance();
    expect(calls.map(({ state }) => state)).toEqual(['pending', 'pending', 'rejected']);
  });

  it.each([
    [{}, false, 'closed'],
    [{}, true, 'open'],
    [{ openMs: 250 }, false, 'open'],
  ])(
    'with %j hears a newer probe succeed after an older one failed (forced: %s): %s',
    async (given, isForced, state) => {
      const { repeat, begin, dep } = await dependency({ breaker: { minCalls: 1, ...given } });
      await repeat(1, fail, 250);
      const older = begin();
      await advance(250);
      const newer = begin();
      await older.fail();
      if (isForced) dep.breaker.forceOpen();
      await newer.succeed();
      expect(dep.breaker.state).toBe(state);
    },
  );

  it('ignores a probe of an earlier outage', async () => {
    const { repeat, begin, dep } = await dependency({ breaker: { minCalls: 1 } });
    await repeat(1, fail, 250);
    const stale = begin();
    dep.breaker.reset();
    await repeat(1, fail);
    await stale.succeed();
    expect(dep.breaker.state).toBe('open');
  });

  it('lets calls through after a lull for as long as none of them has failed', async () => {
    const { call, repeat, begin } = await dependency({ breaker: true });
    await repeat(10, fail);
    await advance(6000);
    const first = begin();
    const work = vi.fn(never);
    await repeat(20, work, 50);
    await first.fail();
    expect([work.mock.calls.length, (await settle(call(succeed))).error.code]).toEqual([20, 'CIRCUIT_OPEN']);
  });
});

describe('a circuit that one method has opened', () => {
  async function opened(breaker: object = {}, hasSucceeded = true) {
    const built = await dependency({ breaker });
    if (hasSucceeded) await built.sibling(succeed);
    await built.repeat(12, fail, 1);
    expect(built.dep.breaker.state).toBe('open');
    return built;
  }

  it('lets through a method that was well, whose success closes it', async () => {
    const { sibling, dep } = await opened();
    const burst = times(20, () => track(sibling(() => sleep(10))));
    await advance(10);
    expect([...new Set(burst.map(({ state }) => state)), dep.breaker.state]).toEqual(['resolved', 'closed']);
  });

  it('refuses that method too once three of its own calls have failed', async () => {
    const { sibling } = await opened();
    const work = vi.fn(fail);
    for (let n = 0; n < 10; n++) await errorOf(sibling(work));
    expect(work).toHaveBeenCalledTimes(3);
  });

  it.each([
    ['has never succeeded', {}, false],
    ['is under a threshold', { minCalls: 10 }, true],
    ['is under a wait that was set', { openMs: 1000 }, true],
  ])('refuses a method that %s', async (_, breaker, hasSucceeded) => {
    const { sibling } = await opened(breaker, hasSucceeded);
    expect((await errorOf(sibling(succeed))).code).toBe('CIRCUIT_OPEN');
  });

  it('refuses every method once it is forced open', async () => {
    const { sibling, dep } = await opened();
    dep.breaker.forceOpen();
    expect((await errorOf(sibling(succeed))).code).toBe('CIRCUIT_OPEN');
  });
});

describe('why a circuit opened', () => {
  async function openedBy(error: object) {
    const { call, repeat } = await dependency({ breaker: { minCalls: 1, isFailure: () => true } });
    await repeat(1, () => Promise.reject(error));
    return (await errorOf(call(succeed))).limit;
  }

  it.each([
    [{}, 'answered'],
    [{ name: 'a'.repeat(41), code: 'a1' }, 'answered'],
    [{ name: 'Bad name', code: 'A1'.repeat(7) }, 'answered'],
    [{ name: 'AxiosError', cause: { code: 'P2002' } }, 'AxiosError P2002'],
    [{ name: ['a'], code: 14 }, '14'],
  ])('names only what cannot be data, case %#', async (error, words) => {
    expect(await openedBy(error)).toBe(`1 of 1 calls failed; last error: ${words}`);
  });

  it.each([
    ['GET https://u:p@a.test:8/x?key=1 and bad://[ failed', 'GET a.test:8 and … failed'],
    [`https://a.test/${'x'.repeat(900)} ${'y'.repeat(900)}`, `a.test ${'y'.repeat(84)}`],
    ['x'.repeat(201), 'x'.repeat(200)],
  ])('is logged with a short message, without its URLs, case %#', async (message, kept) => {
    await openedBy(new Error(message));
    expect(ourLogs()[0]).toContain(`"${kept}"`);
  });
});

describe('a retry budget', () => {
  it('bounds the retries of conflicts, at one for each success', async () => {
    const budget = { capacity: 1, refillPerSecond: 0 };
    const { call, repeat } = await dependency({ retry: { transaction: true, attempts: 50 } }, { budget });
    const work = vi.fn(deadlock);
    await settle(call(work));
    expect(work).toHaveBeenCalledTimes(1 + 10);
    await repeat(3, succeed);
    await settle(call(work));
    expect(work).toHaveBeenCalledTimes(11 + 1 + 3);
  });

  it('retries a conflict above maxFailureRate', async () => {
    const { call, repeat } = await dependency({ retry: { transaction: true } }, { budget: { maxFailureRate: 0.5 } });
    await repeat(10, fail, 1000);
    const works = [vi.fn(fail), vi.fn(deadlock)];
    for (const work of works) await settle(call(work));
    expect(works.map((work) => work.mock.calls.length)).toEqual([1, 3]);
  });
});
