import { Injectable } from '@nestjs/common';
import {
  type BreakwaterOptions,
  Bulkhead,
  CircuitBreaker,
  Dependency,
  type ExecuteOptions,
  withCallContext,
} from 'nestjs-breakwater';
import { BreakwaterOtelModule } from 'nestjs-breakwater/otel';
import { describe, expect, it, vi } from 'vitest';
import { boot } from '../support/app.js';
import { connectionReset, httpError, refused } from '../support/errors.js';
import { advance, deferred, errorOf, fakeClock, never, settle, sleep, times } from '../support/time.js';
import { startPrometheus } from './prometheus.js';

@Injectable()
@Dependency('tenants')
class Tenants {
  @CircuitBreaker({ minCalls: 1, openMs: 600_000, partitionBy: (key: string) => key })
  @Bulkhead({ limit: 1, maxWaitMs: 600_000 })
  async call(_key: string, work: () => unknown) {
    return work();
  }
}

async function measured(options: BreakwaterOptions = {}, providers: any[] = []) {
  const { meterProvider, scrape } = await startPrometheus();
  const { app, registry } = await boot(
    { imports: [BreakwaterOtelModule.forRoot({ meterProvider })], providers },
    options,
  );
  return {
    app,
    registry,
    run: (work: () => unknown, policies?: ExecuteOptions) => registry.execute('dep', async () => work(), policies),
    scrape: () => (vi.useRealTimers(), scrape()),
  };
}

const failWith = (error: unknown) => () => Promise.reject(error);

describe('counters', () => {
  it('count calls by how they ended', async () => {
    const { run, scrape, registry } = await measured();
    fakeClock();
    await run(() => 1);
    await run(() => 2);
    await errorOf(run(failWith(httpError(404))));
    await errorOf(run(failWith(refused())));
    await run(failWith(refused()), { fallback: () => 'spare' });
    await settle(run(never, { deadline: 10 }));
    await settle(run(never, { deadline: { attemptMs: 10 }, bulkhead: { limit: 1, queue: 0 } }));
    await errorOf(run(() => 1, { bulkhead: true }));
    await errorOf(withCallContext({ signal: AbortSignal.abort() }, () => run(() => 1)));
    registry.get('dep').breaker.forceOpen();
    await errorOf(run(() => 1, { breaker: true }));

    const { by } = await scrape();
    const outcomes = {
      success: 2,
      rejected: 1,
      failure: 1,
      fallback: 1,
      deadline: 2,
      'bulkhead-full': 1,
      cancelled: 1,
      'circuit-open': 1,
    };
    expect(by('calls_total', 'outcome')).toEqual(outcomes);
    expect(by('call_duration_count', 'outcome')).toEqual(outcomes);
    expect(by('refusals_total', 'reason')).toEqual({ 'bulkhead-full': 1, 'circuit-open': 1 });
    expect(by('timeouts_total', 'limit')).toEqual({ call: 1, attempt: 1 });
    expect(by('fallbacks_total')).toEqual({ dep: 1 });
    expect(by('circuit_transitions_total', 'state')).toEqual({ open: 1 });
  });

  it('count retries made, and those withheld by reason', async () => {
    const { run, scrape } = await measured({ defaults: { budget: { capacity: 3, refillPerSecond: 0 } } });
    fakeClock();
    await settle(run(failWith(refused()), { retry: true }));
    await settle(run(failWith(connectionReset()), { retry: true }));
    await settle(run(failWith(refused()), { retry: true }));

    const { by } = await scrape();
    expect(by('retry_made_total')).toEqual({ dep: 3 });
    expect(by('retry_withheld_total', 'reason')).toEqual({ attempts: 1, 'not-idempotent': 1, budget: 1 });
    expect(by('attempt_duration_count', 'outcome')).toEqual({ refused: 5, unknown: 1 });
    expect(by('budget_remaining')).toEqual({ dep: 0 });
  });

  it('do not count a retry whose caller left during the backoff', async () => {
    const { run, scrape } = await measured();
    fakeClock();
    const caller = new AbortController();
    const retry = { jitter: 'none' } as const;
    const failed = errorOf(withCallContext({ signal: caller.signal }, () => run(failWith(refused()), { retry })));
    await advance(1);
    caller.abort();
    await failed;

    const { by } = await scrape();
    expect(by('calls_total', 'outcome')).toEqual({ cancelled: 1 });
    expect(by('retry_made_total')).toEqual({});
  });
});

describe('histograms', () => {
  it('are in seconds, with the backoff in the call and not in the attempt', async () => {
    const { run, scrape } = await measured();
    fakeClock();
    const work = vi.fn(() => sleep(30)).mockImplementationOnce(() => sleep(200).then(failWith(refused())));
    await settle(run(work, { retry: { delayMs: 1000, jitter: 'none' } }));

    const { by, text } = await scrape();
    expect(by('attempt_duration_sum', 'outcome')).toEqual({ refused: 0.2, success: 0.03 });
    expect(by('call_duration_sum')).toEqual({ dep: 1.23 });
    expect(by('call_duration_bucket', 'le')).toMatchObject({ '0.001': 0, '1': 0, '2.5': 1, '60': 1 });
    expect(text).toContain('# UNIT breakwater_attempt_duration s');
  });
});

describe('gauges', () => {
  it('list a dependency before its first call, without a budget that is off', async () => {
    const { scrape } = await measured({ dependencies: { a: {}, b: { budget: false, bulkhead: { limit: 3 } } } });
    const { by } = await scrape();
    expect(by('bulkhead_limit')).toEqual({ a: 25, b: 3 });
    expect(by('budget_remaining')).toEqual({ a: 20 });
    expect(by('partition_count')).toEqual({});
  });

  it('follow the circuit', async () => {
    const { run, scrape } = await measured();
    const state = async () => (await scrape()).by('circuit_state', 'state');
    await run(() => 1, { breaker: { minCalls: 2, openMs: 1 } });
    expect(await state()).toEqual({ closed: 1, open: 0, 'half-open': 0 });
    await errorOf(run(failWith(refused()), { breaker: true }));
    await expect.poll(state, { timeout: 20_000 }).toEqual({ closed: 0, open: 0, 'half-open': 1 });
    await run(() => 1, { breaker: true });
    expect(await state()).toEqual({ closed: 1, open: 0, 'half-open': 0 });
    expect((await scrape()).by('circuit_transitions_total', 'state')).toEqual({ open: 1, 'half-open': 1, closed: 1 });
  });

  it('follow a limit that moves, and count why', async () => {
    const { run, scrape } = await measured();
    const gate = deferred();
    const calls = times(40, (n) => run(() => (n === 24 ? 'ok' : gate.promise), { bulkhead: true }));
    await calls[24];
    const { by } = await scrape();
    expect([by('bulkhead_limit'), by('bulkhead_limit_changes_total', 'reason')]).toEqual([{ dep: 80 }, { demand: 1 }]);
    gate.resolve();
    await Promise.all(calls);
  });

  it('follow the slots and the queue', async () => {
    const { run, scrape } = await measured();
    const gate = deferred();
    const calls = times(5, () => run(() => gate.promise, { bulkhead: { limit: 2, maxWaitMs: 600_000 } }));
    const busy = await scrape();
    expect([busy.by('bulkhead_active'), busy.by('bulkhead_queued')]).toEqual([{ dep: 2 }, { dep: 3 }]);
    gate.resolve();
    await Promise.all(calls);
    const idle = await scrape();
    expect([idle.by('bulkhead_active'), idle.by('bulkhead_queued')]).toEqual([{ dep: 0 }, { dep: 0 }]);
  });
});

describe('labels', () => {
  it('hold no key and no error text, and are as few with 100,000 keys as with 100', { timeout: 120_000 }, async () => {
    const { app, scrape } = await measured({ defaults: { partitions: { max: 200_000 } } }, [Tenants]);
    const tenants = app.get(Tenants);
    const callKeys = async (from: number, to: number) => {
      for (let n = from; n < to; n++) {
        const work = n % 100 ? () => n : failWith(new Error(`secret-${n}`));
        await tenants.call(`secret-${n}`, work).catch(() => undefined);
      }
    };
    await callKeys(0, 100);
    const few = await scrape();
    await callKeys(100, 100_000);
    const gate = deferred();
    const waiting = [1, 1, 1, 2].map((n) => tenants.call(`secret-${n}`, () => gate.promise));

    const { by, samples, text } = await scrape();
    expect(samples).toHaveLength(few.samples.length);
    expect(text).not.toContain('secret');
    expect(by('partition_count', 'state')).toEqual({ closed: 99_000, open: 1000, 'half-open': 0 });
    expect([by('partition_active'), by('partition_queued')]).toEqual([{ tenants: 2 }, { tenants: 2 }]);
    expect(by('circuit_state', 'state')).toMatchObject({ closed: 1 });
    expect(by('circuit_transitions_total')).toEqual({});
    expect(Object.keys(by('calls_total', 'method'))).toEqual(['Tenants.call']);
    gate.resolve();
    await Promise.all(waiting);
  });
});
