import { Injectable } from '@nestjs/common';
import { Bulkhead, CircuitBreaker, Deadline, Dependency, Retry } from 'nestjs-breakwater';
import { filter, map } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { boot, bootService } from '../support/app.js';
import { httpError, refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { subject } from '../support/subject.js';
import { advance, fakeClock, never, settle, sleep, times, track } from '../support/time.js';

const fail = () => Promise.reject(refused());

describe('DependencyRegistry', () => {
  it('lists the known names for an unknown one', async () => {
    const { registry } = await boot({}, { dependencies: { payments: {}, search: undefined } });
    expect(() => registry.get('paymnts')).toThrow('Unknown dependency "paymnts": use one of "payments", "search".');
  });

  it('treats any name as text', async () => {
    const { registry } = await boot({});
    for (const name of ['__proto__', 'constructor']) await registry.execute(name, async () => 1);
    expect(Object.keys(registry.snapshot())).toEqual(['__proto__', 'constructor']);
  });

  it('limits the number of names', async () => {
    const { registry } = await boot({}, { dependencies: Object.fromEntries(times(10_000, (i) => [`d${i}`, {}])) });
    await expect(registry.execute('one more', async () => 1)).rejects.toThrow(/use one name with partitionBy/);
  });

  it('applies just the policies that execute names', async () => {
    const { registry } = await boot({}, { dependencies: { dep: {} } });
    const fail = () => Promise.reject(new Error('Down'));
    await registry.execute('dep', fail, { breaker: { minCalls: 1, openMs: 60_000 } }).catch(() => undefined);
    expect(registry.get('dep').breaker.state).toBe('open');
    expect(await registry.execute('dep', async () => 'ran', { breaker: false, retry: true })).toBe('ran');
  });

  it('rejects an execute with a bad or conflicting option, and accepts an inline predicate again', async () => {
    const { registry } = await boot({});
    const run = (options: any) => registry.execute('dep', async () => 'ran', options);
    await expect(run({ retyr: true })).rejects.toThrow(/registry\.execute\("dep"\): unknown option "retyr"/);
    for (let i = 0; i < 2; i++) await run({ bulkhead: { limit: 1 }, breaker: { isFailure: () => true } });
    await expect(run({ bulkhead: { limit: 2 } })).rejects.toThrow(/"limit" to 2/);
  });

  it('survives listeners that throw or reject, before and after a pipe', async () => {
    const { call, registry, dep, eventsOf } = await subject('promise', { retry: true, bulkhead: true });
    const explode = () => JSON.parse('{');
    registry.events.subscribe(explode);
    registry.events.subscribe({ next: async () => explode() });
    registry.events.pipe(filter(() => true)).subscribe(explode);
    registry.events.pipe(map(explode)).subscribe();
    expect((await settle(call(fail))).error.code).toBe('ECONNREFUSED');
    await vi.runAllTimersAsync();
    expect([eventsOf('retry').length, dep.bulkhead.active]).toEqual([2, 0]);
    expect(ourLogs()).toEqual(times(4, () => 'An event listener failed and is being ignored.'));
  });

  it('reports every call and attempt on its traffic stream, and completes it at shutdown', async () => {
    const { call, registry, dep, app } = await subject('promise', {
      breaker: true,
      deadline: 100,
      bulkhead: { limit: 1, queue: 0 },
    });
    const seen: unknown[] = [];
    registry.traffic.subscribe({
      next: ({ type, outcome, durationMs }) => seen.push(`${type} ${outcome} ${durationMs}`),
      complete: () => seen.push('complete'),
    });
    await settle(call(() => sleep(7)));
    await settle(call(fail));
    await settle(call(() => Promise.reject(httpError(404))));
    await settle(call(never));
    await settle(call(never));
    dep.breaker.forceOpen();
    await settle(call(never));
    await app.close();
    expect(seen).toEqual([
      ...['attempt success 7', 'call success 7', 'attempt refused 0', 'call failure 0'],
      ...['attempt answered 0', 'call rejected 0', 'attempt unknown 100', 'call deadline 100'],
      ...['call bulkhead-full 0', 'call circuit-open 0', 'complete'],
    ]);
  });
});

describe('registry.configure', () => {
  async function setUp() {
    @Injectable()
    @Dependency('dep')
    class Client {
      @Deadline({ ms: 1000, minMs: 100 })
      @Retry({ attempts: 2 })
      @CircuitBreaker()
      @Bulkhead({ limit: 2 })
      async run(work: () => unknown) {
        return work();
      }
    }
    const booted = await bootService(Client);
    fakeClock();
    return { ...booted, dep: booted.registry.get('dep') };
  }

  it('admits waiting calls when the limit rises, and loses none when it falls', async () => {
    const { service, registry, dep } = await setUp();
    const results = times(8, () => track(service.run(() => sleep(100))));
    registry.configure('dep', { bulkhead: { limit: '5' } });
    await advance();
    expect(dep.snapshot().bulkhead).toEqual({ active: 5, queued: 3, limit: 5 });
    registry.configure('dep', { bulkhead: { limit: 1, queue: 0 } });
    await advance(100);
    expect(dep.snapshot().bulkhead).toEqual({ active: 1, queued: 2, limit: 1 });
    await advance(300);
    expect(results.map(({ state }) => state)).toEqual(times(8, () => 'resolved'));
  });

  it('changes retries and deadlines for new calls only, and keeps earlier changes', async () => {
    const { service, registry } = await setUp();
    const inFlight = track(service.run(() => sleep(500)));
    registry.configure('dep', { retry: { attempts: 4 }, bulkhead: { limit: 3 } });
    registry.configure('dep', { deadline: 200 });
    const work = vi.fn(fail);
    track(service.run(work));
    const late = track(service.run(() => sleep(500)));
    await advance(600);
    expect([inFlight.state, late.error.code, work.mock.calls.length]).toEqual(['resolved', 'DEADLINE_EXCEEDED', 4]);
  });

  it('keeps the breaker’s counts and state under a new threshold', async () => {
    const { service, registry, dep } = await setUp();
    for (let i = 0; i < 10; i++) await service.run(() => 'ok');
    registry.configure('dep', { breaker: { failureRate: 0.1 } });
    await settle(service.run(fail));
    expect(dep.breaker.state).toBe('open');
    registry.configure('dep', { breaker: { minCalls: 50 } });
    expect(dep.snapshot().breaker).toMatchObject({ state: 'open', calls: 0, failures: 0 });
  });

  it.each([
    [{ breaker: { failureRate: 2 } }, /registry\.configure\("dep"\): "breaker\.failureRate" is 2/],
    [{ breaker: { slo: 0.5 } }, /Lower "burnRate"/],
    [{ deadline: 50 }, /for Client\.run: "minMs"/],
    [{ retry: { idempotent: true } }, /set it on that method/],
  ])('rejects %j and changes nothing', async (options, message) => {
    const { registry, dep } = await setUp();
    expect(() => registry.configure('dep', { bulkhead: { limit: 9 }, ...options } as never)).toThrow(message);
    registry.configure('dep', {});
    expect(dep.bulkhead.limit).toBe(2);
  });
});
