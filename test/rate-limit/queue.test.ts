import { describe, expect, it, vi } from 'vitest';
import { feedbackOf } from '../../lib/policies/rate-limit/learning/feedback.js';
import { Limiter } from '../../lib/policies/rate-limit/limiter.js';
import { type Permit, Waiter } from '../../lib/policies/rate-limit/permit.js';
import { resolveRateLimit } from '../../lib/policies/rate-limit/rate-limit.options.js';
import { systemClock } from '../../lib/support/clock.js';
import { Timers } from '../../lib/support/timers.js';
import { httpError, refused } from '../support/errors.js';
import { subject } from '../support/subject.js';
import { advance, errorOf, fakeClock, settle, sleep, times, track } from '../support/time.js';

const now = () => performance.now();

function limiterOf(options: object, link?: object) {
  fakeClock();
  const host = { timers: new Timers(systemClock), onPause: vi.fn(), onUse: vi.fn(), fleet: link && { link, key: 'k' } };
  const limiter = new Limiter(resolveRateLimit(options), host as any);
  const used = (permit: Permit) => (limiter.start(permit, now()), permit);
  class Place extends Waiter {
    ending = 'waiting';
    onPermit(permit: Permit) {
      this.ending = `starts at ${now()}`;
      used(permit);
    }
    onRefusal(waitMs: number) {
      this.ending = `refused at ${now()} for ${waitMs}`;
    }
  }
  function join(cost = 1, givesUpAt = Infinity) {
    const place = new Place(cost, givesUpAt);
    limiter.enqueue(place, now());
    return place;
  }
  const start = (cost = 1) => used(limiter.tryAcquire(cost, now())!);
  const pause = (permit: Permit, retryAfterMs: number) =>
    limiter.finish(permit, { verdict: 'throttled', retryAfterMs, quotas: [] });
  return { ...host, limiter, join, start, pause };
}
const endingsOf = (places: { ending: string }[]) => places.map(({ ending }) => ending);

describe('the queue of a rate limit', () => {
  it('takes a waiter whose turn is just in time, and lets no one pass', async () => {
    const { limiter, start, join } = limiterOf({ limit: 3 });
    start(2);
    await advance(100);
    expect([1, 2].map((cost) => limiter.readyInMs(cost, 100))).toEqual([0, 900]);
    const places = [join(2, 999), join(2, 1000), join(2, 1099)];
    expect([limiter.tryAcquire(1, 100), limiter.readyInMs(1, 100), limiter.askingFleet]).toEqual([
      undefined,
      900,
      false,
    ]);
    await advance(900);
    expect(endingsOf(places)).toEqual(['refused at 100 for 900', 'starts at 1000', 'refused at 100 for 1000']);
  });

  it('lets the next go when the first leaves, and forgets the cost of one that left', async () => {
    const { limiter, start, join } = limiterOf({ limit: 3 });
    start(2);
    await advance();
    const [large, gone, small] = [join(3), join(3), join(1)];
    times(2, () => limiter.withdraw(gone));
    expect([small.ending, limiter.forecastMs(1, 0)]).toEqual(['waiting', 2000]);
    limiter.withdraw(large);
    expect([small.ending, limiter.queued, vi.getTimerCount()]).toEqual(['starts at 0', 0, 0]);
  });

  it('gets back at once, and once, a permit that never started', () => {
    const { limiter, join } = limiterOf({ limit: 3 });
    const [first] = [limiter.tryAcquire(2, 0)!, limiter.tryAcquire(1, 0)];
    const place = join();
    times(2, () => limiter.finish(first, { verdict: 'throttled', retryAfterMs: 9, quotas: [] }));
    expect([place.ending, limiter.used(0), limiter.pausedUntil]).toEqual(['starts at 0', 2, -Infinity]);
  });

  it('is paused until the latest time that was named, and says so once for each pause', async () => {
    const { limiter, start, pause, onPause, onUse } = limiterOf({ limit: 9 });
    const permits = times(4, () => start());
    await advance(100);
    [2000, 500, 3000].forEach((ms, at) => pause(permits[at]!, ms));
    expect([limiter.pausedUntil, limiter.remembersUntil, onUse.mock.calls.length]).toEqual([3100, 3100, 3]);
    expect([3099, 3100].map((at) => limiter.isValid(permits[3]!, at))).toEqual([false, true]);
    await advance(3000);
    pause(permits[3]!, 50);
    expect(onPause.mock.calls).toEqual([[2000], [50]]);
  });

  it('turns away at a pause those whom it makes too late, and counts only the others', async () => {
    const { start, join, pause } = limiterOf({ limit: 1 });
    const permit = start();
    await advance();
    const places = [join(1, 4999), join(1, 5000), join(1, 5999), join(1, 6000)];
    pause(permit, 5000);
    await advance(6000);
    expect(endingsOf(places)).toEqual([
      'refused at 0 for 5000',
      'starts at 5000',
      'refused at 0 for 6000',
      'starts at 6000',
    ]);
  });

  it('does the same when an answer reports an empty quota', async () => {
    const { limiter, start, join } = limiterOf({ limit: 1 });
    const permit = start();
    const place = join(1, 4999);
    const quota = { name: 'q', countsRequests: true, refills: false, remaining: 0, resetMs: 5000 };
    limiter.finish(permit, { verdict: 'accepted', quotas: [quota] });
    expect(place.ending).toBe('refused at 0 for 5000');
  });

  it('is walked at most once a millisecond for each 100 who wait', async () => {
    const { start, join, pause } = limiterOf({ limit: 1000 });
    const permits = times(1000, () => start());
    await advance(10);
    const [place] = times(200, () => join(1, 2000));
    const endings = [];
    for (const [at, ms] of [100, 5000, 6000].entries()) {
      pause(permits[at]!, ms);
      endings.push(place!.ending);
      await advance(1);
    }
    expect(endings).toEqual(['waiting', 'waiting', 'refused at 12 for 6000']);
  });

  it('turns away a cost that a new limit can never pay, and lets the next go', async () => {
    const { limiter, start, join } = limiterOf({ limit: 5 });
    start(1);
    await advance();
    const places = [join(5), join(1), join(4)];
    limiter.configure(resolveRateLimit({ limit: 4, windowMs: 300 }));
    await advance(300);
    expect(endingsOf(places)).toEqual([expect.stringMatching(/^refused at 0/), 'starts at 0', 'starts at 300']);
  });

  it('moves at once after a reset, and starts slowly only while it has no limit', async () => {
    const { limiter, start, join, pause } = limiterOf({});
    pause(start(), 5000);
    const places = times(9, () => join());
    limiter.reset();
    expect(endingsOf(places).slice(7)).toEqual(['starts at 0', 'waiting']);
    await advance();
    expect(limiter.used(0)).toBe(0);
    limiter.configure(resolveRateLimit({ limit: 100 }));
    expect(places[8]!.ending).toBe('starts at 0');
  });

  it('lets up to 32 share a round trip to the store, and looks twice a second for one that went away', async () => {
    const request = () => new Promise(() => undefined);
    const link = { connected: true, lostAt: -Infinity, replicas: 1, request, pausedUntil: () => 0 };
    const { limiter, join } = limiterOf({ limit: 100 }, link);
    const [first] = times(31, () => join());
    expect([limiter.readyInMs(1, 0), join().ending, limiter.readyInMs(1, 0)]).toEqual([0, 'waiting', 1]);
    link.connected = false;
    await advance(500);
    expect([first!.ending, vi.getTimerCount()]).toEqual(['starts at 500', 0]);
  });
});

describe('what an attempt tells of a quota', () => {
  const attemptOf = (dependency: string, request?: object): any => ({
    kind: 'attempt',
    call: { method: { dependency } },
    log: { requests: request ? [request] : [] },
  });
  const headers = { ratelimit: '"a";r=1;t=1' };
  const [BUSY, LOST] = [{ kind: 'busy', retryAfterMs: 5 }, { kind: 'unknown' }] as const;

  it.each([
    [undefined, undefined, 'accepted', 0],
    [undefined, { kind: 'answered' }, 'accepted', 0],
    [undefined, LOST, 'silent', 0],
    [undefined, BUSY, 'throttled', 0],
    [{ headers }, undefined, 'accepted', 1],
    [{ headers, outcome: BUSY }, undefined, 'throttled', 1],
    [{ headers, outcome: BUSY }, LOST, 'throttled', 1],
    [{ headers, outcome: LOST }, BUSY, 'throttled', 1],
    [{ headers, outcome: { ...BUSY, blameless: true } }, undefined, 'silent', 0],
    [{ headers, outcome: BUSY, owner: attemptOf('dep') }, undefined, 'throttled', 1],
    [{ headers, outcome: BUSY, owner: attemptOf('other') }, undefined, 'accepted', 0],
    [{ headers, outcome: BUSY, owner: attemptOf('other') }, BUSY, 'silent', 0],
  ] as const)('case %#', (request, failure, verdict, quotas) => {
    const feedback = feedbackOf(attemptOf('dep', request), failure);
    expect([feedback.verdict, feedback.quotas.length]).toEqual([verdict, quotas]);
  });
});

describe('a call under a rate limit', () => {
  it.each([
    [{ limit: 1, windowMs: 30_000 }, undefined, 'resolved'],
    [{ limit: 1, windowMs: 30_001 }, undefined, 'rejected'],
    [{ limit: 1, windowMs: 40_000 }, 40_001, 'resolved'],
    [{ limit: 1, windowMs: 40_000 }, 40_000, 'rejected'],
  ])('of %j, with a deadline of %s, is %s', async (rateLimit, deadline, state) => {
    const { call, eventsOf } = await subject('promise', { rateLimit, deadline });
    await advance(100);
    await call(() => 1);
    const result = await settle(call(() => 2));
    expect([result.state, result.error?.code]).toEqual([state, state === 'rejected' ? 'RATE_LIMITED' : undefined]);
    expect(eventsOf('rate-limit-wait')).toMatchObject(result.error ? [] : [{ waitedMs: rateLimit.windowMs }]);
  });

  it('gives up at maxWaitMs if no forecast could say so', async () => {
    const { call, dep } = await subject('promise', { rateLimit: { maxWaitMs: 200 } });
    await advance(100);
    const last = times(9, () => track(call(() => sleep(1000))))[8]!;
    await advance(199);
    expect([last.state, dep.rateLimit.queued]).toEqual(['pending', 1]);
    await advance(1);
    expect([last.error.limit, dep.rateLimit.queued]).toEqual([
      'the server’s quota, with 0 queued and its turn at least 300 ms away',
      0,
    ]);
  });

  it.each([
    [500, 500, 'attempts'],
    [499, 500, 'rate-limited'],
    [1000, 0, 'attempts'],
  ])('is retried after %i ms with a maxWaitMs of %i, or not: %s', async (delayMs, maxWaitMs, reason) => {
    const retry = { attempts: 2, delayMs, jitter: 'none' } as const;
    const { call, eventsOf } = await subject('promise', { retry, rateLimit: { limit: 1, maxWaitMs } });
    await settle(call(() => Promise.reject(refused())));
    expect(eventsOf('retry-withheld')).toMatchObject([{ reason }]);
  });

  it('has its cost worked out once, and compared with the limit', async () => {
    const cost = vi.fn(() => 2);
    const { call, registry } = await subject('promise', { retry: true, rateLimit: { limit: 6, cost } });
    await settle(call(() => Promise.reject(httpError(408))));
    expect(cost).toHaveBeenCalledTimes(1);
    registry.configure('dep', { rateLimit: { limit: 1 } });
    expect((await errorOf(call(() => 1))).message).toContain('the call costs 2, but the rate limit is 1');
  });
});
