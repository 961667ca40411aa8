import { readFileSync } from 'node:fs';
import { Injectable } from '@nestjs/common';
import * as breakwater from 'nestjs-breakwater';
import { currentCall, Deadline, definePolicy, Dependency, PolicyError, withCallContext } from 'nestjs-breakwater';
import { BreakwaterDashboardModule } from 'nestjs-breakwater/dashboard';
import { BreakwaterOtelModule } from 'nestjs-breakwater/otel';
import { catchError, lastValueFrom, map, of, timer } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { startPrometheus } from '../otel/prometheus.js';
import { boot, bootService, serve } from '../support/app.js';
import { refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { STYLES, subject } from '../support/subject.js';
import { advance, errorOf, fakeClock, never, settle, sleep, times, track } from '../support/time.js';
import { Stale } from './stale.policy.js';

const read = (path: string) => readFileSync(new URL(path, import.meta.url), 'utf8');

@Injectable()
@Dependency('prices', { partitionBy: (_item: string, tenant?: string) => tenant })
class Prices {
  work = vi.fn<() => unknown>(() => sleep(100).then(() => this.work.mock.calls.length));

  @Stale({ freshMs: 500 })
  @Deadline(200)
  async of(_item: string, _tenant?: string) {
    return this.work();
  }
}

async function prices(options = {}) {
  const booted = await bootService(Prices, options);
  fakeClock();
  return { ...booted, price: async (...args: [string, string?]) => (await settle(booted.service.of(...args))).value };
}

describe('a cache that imports only the package', () => {
  it('joins concurrent callers, each with its own deadline and signal', async () => {
    const { service } = await prices();
    const controller = new AbortController();
    const leaver = track(withCallContext({ signal: controller.signal }, () => service.of('tea')));
    const hasty = track(withCallContext({ timeoutMs: 20 }, () => service.of('tea')));
    const others = times(100, () => track(service.of('tea')));
    await advance(10);
    controller.abort('left');
    await advance(10);
    expect([leaver.error, hasty.error.code]).toEqual(['left', 'DEADLINE_EXCEEDED']);
    await advance(80);
    expect([others.map(({ value }) => value), service.work.mock.calls.length]).toEqual([times(100, () => 1), 1]);
  });

  it('stops the work once every caller has left', async () => {
    const { service } = await prices();
    let signal!: AbortSignal;
    service.work.mockImplementation(() => ((signal = currentCall()!.signal), never()));
    for (const timeoutMs of [10, 30]) track(withCallContext({ timeoutMs }, () => service.of('tea')));
    await advance(20);
    expect(signal.aborted).toBe(false);
    await advance(10);
    expect(signal.aborted).toBe(true);
  });

  it('serves a stale value at once, and refreshes it in the background', async () => {
    const { service, price, events } = await prices();
    expect([await price('tea'), await price('tea')]).toEqual([1, 1]);
    await advance(501);
    expect(await Promise.all(times(3, () => service.of('tea')))).toEqual([1, 1, 1]);
    await advance(100);
    expect([await service.of('tea'), service.work.mock.calls.length]).toEqual([2, 2]);
    expect(events).toEqual(times(3, () => ({ type: 'Stale.served', dependency: 'prices', method: 'Prices.of' })));
  });

  it('gives a refresh a deadline of its own, and not its caller’s', async () => {
    const { service, price, events } = await prices();
    await price('tea');
    await advance(501);
    service.work.mockImplementation(never);
    expect(await withCallContext({ timeoutMs: 5 }, () => service.of('tea'))).toBe(1);
    await advance(199);
    expect(events.map(({ type }) => type)).toEqual(['Stale.served']);
    await advance(1);
    expect(events.map(({ type }) => type)).toEqual(['Stale.served', 'deadline', 'Stale.refresh-failed']);
  });

  it('works on an Observable method with no return type', async () => {
    let count = 0;
    @Injectable()
    class Rates {
      @Stale({ freshMs: 500 })
      @Deadline(200)
      of(_currency: string) {
        return timer(100).pipe(map(() => ++count));
      }
    }
    const { service } = await bootService(Rates);
    fakeClock();
    const rate = () => lastValueFrom(service.of('eur'));
    const joined = times(3, () => track(rate()));
    await advance(700);
    expect([joined.map(({ value }) => value), await rate()]).toEqual([[1, 1, 1], 1]);
    await advance(100);
    expect([await rate(), count]).toEqual([2, 2]);
  });

  it('keeps a state for each partition, and shows in the snapshot from the boot', async () => {
    const { price, registry } = await prices();
    expect(registry.snapshot().prices!.custom).toEqual({ Stale: { entries: 0 } });
    expect([await price('tea'), await price('tea', 'a'), await price('tea', 'a')]).toEqual([1, 2, 2]);
    expect(registry.snapshot().prices!.custom).toEqual({ Stale: { entries: 1 } });
  });

  it('is configured and switched by dependency', async () => {
    const { price, registry } = await prices({ dependencies: { prices: { custom: { Stale: { freshMs: '5000' } } } } });
    await price('tea');
    await advance(4000);
    expect(await price('tea')).toBe(1);
    registry.configure('prices', { custom: { Stale: 'false' } });
    expect([await price('tea'), registry.snapshot().prices!.off]).toEqual([2, ['Stale']]);
    registry.configure('prices', { custom: { Stale: true } });
    expect(await price('tea')).toBe(1);
  });

  it('has its options checked, wherever they are given', async () => {
    const { registry } = await prices();
    const bad = { custom: { Stale: { freshMs: 'soon' } } };
    expect(() => registry.configure('prices', bad)).toThrow(/Prices\.of @Stale: "freshMs": .*expected number/);
    expect(() => registry.configure('prices', { custom: { retry: false } })).toThrow('A built-in one goes beside it');
    vi.useRealTimers();
    await expect(bootService(Prices, { defaults: { custom: { Stale: { max: 'many' } } } })).rejects.toThrow(
      /Prices\.of @Stale: "max"/,
    );
    const typo = registry.execute('other', async () => 1, { custom: [Stale({ fresh: 1 } as object)] });
    await expect(typo).rejects.toThrow(/execute\("other"\) @Stale: Unrecognized key: "fresh"/);
  });

  it('must agree with its siblings on the options of the state that they share', async () => {
    const { registry } = await prices();
    const run = (options: object) => registry.execute('prices', async () => 1, { custom: [Stale(options)] });
    expect(await run({ max: 5, freshMs: 1 })).toBe(1);
    await expect(run({ max: 6 })).rejects.toThrow(/sets the Stale's "max" to 6, but/);
  });

  it('names configuration that no method takes up', async () => {
    await bootService(Prices, { dependencies: { prices: { custom: { Stael: { max: 1 }, Stale: { max: 1 } } } } });
    expect(ourLogs()).toEqual([expect.stringContaining('has "Stael", but no method with @Stael')]);
  });

  it('shows in the metrics and on the dashboard', async () => {
    const { meterProvider, scrape } = await startPrometheus();
    const imports = [
      BreakwaterOtelModule.forRoot({ meterProvider }),
      BreakwaterDashboardModule.forRoot({ public: true }),
    ];
    const options = {
      defaults: { custom: { Stale: {} } },
      dependencies: { prices: { custom: { Stale: { freshMs: -1 } } } },
    };
    const { app, url } = await serve({ imports, providers: [Prices] }, options);
    const service = app.get(Prices);
    service.work.mockReturnValue(7);
    for (let n = 0; n < 3; n++) await service.of('tea');
    const { by } = await scrape();
    expect([by('stale_served_total', 'method'), by('stale_entries', 'dependency')]).toEqual([
      { 'Prices.of': 2 },
      { prices: 1 },
    ]);
    const { rows, events } = (await (await fetch(`${url}/breakwater?part=data`)).json()) as any;
    expect(rows).toMatchObject([{ name: 'prices', notes: ['Values kept: 1.'] }]);
    expect(events).toMatchObject([{ text: 'Served a stale value', count: 2 }]);
  });
});

class QuotaError extends PolicyError<'QUOTA_USED'> {
  constructor(dependency: string) {
    super('QUOTA_USED', 503, 'The quota is used up', dependency);
  }
}

const Quota = definePolicy<{ calls: number }, { left: number }>({
  name: 'Quota',
  order: 450,
  observes: true,
  options: { resolve: (given) => ({ calls: 2, ...given }) },
  state: {
    create: ({ calls }) => ({ left: calls }),
    configure: (quota, { calls }) => void (quota.left = calls),
    handle: (quota) => quota,
    totals: (quotas) => ({ left: quotas.reduce((sum, { left }) => sum + left, 0) }),
  },
  stage: ({ calls }) => ({
    run(call) {
      if (call.state.left-- > 0) return void call.proceed();
      call.fail(
        call.refusal(
          'quota',
          call.explain(() => new QuotaError(call.dependency), `${calls} calls`),
        ),
      );
    },
    wouldRefuse: ({ state }) => (state.left > 0 ? undefined : 'rate-limited'),
  }),
});

describe('a policy that is a stage', () => {
  it('refuses with an error, an event and an outcome of its own, and spares a retry its wait', async () => {
    const { call, registry, events } = await subject('promise', { custom: [Quota()], retry: { attempts: 5 } });
    const outcomes: string[] = [];
    registry.traffic.subscribe((event) => event.type === 'call' && outcomes.push(event.outcome));
    const work = vi.fn(() => Promise.reject(refused()));
    expect((await settle(call(work))).error.code).toBe('ECONNREFUSED');
    expect(await errorOf(call(work))).toMatchObject({ code: 'QUOTA_USED', method: 'Client.promise', limit: '2 calls' });
    expect([work.mock.calls.length, outcomes]).toEqual([2, ['failure', 'quota-used']]);
    expect(events.map(({ type, reason }: any) => reason ?? type)).toEqual(['retry', 'rate-limited', 'quota']);
  });

  it('has a handle, totals and a state that follows the configuration', async () => {
    const partitionBy = () => 'key';
    const { call, registry, dep } = await subject('promise', { custom: [Quota({ partitionBy })] });
    registry.configure('dep', { custom: { Quota: { calls: 9 } } });
    track(call(never));
    expect([dep.custom, dep.partition('key')!.custom]).toEqual([{ Quota: { left: 9 } }, { Quota: { left: 8 } }]);
    expect(dep.snapshot().partitions).toMatchObject({ keys: 1, custom: { Quota: { left: 8 } } });
  });

  it('is observed with no code of its own for that', async () => {
    const { call, events, dep } = await subject('promise', { custom: [Quota()] }, { defaults: { mode: 'observe' } });
    expect(await Promise.all(times(3, () => call(() => 'ran')))).toEqual(['ran', 'ran', 'ran']);
    expect(events).toMatchObject([{ type: 'refused', reason: 'quota', observed: true }]);
    expect(dep.snapshot().recent).toEqual({ quota: 1 });
  });
});

describe('an operator that observes', () => {
  it('runs no substitute and no second attempt, and keeps its hands off the result', async () => {
    const spare = vi.fn();
    const Cover = definePolicy({
      name: 'Cover',
      order: 120,
      observes: true,
      operator:
        () =>
        (next, { emit, substitute }) =>
          next.pipe(
            catchError(() => next),
            catchError((failure) => (emit({ type: 'covered' }), substitute('spare', spare, failure))),
          ),
    });
    const { call, events } = await subject('promise', { custom: [Cover()] }, { defaults: { mode: 'observe' } });
    const work = vi.fn(() => Promise.reject(refused()));
    expect((await settle(call(work))).error.code).toBe('ECONNREFUSED');
    expect([work.mock.calls.length, spare.mock.calls.length]).toEqual([1, 0]);
    expect(events).toMatchObject([{ type: 'Cover.covered', observed: true }]);
  });
});

describe('targets', () => {
  const Regions = definePolicy({
    name: 'Regions',
    order: 250,
    operator:
      () =>
      (_next, { fork }) =>
        fork({ target: 'eu' }).pipe(catchError(() => fork({ target: 'us' }))),
  });

  it.each(STYLES)('each have their own state, under one deadline, as %s', async (style) => {
    const policies = { custom: [Regions()], deadline: 1000, breaker: { minCalls: 2, openMs: 60_000 } };
    const { call, dep, eventsOf } = await subject(style, policies);
    const seen: unknown[] = [];
    const work = async () => {
      const { target, remainingMs } = currentCall()!;
      seen.push([target, remainingMs]);
      await sleep(100);
      return target === 'eu' ? Promise.reject(refused()) : target;
    };
    for (let n = 0; n < 3; n++) expect((await settle(call(work))).value).toBe('us');
    expect(seen.slice(2)).toEqual([
      ['eu', 1000],
      ['us', 900],
      ['us', 1000],
    ]);
    expect(['eu', 'us'].map((key) => dep.partition(key)!.breaker.state)).toEqual(['open', 'closed']);
    expect(eventsOf('refused')).toMatchObject([{ partition: 'eu' }]);
  });

  it('do not get a write that another may have done, even with a key', async () => {
    const { call } = await subject('promise', { custom: [Regions()], retry: { idempotencyKey: true, attempts: 1 } });
    const work = vi.fn(() => currentCall()!.sendWithKey(() => Promise.reject(new Error('lost'))));
    expect((await settle(call(work))).error.message).toBe('lost');
    expect(work).toHaveBeenCalledOnce();
  });
});

describe('inherited values', () => {
  it('reach policies and bodies from the context, and from a policy further out', async () => {
    const { registry } = await boot({});
    const seen: unknown[] = [];
    const Tag = definePolicy<{ tag: string }>({
      name: 'Tag',
      order: 10,
      stage: ({ tag }) => ({
        needs: 'priority',
        run(call) {
          seen.push(call.values);
          call.passOn({ tag });
          call.proceed();
        },
      }),
    });
    const inner = () => registry.execute('inner', async ({ values }) => values, { custom: [Tag({ tag: 'b' })] });
    const outer = () => registry.execute('outer', async () => inner(), { custom: [Tag({ tag: 'a' })] });
    expect(await outer()).toEqual({});
    const given = await withCallContext({ values: { priority: 1, user: 'x' } }, () =>
      withCallContext({ values: { priority: 2 } }, outer),
    );
    expect(given).toEqual({ priority: 2, user: 'x', tag: 'b' });
    expect(seen).toEqual([
      { priority: 2, user: 'x' },
      { priority: 2, user: 'x', tag: 'a' },
    ]);
  });
});

it('the package exports all that the built-in policies may import from the core', () => {
  expect(read('../../lib/index.ts')).toContain("export * from './core/contract.js';");
  expect(breakwater).toMatchObject({ definePolicy: expect.any(Function), PolicyFailure: expect.any(Function) });
});

it('a policy’s broken telemetry breaks no call and no snapshot', async () => {
  const broken = () => JSON.parse('{');
  const Broken = definePolicy({
    name: 'Broken',
    order: 1,
    state: { create: () => ({}), snapshot: broken, configure: broken },
    telemetry: { incidents: [{ event: 'hit', kind: broken, say: broken }] },
    operator:
      () =>
      (_next, { emit }) => (emit({ type: 'hit' }), of('fine')),
  });
  const { call, registry } = await subject('promise', { custom: [Broken()] });
  expect(await call(never)).toBe('fine');
  registry.configure('dep', { retry: false });
  expect(registry.snapshot().dep).toMatchObject({ off: ['retry'] });
  expect(ourLogs()).toContainEqual(expect.stringContaining('The state of Broken failed'));
});
