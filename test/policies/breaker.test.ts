import { CircuitOpenError, DeadlineExceededError, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { httpError, refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { STYLES, subject } from '../support/subject.js';
import { advance, deferred, never, settle, sleep, times, track } from '../support/time.js';

const fail = () => Promise.reject(refused());
const succeed = () => 'ok';

describe.each(STYLES)('a circuit breaker with numbers (%s)', (style) => {
  async function withBreaker(breaker: object = {}, others: object = {}) {
    const built = await subject(style, { breaker: { minCalls: 10, openMs: 5000, ...breaker }, ...others });
    const repeat = async (count: number, work: () => unknown) => {
      for (let i = 0; i < count; i++) await settle(built.call(work));
    };
    const halfOpen = async () => {
      await repeat(10, fail);
      await advance(5000);
    };
    const changes = () => built.eventsOf('state-change').map(({ from, to }) => `${from} > ${to}`);
    const counts = () => built.dep.snapshot().breaker;
    return { ...built, breaker: built.dep.breaker, repeat, halfOpen, changes, counts };
  }

  it('opens at half of ten calls, and then refuses without running the body', async () => {
    const { call, repeat, breaker, eventsOf } = await withBreaker();
    await repeat(5, succeed);
    await repeat(4, fail);
    expect(breaker.state).toBe('closed');
    await repeat(1, fail);
    expect(breaker.state).toBe('open');

    await advance(1200);
    const work = vi.fn();
    const { error } = await settle(call(work));
    expect(error).toBeInstanceOf(CircuitOpenError);
    expect(error).toMatchObject({ code: 'CIRCUIT_OPEN', dependency: 'dep', retryAfterMs: 3800 });
    expect(work).not.toHaveBeenCalled();
    expect(eventsOf('refused')).toMatchObject([{ dependency: 'dep', reason: 'circuit-open' }]);
  });

  it('stays closed when the first call ever fails, and when a success completes the count', async () => {
    const { repeat, breaker } = await withBreaker();
    await repeat(1, fail);
    expect(breaker.state).toBe('closed');
    await repeat(8, fail);
    await repeat(1, succeed);
    expect(breaker.state).toBe('closed');
  });

  it('forgets outcomes that have left the window', async () => {
    const { repeat, breaker } = await withBreaker();
    await repeat(100, succeed);
    await repeat(20, fail);
    expect(breaker.state).toBe('closed');
    await advance(10_000);
    await repeat(1, fail);
    expect(breaker.state).toBe('open');
  });

  it('judges a quiet dependency on its last ten outcomes', async () => {
    const { repeat, breaker } = await withBreaker();
    for (let i = 0; i < 10; i++) {
      await advance(60_000);
      expect(breaker.state).toBe('closed');
      await repeat(1, fail);
    }
    expect(breaker.state).toBe('open');
  });

  it('judges by count with windowCalls', async () => {
    const { repeat, breaker } = await withBreaker({ windowCalls: 4, failureRate: 0.75 });
    await repeat(50, succeed);
    await repeat(2, fail);
    expect(breaker.state).toBe('closed');
    await repeat(1, fail);
    expect(breaker.state).toBe('open');
  });

  it.each([
    [0.99, 90, 10],
    [0.9999, 20, 5],
  ])('with an SLO of %d, opens after %d successes on failure %d', async (slo, successes, failures) => {
    const { repeat, breaker } = await withBreaker({ slo });
    await repeat(successes, succeed);
    await repeat(failures - 1, fail);
    expect(breaker.state).toBe('closed');
    await repeat(1, fail);
    expect(breaker.state).toBe('open');
  });

  it('counts a slow call as a failure, and still gives its value', async () => {
    const { call, counts } = await withBreaker({ slowCallMs: 100 });
    await settle(call(() => sleep(100)));
    expect((await settle(call(() => sleep(101).then(succeed)))).value).toBe('ok');
    expect(counts()).toMatchObject({ calls: 2, failures: 1 });
  });

  it.each([
    ['a 404', () => httpError(404), { calls: 1, failures: 0 }],
    ['a 429', () => httpError(429), { calls: 0 }],
    ['a bug', () => new TypeError('oops'), { calls: 0 }],
    ['another circuit', () => new CircuitOpenError('other'), { calls: 0 }],
    ['a 500', () => httpError(500), { calls: 1, failures: 1 }],
    ['a 503 with pushback', () => httpError(503, { 'x-should-retry': 'false' }), { calls: 1, failures: 1 }],
  ])('counts %s', async (_, error, expected) => {
    const { repeat, counts } = await withBreaker();
    await repeat(1, () => Promise.reject(error()));
    expect(counts()).toMatchObject(expected);
  });

  it.each([
    ['a 404 it blames', () => httpError(404), () => true, { calls: 1, failures: 1 }],
    ['a 500 it excuses', () => httpError(500), () => false, { calls: 1, failures: 0 }],
    ['a 429 it excuses', () => httpError(429), () => false, { calls: 0 }],
    ['a local refusal', () => new CircuitOpenError('other'), () => true, { calls: 0 }],
    ['a 500 when it throws', () => httpError(500), () => JSON.parse('{'), { calls: 1, failures: 1 }],
  ])('with isFailure, counts %s', async (_, error, isFailure, expected) => {
    const { repeat, counts } = await withBreaker({ isFailure });
    await repeat(1, () => Promise.reject(error()));
    expect(counts()).toMatchObject(expected);
  });

  it('reads half-open after the wait with no traffic and no timer', async () => {
    const { repeat, breaker } = await withBreaker();
    await repeat(10, fail);
    expect(vi.getTimerCount()).toBe(0);
    await advance(4999);
    expect(breaker.state).toBe('open');
    await advance(1);
    expect(breaker.state).toBe('half-open');
  });

  it('admits one of 50 calls when half-open, and reopens on its failure', async () => {
    const { call, halfOpen, breaker } = await withBreaker();
    await halfOpen();
    const work = vi.fn(() => sleep(10).then(fail));
    const results = times(50, () => track(call(work)));
    await advance(10);
    expect(work).toHaveBeenCalledTimes(1);
    expect(results.filter(({ error }) => error instanceof CircuitOpenError)).toHaveLength(49);
    expect(breaker.state).toBe('open');
  });

  it('closes with fresh counts when the probe gets a 404', async () => {
    const { call, halfOpen, repeat, counts } = await withBreaker();
    await halfOpen();
    await repeat(1, () => Promise.reject(httpError(404)));
    expect(counts()).toEqual({ state: 'closed', calls: 0, failures: 0 });
    expect((await settle(call(succeed))).value).toBe('ok');
  });

  it('needs every probe to succeed', async () => {
    const { call, halfOpen, repeat, breaker } = await withBreaker({ probes: 3 });
    await halfOpen();
    await repeat(1, succeed);
    const results = times(3, () => track(call(() => sleep(10))));
    await advance(9);
    expect(breaker.state).toBe('half-open');
    await advance(1);
    expect(results.map(({ state }) => state)).toEqual(['resolved', 'resolved', 'rejected']);
    expect(breaker.state).toBe('closed');
  });

  it('doubles the wait after each failed probe, up to the cap, and starts over after closing', async () => {
    const { call, repeat } = await withBreaker({ maxOpenMs: 30_000 });
    const waitNow = async () => (await settle(call(succeed))).error.retryAfterMs;
    await repeat(10, fail);
    for (const expected of [5000, 10_000, 20_000, 30_000, 30_000]) {
      expect(await waitNow()).toBe(expected);
      await advance(expected);
      await repeat(1, fail);
    }
    await advance(30_000);
    await repeat(1, succeed);
    vi.mocked(Math.random).mockReturnValue(0.5);
    await repeat(10, fail);
    expect(await waitNow()).toBe(5250);
  });

  it('opens once when 8 calls fail together as it trips', async () => {
    const { call, repeat, changes, breaker } = await withBreaker();
    await repeat(9, fail);
    times(8, (i) => track(call(() => sleep(1 + i).then(fail))));
    await advance(5001);
    expect(breaker.state).toBe('half-open');
    expect(changes()).toEqual(['closed > open', 'open > half-open']);
  });

  it.each(['resolve', 'reject'] as const)(
    'ignores a call from before the trip that ends (%s) in the probe',
    async (end) => {
      const { call, halfOpen, breaker } = await withBreaker();
      const slow = deferred();
      track(call(() => slow.promise));
      await halfOpen();
      track(call(never));
      slow[end](refused());
      await advance();
      expect(breaker.state).toBe('half-open');
    },
  );

  it('frees the place of a probe that is neutral, cancelled or hung', async () => {
    const { call, halfOpen, repeat, breaker } = await withBreaker();
    await halfOpen();
    await repeat(1, () => Promise.reject(httpError(429)));
    const controller = new AbortController();
    const work = vi.fn(never);
    track(withCallContext({ signal: controller.signal }, () => call(work)));
    controller.abort();
    track(call(work));
    await advance(4999);
    expect(work).toHaveBeenCalledTimes(2);
    expect((await settle(call(succeed))).error).toBeInstanceOf(CircuitOpenError);
    await advance(1);
    await repeat(1, succeed);
    expect(breaker.state).toBe('closed');
  });

  it('records nothing when 100 callers cancel', async () => {
    const { call, counts } = await withBreaker();
    const results = times(100, () => {
      const controller = new AbortController();
      const result = track(withCallContext({ signal: controller.signal }, () => call(never)));
      controller.abort();
      return result;
    });
    await advance();
    expect(results.map(({ error }) => error.name)).toEqual(times(100, () => 'AbortError'));
    expect(counts()).toEqual({ state: 'closed', calls: 0, failures: 0 });
  });

  it('stays closed when a burst overflows the bulkhead', async () => {
    const { call, counts } = await withBreaker({}, { bulkhead: { limit: 2, queue: 0 } });
    times(100, () => track(call(() => sleep(10))));
    await advance(10);
    expect(counts()).toEqual({ state: 'closed', calls: 2, failures: 0 });
  });

  it('refuses the queue behind a circuit that has just opened', async () => {
    const { call, dep } = await withBreaker({ minCalls: 2 }, { bulkhead: { limit: 1 } });
    const work = vi.fn(() => sleep(10).then(fail));
    const results = times(10, () => track(call(work)));
    await advance(20);
    expect(work).toHaveBeenCalledTimes(2);
    expect(results.filter(({ error }) => error instanceof CircuitOpenError)).toHaveLength(8);
    expect(dep.bulkhead.active).toBe(0);
  });

  it('lets a nested call be part of the probe', async () => {
    const { call, halfOpen, breaker } = await withBreaker();
    await halfOpen();
    expect((await settle(call(() => call(succeed)))).value).toBe('ok');
    expect(breaker.state).toBe('closed');
  });

  it('counts one request once, through however many of its methods', async () => {
    const { call, counts } = await withBreaker();
    await settle(call(() => call(fail)));
    expect(counts()).toMatchObject({ calls: 1, failures: 1 });
  });

  it('stays forced open until reset', async () => {
    const { call, breaker, changes } = await withBreaker();
    breaker.forceOpen();
    await advance(1e9);
    expect((await settle(call(succeed))).error).toMatchObject({ code: 'CIRCUIT_OPEN', retryAfterMs: 5000 });
    breaker.reset();
    breaker.reset();
    expect((await settle(call(succeed))).value).toBe('ok');
    expect(changes()).toEqual(['closed > open', 'open > closed']);
  });

  it('logs an outage’s start and end, and not its probes', async () => {
    const { repeat } = await withBreaker();
    for (let i = 0; i < 20; i++) {
      await repeat(10, fail);
      await advance(60_000);
    }
    await repeat(1, succeed);
    expect(ourLogs().filter((line) => line.startsWith('Circuit'))).toEqual([
      expect.stringContaining('Circuit "dep" is open.'),
      'Circuit "dep" is closed.',
    ]);
  });

  describe('an attempt that is cut short', () => {
    it.each([
      ['its attemptMs', { attemptMs: 100 }, undefined, 1],
      ['its own deadline', { ms: 100 }, undefined, 1],
      ['a context, after half of its deadline', { ms: 100 }, 50, 1],
      ['a context, before half of its deadline', { ms: 100 }, 49, 0],
      ['a context, before its attemptMs', { attemptMs: 100 }, 99, 0],
      ['a context, with no deadline declared', undefined, 5000, 0],
    ])('by %s', async (_, deadline, timeoutMs, failures) => {
      const { call, counts } = await withBreaker({}, { deadline });
      const { error } = await settle(withCallContext({ timeoutMs }, () => call(never)));
      expect(error).toBeInstanceOf(DeadlineExceededError);
      expect(counts()).toMatchObject({ calls: failures, failures });
    });

    it('after most of its time went in the queue', async () => {
      const { call, counts } = await withBreaker({}, { deadline: 100, bulkhead: { limit: 1 } });
      track(call(() => sleep(80)));
      times(2, () => track(call(never)));
      await advance(100);
      expect(counts()).toMatchObject({ calls: 1, failures: 0 });
    });
  });
});
