import { Injectable } from '@nestjs/common';
import { Bulkhead, currentCall, Deadline, withCallContext } from 'nestjs-breakwater';
import { concat, interval, NEVER, type Observable, of, take, toArray, lastValueFrom } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { bootService } from '../support/app.js';
import { connectionReset, refused } from '../support/errors.js';
import { advance, deferred, errorOf, fakeClock, never, settle, sleep, times, track } from '../support/time.js';
import { collect, STREAM_STYLES, streamSubject } from './subject.js';
import { collectGarbage } from '../support/memory.js';

/** Yields each string, sleeps for each number, throws each error and calls each function. */
function script(...steps: unknown[]) {
  const runs = { started: 0, closed: 0, yielded: 0, signals: [] as AbortSignal[] };
  async function* source() {
    runs.started++;
    runs.signals.push(currentCall()!.signal);
    try {
      for (const step of steps) {
        if (step instanceof Error) throw step;
        if (typeof step === 'string') yield (runs.yielded++, step);
        else await (typeof step === 'number' ? sleep(step) : (step as () => unknown)());
      }
    } finally {
      runs.closed++;
    }
  }
  return Object.assign(source, { runs });
}

const byAttempt =
  (...sources: (() => AsyncGenerator<string>)[]) =>
  () =>
    sources[currentCall()!.attempt - 1]!();

describe.each(STREAM_STYLES)('a stream, as %s', (style) => {
  const subject = async (policies: Parameters<typeof streamSubject>[1]) => {
    const built = await streamSubject(style, policies);
    fakeClock();
    return built;
  };

  it('starts at the first read, and goes no faster than its reader', async () => {
    const { open } = await subject({ bulkhead: { limit: 1 }, deadline: 50 });
    const source = script('a', 'b', 'c');
    const stream = open(source);
    await advance(100);
    expect(source.runs.started).toBe(0);
    expect(await stream.next()).toEqual({ done: false, value: 'a' });
    await advance(10);
    expect(source.runs.yielded).toBe(1);
    expect(await collect(stream)).toEqual(['b', 'c']);
    expect(vi.getTimerCount()).toBe(0);
  });

  it('holds its slot until it ends', async () => {
    const { open } = await subject({ bulkhead: { limit: 2, queue: 20 } });
    const source = script('a', 100, 'b');
    const all = track(Promise.all(times(12, () => collect(open(source)))));
    await advance(99);
    expect(source.runs.started).toBe(2);
    await advance(501);
    expect(all.value).toEqual(times(12, () => ['a', 'b']));
  });

  it('has closed its source and freed its slot once a break is done, and counts as a success', async () => {
    const { open, snapshot, outcomes } = await subject({ bulkhead: { limit: 1 }, breaker: true });
    const source = script('a', 'b');
    for await (const value of open(source)) if (value === 'a') break;
    expect([source.runs.closed, source.runs.signals[0]!.aborted]).toEqual([1, true]);
    await advance();
    expect([snapshot().bulkhead.active, outcomes]).toEqual([0, { call: ['success'], attempt: ['success'] }]);
  });

  it('is retried before its first value', async () => {
    const { open } = await subject({ retry: true });
    const { value } = await settle(collect(open(byAttempt(script(refused()), script('a', 'b')))));
    expect(value).toEqual(['a', 'b']);
  });

  it('is neither retried, hedged nor replaced after it, and counts as a failure', async () => {
    const fallback = vi.fn(script('spare'));
    const { open, outcomes, snapshot } = await subject({
      retry: { idempotent: true },
      hedge: { delayMs: 10 },
      breaker: { minCalls: 1 },
      fallback,
    });
    const error = connectionReset();
    const source = script('a', 100, error);
    const seen: string[] = [];
    const result = track(collect(open(source), seen));
    await advance(100);
    expect([result.error, seen, source.runs.started, fallback.mock.calls]).toEqual([error, ['a'], 1, []]);
    expect([outcomes, snapshot().breaker.state]).toEqual([{ call: ['failure'], attempt: ['unknown'] }, 'open']);
  });

  it('is hedged before its first value, and the loser is closed', async () => {
    const { open, snapshot } = await subject({ hedge: { idempotent: true, delayMs: 10 }, bulkhead: { limit: 2 } });
    const slow = script(50, 'x', 'y');
    const result = track(collect(open(byAttempt(slow, script('a', 100, 'b')))));
    await advance(110);
    expect([result.value, slow.runs.closed, slow.runs.signals[0]!.aborted]).toEqual([['a', 'b'], 1, true]);
    expect(snapshot().bulkhead.active).toBe(0);
  });

  it('is replaced by a fallback stream, which also waits for its reader and closes on a break', async () => {
    const spare = { yielded: 0, closed: false };
    async function* fallback() {
      try {
        for (;;) yield ++spare.yielded;
      } finally {
        spare.closed = true;
      }
    }
    const { open } = await subject({ fallback });
    for await (const value of open(script(refused()))) if (value === 2) break;
    expect(spare).toEqual({ yielded: 2, closed: true });
  });

  it('awaits the Promises that a fallback’s Observable emits, and ends at one that rejects', async () => {
    const error = new Error('late');
    const rejecting = { then: (_resolve, reject) => reject(error) };
    const fallback = () => concat(of(Promise.resolve('a'), Promise.resolve('b'), rejecting), NEVER);
    const { open, outcomes } = await subject({ fallback });
    const seen = [];
    expect((await settle(collect(open(script(refused())), seen))).error).toBe(error);
    expect([seen, outcomes.call!.length]).toEqual([['a', 'b'], 1]);
  });

  it('is retried when firstMs passes', async () => {
    const { open, eventsOf } = await subject({ deadline: { firstMs: 100 }, retry: { idempotent: true } });
    const hung = script(never);
    const { value } = await settle(collect(open(byAttempt(hung, script(99, 'a', 5000, 'b')))));
    expect([value, hung.runs.signals[0]!.aborted]).toEqual([['a', 'b'], true]);
    expect(eventsOf('deadline')).toMatchObject([{ limit: 'first', ms: 100 }]);
  });

  it('fails when idleMs passes between values', async () => {
    const { open, eventsOf, snapshot } = await subject({ deadline: { idleMs: 100 }, breaker: { minCalls: 1 } });
    const seen: string[] = [];
    const result = track(collect(open(script(500, 'a', 99, 'b', never)), seen));
    await advance(698);
    expect(result.state).toBe('pending');
    await advance(1);
    expect([result.error.code, seen, snapshot().breaker.state]).toEqual(['DEADLINE_EXCEEDED', ['a', 'b'], 'open']);
    expect(eventsOf('deadline')).toMatchObject([{ limit: 'idle', ms: 100 }]);
  });

  it('does not take a slow reader for an idle source', async () => {
    const { open } = await subject({ deadline: { firstMs: 100, idleMs: 100 } });
    const stream = open(script('a', 50, 'b'));
    await stream.next();
    await advance(10_000);
    expect((await settle(collect(stream))).value).toEqual(['b']);
  });

  it('is closed by ms while its reader is away', async () => {
    const { open, snapshot } = await subject({ deadline: 100, bulkhead: { limit: 1 } });
    const source = script('a', 'b');
    const stream = open(source);
    await stream.next();
    await advance(100);
    expect([source.runs.closed, snapshot().bulkhead.active]).toEqual([1, 0]);
    expect((await errorOf(stream.next())).code).toBe('DEADLINE_EXCEEDED');
  });

  it('waits for its slot in a context, and ends on its signal', async () => {
    const { open } = await subject({ bulkhead: { limit: 1, queue: 0 } });
    const controller = new AbortController();
    const source = script('a', 100, 'b');
    const context = { wait: true, signal: controller.signal };
    const results = times(3, () => track(collect(withCallContext(context, () => open(source)))));
    await advance(150);
    controller.abort('stop');
    await advance(100);
    expect(results.map(({ value, error }) => value ?? error)).toEqual([['a', 'b'], 'stop', 'stop']);
    expect(source.runs).toMatchObject({ started: 2, closed: 2 });
  });
});

@Injectable()
class Feeds {
  @Bulkhead('feeds', { limit: 1, queue: 0, partitionBy: (tenant: string) => tenant })
  async *of(tenant: string) {
    yield tenant;
  }

  @Deadline({ firstMs: 100, idleMs: 50 })
  watch(source: Observable<unknown>): Observable<unknown> {
    return source;
  }
}

it('gives each partition’s streams their own slots', async () => {
  const { service } = await bootService(Feeds);
  await service.of('a').next();
  expect((await errorOf(service.of('a').next())).code).toBe('BULKHEAD_FULL');
  expect(await collect(service.of('b'))).toEqual(['b']);
});

it('limits an Observable’s first value and its gaps, but not its length', async () => {
  const { service, events } = await bootService(Feeds);
  fakeClock();
  const read = (source: Observable<unknown>) => settle(lastValueFrom(service.watch(source).pipe(toArray())));
  expect((await read(interval(49).pipe(take(20)))).value).toHaveLength(20);
  expect((await read(NEVER)).error.code).toBe('DEADLINE_EXCEEDED');
  expect((await read(concat(of(1), NEVER))).error.code).toBe('DEADLINE_EXCEEDED');
  expect(events).toMatchObject([{ limit: 'first' }, { limit: 'idle' }]);
});

it.each(STREAM_STYLES)('closes a %s that its reader has dropped, and not one that is still held', async (style) => {
  const { open, snapshot } = await streamSubject(style, { bulkhead: true, deadline: { idleMs: 60_000 } });
  const source = script('a', 'b');
  const held = open(source);
  await held.next();
  await (async () => void (await open(source).next()))();
  await vi.waitFor(async () => (await collectGarbage(), expect(source.runs.closed).toBe(1)), 10_000);
  expect(snapshot().bulkhead.active).toBe(1);
  expect(await collect(held)).toEqual(['b']);
});

it.each(STREAM_STYLES)('answers the pending read of a %s that nothing else refers to', async (style) => {
  const { open } = await streamSubject(style, { deadline: 60_000 });
  const gate = deferred();
  const first = open(async function* () {
    yield gate.promise;
  }).next();
  for (let round = 0; round < 3; round++) await collectGarbage();
  gate.resolve('a');
  expect(await first).toEqual({ value: 'a', done: false });
});

it.each(STREAM_STYLES)('answers a second return() of a %s only when its source has closed', async (style) => {
  const { open } = await streamSubject(style, { deadline: 60_000 });
  fakeClock();
  const closing = deferred();
  const stream = open(async function* () {
    try {
      yield 'a';
    } finally {
      await closing.promise;
    }
  });
  await stream.next();
  const steps = [stream.return(undefined), stream.return(undefined), stream.next()];
  const asked = steps.map((step) => track(step));
  await advance(10);
  expect(asked.map(({ state }) => state)).toEqual(['pending', 'pending', 'pending']);
  closing.resolve();
  expect((await Promise.all(steps)).map(({ done }) => done)).toEqual([true, true, true]);
});
