import { Controller, Get, Injectable } from '@nestjs/common';
import {
  breakwaterFetch,
  Bulkhead,
  CircuitBreaker,
  CircuitHealthIndicator,
  currentCall,
  Deadline,
  definePolicy,
  Dependency,
  Fallback,
  type ExecuteOptions,
  Retry,
  withCallContext,
} from 'nestjs-breakwater';
import { BreakwaterOtelModule } from 'nestjs-breakwater/otel';
import { firstValueFrom, from, Observable, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { Board, joinFleet } from '../fleet/simulation.js';
import { startPrometheus } from '../otel/prometheus.js';
import { boot, bootService, serve } from '../support/app.js';
import { connectionReset, httpError, refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { collectGarbage } from '../support/memory.js';
import { answer, type Reply, reset, startServer } from '../support/server.js';
import { liveSubject, type Style, STYLES, subject } from '../support/subject.js';
import { advance, errorOf, fakeClock, sleep, times, track } from '../support/time.js';

const OBSERVE = { defaults: { mode: 'observe' } };
const fail = (error: unknown) => () => Promise.reject(error);
const slowly =
  (ms: number): Reply =>
  (response) =>
    setTimeout(() => response.end('late'), ms);

/** It stops when it is told to, as a request does. */
const takes = (ms: number) => () =>
  new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms, 'done');
    currentCall()!.signal.addEventListener('abort', () => reject(clearTimeout(timer)));
  });

describe.each(STYLES)('observe mode, as %s', (style) => {
  async function burst(mode: string, policies: ExecuteOptions, calls: number, work: () => unknown, everyMs = 0) {
    vi.useRealTimers().restoreAllMocks();
    const { call, events, dep } = await subject(style as Style, policies, { defaults: { mode } });
    // An unannotated method learns its kind from its first call.
    await call(() => 1);
    await advance(5000);
    const results = [];
    for (let n = 0; n < calls; n++) {
      results.push(track(call(work)));
      if (everyMs) await advance(everyMs);
    }
    await advance(60_000);
    const counts: Record<string, number> = {};
    for (const { type, reason = '', limit = '' } of events as any[])
      counts[`${type} ${reason}${limit}`] = (counts[`${type} ${reason}${limit}`] ?? 0) + 1;
    return { results, counts, events, dep };
  }

  it.each<[string, ExecuteOptions, number, () => unknown, number?]>([
    ['a full bulkhead', { bulkhead: { limit: 5, queue: 100 } }, 200, takes(110)],
    ['a rate limit', { rateLimit: { limit: 10, maxWaitMs: 2500 } }, 50, takes(10)],
    ['a deadline', { deadline: 100 }, 5, takes(150)],
    ['a deadline that a queue uses up', { deadline: 250, bulkhead: { limit: 1 } }, 5, takes(100)],
    ['a circuit that timeouts open', { deadline: 100, breaker: { minCalls: 5, openMs: 1e6 } }, 20, takes(150), 200],
  ])('says of %s what enforcing does, and lets every call finish', async (_, policies, calls, work, everyMs) => {
    const enforced = await burst('enforce', policies, calls, work, everyMs);
    const observed = await burst('observe', policies, calls, work, everyMs);
    expect(enforced.results.some(({ state }) => state === 'rejected')).toBe(true);
    expect(observed.results).toEqual(times(calls, () => ({ state: 'resolved', value: 'done' })));
    expect(observed.counts).toEqual(enforced.counts);
    expect(observed.events.every((event) => event.observed)).toBe(true);
    expect(enforced.events.some((event) => 'observed' in event)).toBe(false);
    expect(observed.dep.bulkhead).toMatchObject({ active: 0, queued: 0 });
  });

  it('reports a retry, and makes none', async () => {
    const beforeRetry = vi.fn();
    const { call, eventsOf, dep } = await subject(style, { retry: { beforeRetry } }, OBSERVE);
    const error = refused();
    const work = vi.fn(fail(error));
    expect(await errorOf(call(work))).toBe(error);
    await advance(10);
    expect(eventsOf('retry')).toEqual([expect.objectContaining({ attempt: 2, error, observed: true })]);
    expect(dep.budget.tokens).toBeCloseTo(19, 1);
    await advance(5000);
    expect(work).toHaveBeenCalledOnce();
    expect(beforeRetry).not.toHaveBeenCalled();
    expect(ourLogs()).toEqual([expect.stringContaining('would have been retried')]);
  });

  it('reports a fallback and a hedge, and runs neither', async () => {
    const fallback = vi.fn();
    const { call, eventsOf } = await subject(style, { fallback, hedge: { idempotent: true, delayMs: 10 } }, OBSERVE);
    const work = vi.fn(() => sleep(50).then(fail(refused())));
    const result = track(call(work));
    await advance(100);
    expect(result.error.code).toBe('ECONNREFUSED');
    expect([eventsOf('hedge').length, eventsOf('fallback').length]).toEqual([1, 1]);
    expect(work).toHaveBeenCalledOnce();
    expect(fallback).not.toHaveBeenCalled();
  });

  it('counts each call once in the traffic, as it really went', async () => {
    const { call, registry } = await subject(style, { deadline: 10 }, OBSERVE);
    const traffic: unknown[] = [];
    registry.traffic.subscribe(({ type, outcome, observed }) => traffic.push([type, outcome, observed]));
    track(call(takes(50)));
    await advance(100);
    expect(traffic).toEqual([
      ['attempt', 'success', undefined],
      ['call', 'success', undefined],
    ]);
  });
});

describe('observe mode with real requests', () => {
  it('sends no deadline, aborts nothing, and knows that a timed-out GET could be retried and a POST could not', async () => {
    const { url, hits } = await startServer(slowly(150));
    const { call, eventsOf } = await liveSubject('promise', { retry: true, deadline: { attemptMs: 40 } }, OBSERVE);
    for (const method of ['GET', 'POST'])
      expect(await (await call(() => breakwaterFetch(url, { method }))).text()).toBe('late');
    expect(hits.map(({ headers }) => Object.keys(headers).filter((name) => name.startsWith('x-')))).toEqual([[], []]);
    expect(eventsOf('deadline')).toHaveLength(2);
    expect(eventsOf('retry')).toHaveLength(1);
    expect(eventsOf('retry-withheld')).toEqual([expect.objectContaining({ reason: 'unkeyed-write', observed: true })]);
  });

  it('leaves the body of a failing response to the caller', async () => {
    const { url, hits } = await startServer(answer(503, {}, 'try later'));
    const { call, eventsOf } = await liveSubject(
      'promise',
      { retry: true, deadline: 1000, fallback: () => 1 },
      OBSERVE,
    );
    const response = await call(() => fetch(url));
    await sleep(100);
    expect(Object.getPrototypeOf(response)).toBe(Response.prototype);
    expect(await response.text()).toBe('try later');
    expect([hits.length, eventsOf('retry').length]).toEqual([1, 1]);
  });

  it('tells the calling service nothing', async () => {
    const { url: bank } = await startServer(reset);
    @Controller()
    class Orders {
      @Get()
      @Retry('bank')
      async pay() {
        return fetch(bank, { method: 'POST' });
      }
    }
    const { url, registry } = await serve({ controllers: [Orders] }, OBSERVE);
    expect((await fetch(url)).headers.get('x-should-retry')).toBeNull();
    registry.configure('bank', { mode: 'enforce' });
    expect((await fetch(url)).headers.get('x-should-retry')).toBe('false');
  });
});

describe('observe mode', () => {
  @Injectable()
  @Dependency('dep')
  class Client {
    @Bulkhead({ limit: 1, queue: 0 })
    async outer() {
      return this.inner();
    }

    @Bulkhead()
    async inner() {
      return sleep(10);
    }

    @Deadline({ idleMs: 100 })
    @CircuitBreaker()
    async *stream(...gaps: number[]) {
      for (const gap of gaps) yield await sleep(gap).then(() => gap);
    }
  }

  it('lets a nested call borrow its outer call’s slot', async () => {
    const { service, events } = await bootService(Client, OBSERVE);
    await service.outer();
    expect(events).toEqual([]);
  });

  it('reports a stream that stalls, and not one whose reader is slow', async () => {
    const { service, events } = await bootService(Client, OBSERVE);
    fakeClock();
    const read = async (stream: AsyncGenerator<number>, pauseMs: number) => {
      const values = [];
      for await (const value of stream) values.push(await sleep(pauseMs).then(() => value));
      return values;
    };
    const steady = track(read(service.stream(90, 90, 90), 500));
    await advance(5000);
    expect([steady.value, events]).toEqual([[90, 90, 90], []]);
    const stalling = track(read(service.stream(10, 300, 10), 1));
    await advance(5000);
    expect(stalling.value).toEqual([10, 300, 10]);
    expect(events).toEqual([expect.objectContaining({ type: 'deadline', limit: 'idle', observed: true })]);
  });

  it.each<[ExecuteOptions, RegExp]>([
    [
      { retry: { idempotencyKey: () => undefined } },
      /would fail in enforce mode: its idempotencyKey or partitionBy function threw/,
    ],
    [{ rateLimit: { cost: () => -1 } }, /would fail in enforce mode: .*a function among its options/],
  ])('runs a call whose function in %j fails, and says that enforcing would not', async (policies, line) => {
    const { call } = await subject('promise', policies, OBSERVE);
    expect(await call(() => 1)).toBe(1);
    expect(ourLogs()).toEqual([expect.stringMatching(line)]);
  });

  it('runs no policy of the user’s own', async () => {
    const Cached = definePolicy({ name: 'cached', order: 50, operator: () => () => of('cached') });
    const { call, registry } = await subject('execute', { custom: [Cached()] }, OBSERVE);
    expect(await call(() => 'real')).toBe('real');
    registry.configure('dep', { mode: 'enforce' });
    expect(await call(() => 'real')).toBe('cached');
  });

  it('keeps what the circuit learned for enforce mode, and drops the places of calls that have ended', async () => {
    const policies = { breaker: { minCalls: 2 }, rateLimit: { limit: 3, windowMs: 10_000, maxWaitMs: 1e6 } };
    const { call, registry, dep } = await subject('promise', policies, OBSERVE);
    await Promise.all(times(50, () => errorOf(call(fail(connectionReset())))));
    expect(dep.rateLimit.queued).toBe(47);
    registry.configure('dep', { mode: 'enforce' });
    expect(dep.rateLimit.queued).toBe(0);
    expect((await errorOf(call(() => 1))).code).toBe('CIRCUIT_OPEN');
  });

  it('leaves nothing waiting behind a batch', async () => {
    const { call, dep } = await subject('promise', { rateLimit: { limit: 1, windowMs: 10_000 } }, OBSERVE);
    await withCallContext({ wait: true }, () => Promise.all(times(20, () => call(() => 1))));
    expect(dep.snapshot().waiting).toEqual({ calls: 0 });
  });

  it('shows the circuit in health without changing the status', async () => {
    const options = { dependencies: { dep: { mode: 'observe', critical: true } } };
    const { call, app } = await subject('promise', { breaker: { minCalls: 1 } }, options);
    await errorOf(call(fail(httpError(500))));
    expect(app.get(CircuitHealthIndicator).report()).toMatchObject({
      status: 'up',
      open: [],
      dependencies: { dep: { mode: 'observe', breaker: { state: 'open' } } },
    });
    expect(ourLogs()).toEqual([expect.stringContaining('Circuit "dep" would be open.')]);
  });

  it('neither opens the fleet’s circuit nor follows it, until it enforces', async () => {
    vi.useFakeTimers();
    const board = new Board();
    const trying = await Promise.all(times(3, () => joinFleet(board, { mode: 'observe' })));
    const live = await joinFleet(board);
    for (const replica of trying.slice(1)) await replica.call(20);
    await advance(2000);
    expect([trying[1]!.breaker.state, live.breaker.state]).toEqual(['open', 'closed']);
    live.breaker.forceOpen();
    await advance(1000);
    expect(trying[0]!.breaker.state).toBe('closed');
    trying[0]!.registry.configure('bank', { mode: 'enforce' });
    await advance(3000);
    expect(trying[0]!.breaker.state).toBe('open');
  });

  it('labels its metrics, and leaves no circuit open under a mode that has ended', async () => {
    const { meterProvider, scrape } = await startPrometheus();
    const { registry } = await boot({ imports: [BreakwaterOtelModule.forRoot({ meterProvider })] }, OBSERVE);
    const policies = { retry: true, breaker: { minCalls: 2, openMs: 60_000 } };
    for (let n = 0; n < 3; n++) await errorOf(registry.execute('dep', fail(refused()), policies));
    const openBy = async () =>
      (await scrape()).samples
        .filter(({ name, labels }) => name === 'circuit_state' && labels.state === 'open')
        .map(({ labels, value }) => [labels.mode, value]);
    const { by } = await scrape();
    expect([by('refusals_total', 'mode'), by('retry_made_total', 'mode')]).toEqual([{ observe: 1 }, { observe: 1 }]);
    expect(by('calls_total', 'outcome')).toEqual({ failure: 3 });
    expect(await openBy()).toEqual([['observe', 1]]);
    registry.configure('dep', { mode: 'enforce' });
    expect(await openBy()).toEqual([
      ['observe', 0],
      [undefined, 1],
    ]);
    registry.configure('dep', { mode: 'off' });
    expect(await openBy()).toEqual([
      ['observe', 0],
      [undefined, 0],
    ]);
  });
});

describe.each(['observe', 'off'])('an Observable method, in mode %s', (mode) => {
  @Injectable()
  class Client {
    @Retry()
    run(body: () => Observable<any>): Observable<any> {
      return body();
    }
  }

  it.each([0, 1, 2])('runs its body once, as with no decorators, for %d subscribers', async (subscribers) => {
    const { service } = await bootService(Client, { defaults: { mode } });
    const body = vi.fn(() => from(sleep(5).then(() => 'done')));
    for (const round of [1, 2]) {
      const result = service.run(body);
      expect(await Promise.all(times(subscribers, () => firstValueFrom(result)))).toEqual(
        times(subscribers, () => 'done'),
      );
      expect(body).toHaveBeenCalledTimes(round);
    }
  });

  it('leaves its requests alone once it has answered', async () => {
    const { url } = await startServer(slowly(30));
    const { service } = await bootService(Client, { defaults: { mode } });
    const { background } = await firstValueFrom(service.run(() => of({ background: breakwaterFetch(url) })));
    expect(await (await background).text()).toBe('late');
  });
});

describe('nested calls in observe mode', () => {
  @Injectable()
  class Page {
    @Deadline(100)
    @Retry('page', { idempotent: true })
    @CircuitBreaker({ minCalls: 2 })
    async render(part: 'optional' | 'required', work: () => unknown) {
      return this[part](work);
    }

    @Deadline(20)
    @Fallback(() => [])
    async optional(work: () => unknown) {
      return work();
    }

    @Retry('part')
    async required(work: () => unknown) {
      return work();
    }
  }

  it.each([
    ['an error', fail(refused())],
    ['a wait', () => sleep(500)],
  ])('do not hold %s against the outer call that a fallback would have covered', async (_, work) => {
    const { service, registry, events } = await bootService(Page, OBSERVE);
    fakeClock();
    times(5, () => track(service.render('optional', work)));
    await advance(1000);
    expect(events.filter(({ dependency }) => dependency === 'page')).toEqual([]);
    expect(registry.snapshot().page!.breaker).toEqual({ state: 'closed', calls: 0, failures: 0 });
  });

  it('report one retry, and pass a lower layer’s ban up', async () => {
    const { service, registry, events } = await bootService(Page, {
      defaults: { mode: 'observe', budget: { capacity: 1 } },
    });
    for (let n = 0; n < 2; n++) await errorOf(service.render('required', fail(refused())));
    expect(events.map(({ dependency, type, reason }: any) => [dependency, reason ?? type])).toEqual([
      ['part', 'retry'],
      ['part', 'budget'],
      ['page', 'pushback'],
    ]);
    expect(registry.snapshot().page!.breaker.failures).toBe(1);
  });
});

describe('a shadow', () => {
  it('keeps its slot past the deadline if the work would have', async () => {
    const { call, eventsOf, dep } = await subject(
      'promise',
      { deadline: 30, bulkhead: { limit: 2, queue: 0 } },
      OBSERVE,
    );
    for (let n = 0; n < 10; n++) await (track(call(() => sleep(600))), advance(50));
    expect([eventsOf('deadline').length, eventsOf('refused').length]).toEqual([2, 8]);
    await advance(600);
    expect(dep.bulkhead.active).toBe(0);
  });

  it('that is queued holds no result, and does not keep the process alive', async () => {
    const { call, dep } = await liveSubject(
      'promise',
      { deadline: 60_000, rateLimit: { limit: 1, windowMs: 10_000 } },
      OBSERVE,
    );
    const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
    const before = timers();
    const results = await Promise.all(times(3, () => call(() => ({})).then((result) => new WeakRef(result))));
    await sleep(1);
    await collectGarbage();
    expect([dep.rateLimit.queued, timers() <= before]).toEqual([2, true]);
    expect(results.map((result) => result.deref())).toEqual([undefined, undefined, undefined]);
  });

  it('is not counted among what really happened', async () => {
    const { call, dep, registry } = await subject('promise', { bulkhead: { limit: 1, queue: 0 } }, OBSERVE);
    await Promise.all(times(3, () => call(() => 1)));
    expect(dep.snapshot().recent).toEqual({ 'bulkhead-full': 2 });
    registry.configure('dep', { mode: 'enforce' });
    expect(dep.snapshot().recent).toBeUndefined();
  });
});
