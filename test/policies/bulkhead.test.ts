import { AsyncLocalStorage } from 'node:async_hooks';
import { BulkheadFullError, DeadlineExceededError, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { refused } from '../support/errors.js';
import { STYLES, subject } from '../support/subject.js';
import { advance, callTimers, deferred, never, settle, sleep, times, track } from '../support/time.js';

function gauge() {
  let running = 0;
  const meter = {
    peak: 0,
    work: (ms: number) => async () => {
      meter.peak = Math.max(meter.peak, ++running);
      await sleep(ms);
      running--;
    },
  };
  return meter;
}

describe.each(STYLES)('bulkhead (%s)', (style) => {
  it('runs its limit, queues 100 for a second and refuses the rest', async () => {
    const { call, dep, eventsOf } = await subject(style, { bulkhead: { limit: 25 } });
    const results = times(126, () => track(call(never)));
    await advance();
    expect(dep.snapshot().bulkhead).toEqual({ active: 25, queued: 100, limit: 25 });
    expect(results[125]!.error).toBeInstanceOf(BulkheadFullError);
    expect(results[125]!.error).toMatchObject({ code: 'BULKHEAD_FULL', dependency: 'dep' });
    expect(eventsOf('refused')).toMatchObject([{ reason: 'bulkhead-full' }]);

    await advance(999);
    expect(dep.bulkhead.queued).toBe(100);
    await advance(1);
    expect(results.filter(({ error }) => error instanceof BulkheadFullError)).toHaveLength(101);
    expect(dep.bulkhead.queued).toBe(0);
  });

  it('does not queue with maxWaitMs 0', async () => {
    const { call, dep } = await subject(style, { bulkhead: { limit: 1, maxWaitMs: 0 } });
    times(2, () => track(call(never)));
    expect(dep.bulkhead.queued).toBe(0);
  });

  it('serves 100 callers in order at limit 2, each in its own async context', async () => {
    const { call } = await subject(style, { bulkhead: { limit: 2 } });
    const storage = new AsyncLocalStorage<number>();
    const meter = gauge();
    const seen: unknown[] = [];
    times(100, (id) => storage.run(id, () => call(() => (seen.push(storage.getStore()), meter.work(1)()))));
    await advance(100);
    expect(seen).toEqual(times(100, (id) => id));
    expect(meter.peak).toBe(2);
    expect(vi.getTimerCount()).toBe(0);
  });

  it('has every slot free after 1,000 calls end by value, error, timeout and cancellation', async () => {
    const { registry, call, dep } = await subject(style, {
      bulkhead: { queue: 1000, maxWaitMs: 9000 },
      deadline: { attemptMs: 5 },
    });
    const results = times(1000, (i) => {
      const controller = new AbortController();
      if (i % 4 === 3) setTimeout(() => controller.abort(), i % 200);
      const work = [() => 'ok', () => Promise.reject(refused()), () => sleep(10), () => sleep(4)][i % 4]!;
      return track(withCallContext({ signal: controller.signal }, () => call(work)));
    });
    await advance(1000);
    expect(results.filter(({ state }) => state === 'pending')).toEqual([]);
    expect(new Set(results.map(({ error }) => error?.name))).toEqual(
      new Set([undefined, 'Error', 'DeadlineExceededError', 'AbortError']),
    );
    expect(dep.snapshot().bulkhead).toMatchObject({ active: 0, queued: 0 });
    expect(callTimers(registry)).toBe(0);
  });

  it('never runs a queued call whose deadline passed', async () => {
    const { call, dep } = await subject(style, { bulkhead: { limit: 1 } });
    track(call(() => sleep(500)));
    const work = vi.fn();
    const result = track(withCallContext({ timeoutMs: 100 }, () => call(work)));
    await advance(100);
    expect(result.error).toBeInstanceOf(DeadlineExceededError);
    expect(dep.bulkhead.queued).toBe(0);
    await advance(1000);
    expect(work).not.toHaveBeenCalled();
  });

  it('frees a slot that was granted to a caller who leaves before using it', async () => {
    const { call, dep, registry } = await subject(style, { bulkhead: true }, { defaults: { bulkhead: { limit: 1 } } });
    track(call(never));
    const controller = new AbortController();
    const work = vi.fn();
    track(withCallContext({ signal: controller.signal }, () => call(work)));
    registry.configure('dep', { bulkhead: { limit: 2 } });
    expect(dep.bulkhead.active).toBe(2);
    controller.abort();
    await advance();
    expect(dep.bulkhead.active).toBe(1);
    expect(work).not.toHaveBeenCalled();
  });

  it('does not count time in the queue against attemptMs', async () => {
    const { call } = await subject(style, { bulkhead: { limit: 1 }, deadline: { attemptMs: 100 } });
    const results = times(3, () => track(call(() => sleep(90))));
    await advance(270);
    expect(results.map(({ state }) => state)).toEqual(times(3, () => 'resolved'));
  });

  describe('nested calls to the same dependency', () => {
    it('do not deadlock at limit 1 with no queue', async () => {
      const { call, dep } = await subject(style, { bulkhead: { limit: 1, queue: 0 } });
      expect((await settle(call(() => call(() => call(() => dep.bulkhead.active))))).value).toBe(1);
      expect(dep.bulkhead.active).toBe(0);
    });

    it.each([1, 3])('fan out within limit %d', async (limit) => {
      const { call, dep } = await subject(style, { bulkhead: { limit } });
      const meter = gauge();
      const results = times(4, () => track(call(() => Promise.all(times(5, () => call(meter.work(10)))))));
      await advance(200);
      expect(results.map(({ state }) => state)).toEqual(times(4, () => 'resolved'));
      expect(meter.peak).toBe(limit);
      expect(dep.snapshot().bulkhead).toMatchObject({ active: 0, queued: 0 });
    });

    it('keep the slot when they outlive the outer call', async () => {
      const { call, dep } = await subject(style, { bulkhead: { limit: 1 } });
      const meter = gauge();
      await call(() => void times(2, () => call(meter.work(10))));
      track(call(meter.work(10)));
      await advance(30);
      expect(meter.peak).toBe(1);
      expect(dep.bulkhead.active).toBe(0);
    });
  });
});

// An Observable's work ends when it is unsubscribed. A Promise's cannot be made to.
describe.each(['promise', 'unannotated promise', 'execute'] as const)('work that ignores its signal (%s)', (style) => {
  it('keeps its slot past its deadline', async () => {
    const { registry, call, dep } = await subject(style, { bulkhead: { limit: 2 }, deadline: { attemptMs: 10 } });
    const meter = gauge();
    const results = times(10, () => track(call(meter.work(100))));
    await advance(10);
    expect(results[0]!.error).toBeInstanceOf(DeadlineExceededError);
    expect(dep.bulkhead.active).toBe(2);
    await advance(490);
    expect(meter.peak).toBe(2);
    expect(dep.bulkhead.active).toBe(0);
    expect(callTimers(registry)).toBe(0);
  });

  it('loses its slot after reclaimAfterMs, once', async () => {
    const { call, dep } = await subject(style, { bulkhead: true, deadline: 10 });
    const stuck = deferred();
    track(call(() => stuck.promise));
    await advance(60_009);
    expect(dep.bulkhead.active).toBe(1);
    await advance(1);
    expect(dep.bulkhead.active).toBe(0);
    stuck.resolve();
    await advance();
    expect(dep.bulkhead.active).toBe(0);
  });
});
