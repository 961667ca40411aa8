import { BulkheadFullError, currentCall, type ExecuteOptions, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { queueingServer } from '../../bench/faults/servers.js';
import { refused } from '../support/errors.js';
import { type Style, STYLES, subject } from '../support/subject.js';
import { advance, never, settle, sleep, times, track, type Tracked } from '../support/time.js';

const hang = () => new Promise((_, reject) => currentCall()!.signal.addEventListener('abort', reject));
const taking = (ms: number) => () => sleep(ms);
const failed = (results: Tracked[]) => results.filter(({ state }) => state === 'rejected').length;

/** It answers 100 calls a second. */
function smallServer() {
  const server = queueingServer(() => 1, { count: 2, serviceMs: 20 });
  return () => sleep(server(performance.now()).afterMs);
}

async function adaptive(policies: ExecuteOptions = {}, style: Style = 'promise') {
  const built = await subject(style, { bulkhead: true, ...policies });
  const peak = { active: 0 };
  /** Starts `perSecond` calls for `seconds`. */
  const drive = async (perSecond: number, seconds: number, start: () => Promise<unknown>) => {
    const results: Tracked[] = [];
    while (results.length < perSecond * seconds) {
      results.push(track(start()));
      peak.active = Math.max(peak.active, built.dep.bulkhead.active);
      await advance(1000 / perSecond);
    }
    return results;
  };
  const offer = (perSecond: number, seconds: number, work: () => unknown) =>
    drive(perSecond, seconds, () => built.call(work));
  const reasons = () => [...new Set(built.eventsOf('limit-change').map(({ reason }) => reason))];
  return { ...built, bulkhead: built.dep.bulkhead, peak, drive, offer, reasons };
}

describe.each(STYLES)('a bulkhead with no limit (%s)', (style) => {
  it('starts at 25, grows to carry a healthy dependency, and says why', async () => {
    const { dep, offer, eventsOf } = await adaptive({ deadline: 2000 }, style);
    expect(dep.snapshot().bulkhead).toEqual({ active: 0, queued: 0, limit: 25 });
    expect(failed(await offer(200, 3, taking(500)))).toBe(0);
    expect(dep.snapshot().bulkhead).toMatchObject({ queued: 0, limitReason: 'demand' });
    expect(dep.bulkhead.limit).toBeGreaterThan(100);
    expect(eventsOf('limit-change')[0]).toEqual({
      type: 'limit-change',
      dependency: 'dep',
      from: 25,
      to: expect.any(Number),
      reason: 'demand',
    });
    expect(eventsOf('limit-change').length).toBeLessThan(25);
  });
});

describe('the registry', () => {
  it('shows live views, and none of the state behind them', async () => {
    const { call, dep } = await adaptive();
    track(call(never));
    expect({ ...dep.bulkhead }).toEqual({ active: 1, queued: 0, limit: 25 });
    expect({ ...dep.budget }).toEqual({ tokens: 20 });
    expect(Object.keys(dep.breaker)).toEqual(['state', 'forceOpen', 'reset']);
    expect(() => Object.assign(dep.bulkhead, { limit: 1 })).toThrow(TypeError);
  });
});

describe('the limit', () => {
  it('does not grow while it is not in use', async () => {
    const { bulkhead, offer } = await adaptive();
    expect([failed(await offer(100, 2, taking(50))), bulkhead.limit]).toEqual([0, 25]);
  });

  it('does not grow on errors', async () => {
    const { bulkhead, offer } = await adaptive();
    await offer(200, 1, () => sleep(200).then(() => Promise.reject(refused())));
    expect(bulkhead.limit).toBe(25);
  });

  it.each([
    ['passes it after a short wait', {}, 200],
    ['keeps to maxLimit', { maxLimit: 40 }, 40],
    ['passes it at once if it may not queue', { queue: 0 }, 200],
  ])('is a guess at first, and a burst with a deadline %s', async (_, options, active) => {
    const { call, bulkhead } = await adaptive({ deadline: 2000, bulkhead: options });
    times(200, () => track(call(taking(1900))));
    await advance(25);
    expect(bulkhead.active).toBe(active);
  });

  it('holds a burst back from a server that it is slowing down', async () => {
    const { call, offer, peak, drive } = await adaptive({ deadline: 1000 });
    const server = smallServer();
    await offer(20, 2, server);
    times(1000, () => track(call(server)));
    await drive(20, 2, () => call(server));
    expect(peak.active).toBeLessThan(100);
    expect(failed(await offer(20, 1, server))).toBe(0);
  });

  it('is not cut while this process is too busy to read answers', async () => {
    const { offer, reasons } = await adaptive({ deadline: 1000 });
    expect(failed(await offer(5, 2, taking(20)))).toBe(0);
    // A busy loop is late for every timer, a timer of 0 ms included.
    const { setTimeout: set } = globalThis;
    let lagMs = 400;
    globalThis.setTimeout = ((run: () => void, ms = 0) => set(run, ms + lagMs)) as never;
    try {
      await offer(5, 6, () => ((lagMs = Math.min(900, lagMs + 25)), sleep(20)));
    } finally {
      globalThis.setTimeout = set;
    }
    expect(reasons()).toEqual([]);
  });

  it.each([{ ms: 1000 }, { ms: 2000, attemptMs: 500 }, undefined])(
    'keeps a server at twice its capacity fully used, with the deadline %o',
    async (deadline) => {
      const { offer, reasons, peak } = await adaptive({ deadline });
      const server = smallServer();
      await offer(200, 5, server);
      peak.active = 0;
      const results = await offer(200, 10, server);
      expect(results.filter(({ state }) => state === 'resolved').length).toBeGreaterThan(900);
      expect(peak.active).toBeLessThan(120);
      expect(reasons()).toContain('latency');
    },
  );

  it('is not cut when latency rises with no queue', async () => {
    const { offer, reasons } = await adaptive({ deadline: { ms: 3000, attemptMs: 500 } });
    await offer(100, 2, taking(40));
    expect(failed(await offer(100, 5, taking(400)))).toBe(0);
    expect(reasons()).toEqual(['demand']);
  });

  it('is given back if cuts make the dependency no faster', async () => {
    const { offer, reasons, bulkhead } = await adaptive({ deadline: 1000 });
    const server = smallServer();
    await offer(200, 3, server);
    await offer(50, 8, taking(700));
    expect(reasons()).toContain('recovered');
    expect(failed(await offer(50, 3, taking(700)))).toBe(0);
    expect(bulkhead.queued).toBe(0);
  });

  it('is cut in a hang, which takes three times the healthy peak at most, and is back with the first answer', async () => {
    const { offer, bulkhead, peak } = await adaptive({ deadline: 1000 });
    await offer(200, 23, taking(200));
    await offer(200, 5, hang);
    expect(peak.active).toBeLessThanOrEqual(3 * 41);
    expect(bulkhead.limit).toBeLessThanOrEqual(20);
    expect(bulkhead.limitReason).toBe('timeouts');
    await offer(200, 2, taking(200));
    expect(failed(await offer(200, 1, taking(200)))).toBe(0);
    expect(bulkhead.limit).toBeGreaterThanOrEqual(41);
  });

  it('forgets its cuts after 10 s with no calls', async () => {
    const { call, offer, bulkhead } = await adaptive({ deadline: 1000 });
    await offer(50, 6, hang);
    await advance(11_000);
    expect(bulkhead.limit).toBeLessThan(20);
    const burst = times(20, () => track(call(taking(600))));
    expect(bulkhead).toMatchObject({ active: 20, limit: 25, limitReason: 'recovered' });
    await advance(1000);
    expect(failed(burst)).toBe(0);
  });

  it('is not cut by callers who leave or give little time', async () => {
    const { call, drive, bulkhead } = await adaptive({ deadline: 1000 });
    const work = vi.fn(hang);
    await drive(50, 3, () => withCallContext({ timeoutMs: 100 }, () => call(work)));
    expect([bulkhead.limit, work.mock.calls.length]).toEqual([25, 150]);
  });

  it('lets a few calls past slots that never come back, and recovers by them', async () => {
    const { offer, bulkhead } = await adaptive();
    await offer(20, 30, never);
    expect(bulkhead.active).toBe(29);
    await offer(20, 5, taking(50));
    expect(failed(await offer(20, 6, taking(50)))).toBe(0);
  });

  it('serves those that wait after its last slot has rested, though no other call comes', async () => {
    const { call, offer } = await adaptive({ deadline: { attemptMs: 100 } });
    await offer(10, 0.5, hang);
    await advance(100);
    const results = times(3, () => track(call(() => 'ok')));
    await advance();
    expect(results.map(({ state }) => state)).toEqual(times(3, () => 'pending'));
    await advance(2000);
    expect(results.map(({ value }) => value)).toEqual(times(3, () => 'ok'));
  });

  it('never rests for longer than a lone caller with no deadline waits', async () => {
    const { call } = await adaptive();
    const job = async () => {
      for (const ms of [...times(30, () => 10), 2000, 8000, 60_000]) await call(taking(ms));
    };
    for (let run = 0; run < 3; run++) expect((await settle(job())).state).toBe('resolved');
  });

  it('stays between minLimit and maxLimit, which can change at run time', async () => {
    const { offer, bulkhead, peak, registry } = await adaptive({
      deadline: 1000,
      bulkhead: { minLimit: 12, maxLimit: 40 },
    });
    await offer(200, 2, taking(300));
    await offer(200, 4, hang);
    expect([peak.active, bulkhead.limit]).toEqual([40, 13]);
    registry.configure('dep', { bulkhead: { minLimit: 30 } });
    expect(bulkhead.limit).toBe(30);
  });

  it('is fixed by a higher layer’s limit, and freed by a higher layer’s bound', async () => {
    const { offer, bulkhead, registry } = await adaptive({ bulkhead: { maxLimit: 10 } });
    registry.configure('dep', { bulkhead: { limit: 20 } });
    await offer(200, 1, taking(300));
    expect(bulkhead).toMatchObject({ limit: 20, limitReason: undefined });
    registry.configure('dep', { bulkhead: { maxLimit: 50 } });
    await offer(200, 1, taking(300));
    expect(bulkhead.limit).toBe(50);
  });

  it.each([
    [{ limit: 5, maxLimit: 10 }, /both "limit", which is fixed, and "maxLimit".*Keep one/],
    [{ minLimit: 11, maxLimit: 10 }, /"minLimit" \(11\) is above "maxLimit" \(10\)/],
    [{ minLimit: 0 }, /"bulkhead\.minLimit" is 0, but must be a whole number/],
  ])('rejects %o', async (bulkhead, message) => {
    const { registry } = await adaptive();
    expect(() => registry.configure('dep', { bulkhead })).toThrow(message);
  });
});

describe('a healthy method beside another', () => {
  it.each([
    ['times out', { ms: 2000 }, hang, 101],
    ['hangs for ever', undefined, never, 60],
  ])('that %s is served, and the other does not take the pool', async (_, deadline, work, most) => {
    const { call, registry, drive, bulkhead } = await adaptive({ deadline: 200 });
    const sick = () => registry.execute('dep', async () => work(), { operation: 'report', bulkhead: true, deadline });
    const results = await drive(50, 20, () => (track(sick()), call(taking(10))));
    expect(failed(results)).toBe(0);
    expect(bulkhead.active).toBeLessThanOrEqual(most);
  });

  it('is not cut off by slower methods that a job calls in turn', async () => {
    const { registry, reasons } = await adaptive();
    const step = (ms: number) => registry.execute('dep', taking(ms), { operation: `takes ${ms}`, bulkhead: true });
    const job = async () => {
      for (const ms of [...times(30, () => 10), 2000, 8000, 60_000]) await step(ms);
    };
    for (let run = 0; run < 5; run++) expect((await settle(job())).state).toBe('resolved');
    expect(reasons()).toEqual([]);
  });

  it.each([{}, { minLimit: 500, queue: 0 }])('that is slow from cold costs it no calls, with %o', async (bulkhead) => {
    const { call, registry, drive } = await adaptive({ deadline: 200, bulkhead });
    const report = () => registry.execute('dep', taking(4000), { operation: 'report', bulkhead, deadline: 30_000 });
    const results = await drive(20, 6, () => Promise.all([call(taking(10)), report()]));
    await advance(10_000);
    expect(results.filter(({ state }) => state !== 'resolved')).toEqual([]);
  });

  /** Five long calls make their method look hung just as a burst of it comes. */
  async function burstBesideLongCalls(work: () => unknown) {
    const built = await adaptive();
    times(5, () => track(built.call(never)));
    await advance(3000);
    await built.registry.execute('dep', async () => 'ok', { operation: 'ping', bulkhead: true });
    const burst = times(100, () => track(built.call(work)));
    expect(built.bulkhead).toMatchObject({ active: 25, queued: 80 });
    return { ...built, burst };
  }

  it.each([
    ['answers', taking(50), 'resolved'],
    ['fails', () => sleep(50).then(() => Promise.reject(refused())), 'ECONNREFUSED'],
  ])('runs the calls that were held back once it %s', async (_, work, ending) => {
    const { burst, bulkhead } = await burstBesideLongCalls(work);
    await advance(500);
    expect(burst.map(({ state, error }) => error?.code ?? state)).toEqual(times(100, () => ending));
    expect(bulkhead).toMatchObject({ active: 5, queued: 0 });
  });

  it('refuses the calls that were held back when their wait is over', async () => {
    const { burst, bulkhead } = await burstBesideLongCalls(never);
    await advance(5000);
    expect([failed(burst), bulkhead.active, bulkhead.queued]).toEqual([80, 25, 0]);
  });

  it('holds no calls back once the limit is fixed', async () => {
    const { registry, bulkhead } = await burstBesideLongCalls(never);
    registry.configure('dep', { bulkhead: { limit: 200 } });
    expect(bulkhead).toMatchObject({ active: 105, queued: 0 });
  });

  it('that is slow may queue for as long as its own latency allows', async () => {
    const { call, registry, drive } = await adaptive({ deadline: 200 });
    const slow = await drive(10, 8, () =>
      registry.execute('dep', taking(4000), { operation: 'report', bulkhead: true }),
    );
    const fast = times(300, () => track(call(taking(10))));
    await advance(5000);
    expect([failed(slow), failed(fast)]).toEqual([0, 0]);
  });
});

describe('the queue', () => {
  it.each([
    [{ maxLimit: 1 }, [0, 1, 2, 5, 4, 3]],
    [{ maxLimit: 1, queue: 10 }, [0, 1, 2, 3, 4, 5]],
    [{ limit: 1 }, [0, 1, 2, 3, 4, 5]],
  ])('with %o, serves in the order %j', async (bulkhead, expected) => {
    const { call } = await adaptive({ bulkhead });
    const order: number[] = [];
    times(6, (id) => track(call(() => (order.push(id), sleep(40)))));
    await advance(240);
    expect(order).toEqual(expected);
  });

  it.each([
    [1000, 870],
    [undefined, 5000],
  ])('with the deadline %s, refuses a call of 100 ms after %d ms', async (timeoutMs, waitMs) => {
    const { call, offer } = await adaptive({ bulkhead: { maxLimit: 1 } });
    await offer(1, 1, taking(100));
    track(call(never));
    const result = track(withCallContext({ timeoutMs }, () => call(taking(100))));
    await advance(waitMs - 1);
    expect(result.state).toBe('pending');
    await advance(1);
    expect(result.error).toBeInstanceOf(BulkheadFullError);
  });

  it('takes a batch of 5,000, and holds 10,000 at most', { tags: 'slow' }, async () => {
    const { call, bulkhead, registry } = await adaptive({ deadline: 2000 });
    // Calls that start together share a timer, since the fake clock searches all its timers for each that fires.
    const ends: Record<number, Promise<void>> = {};
    const batch = times(5000, () => track(call(() => (ends[performance.now()] ??= sleep(100)))));
    await advance(2000);
    expect(batch.filter(({ state }) => state === 'resolved')).toHaveLength(5000);
    registry.configure('dep', { bulkhead: { maxLimit: 1 } });
    times(10_002, () => track(call(never)));
    expect(bulkhead.queued).toBe(10_000);
  });
});
