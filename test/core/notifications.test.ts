import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { inspect } from 'node:util';
import { currentCall, definePolicy, ResilienceInterceptor, Retry, withCallContext } from 'nestjs-breakwater';
import { EMPTY, lastValueFrom, map, Observable, of, range, Subject, take, throwError, toArray } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { boot } from '../support/app.js';
import { refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { collectGarbage } from '../support/memory.js';
import { liveSubject, subject } from '../support/subject.js';
import { advance, errorOf, never, settle, sleep, track } from '../support/time.js';

const crash = () => JSON.parse('{');

async function read(stream: AsyncIterable<unknown>) {
  const values = [];
  for await (const value of stream) values.push(value);
  return values;
}

describe('a listener to events', () => {
  const BROKEN = ['An event listener failed and is being ignored.'];

  async function source() {
    const { registry, dep, app } = await subject('promise', { breaker: true });
    const failures = () => ourLogs().filter((line) => !line.startsWith('Circuit'));
    return { events: registry.events, emit: () => dep.breaker.forceOpen(), app, failures };
  }

  it('may be an observer, functions, or nothing', async () => {
    const { events, emit, app, failures } = await source();
    const heard: unknown[] = [];
    const note = (value: any = { type: 'end' }) => heard.push(value.type);
    events.subscribe({ next: note, complete: note });
    events.pipe(map(() => ({ type: 'mapped' }))).subscribe(note, undefined, note);
    [undefined, null, {}].forEach((listener) => events.subscribe(listener as any));
    emit();
    await app.close();
    expect([heard, failures()]).toEqual([['state-change', 'mapped', 'end', 'end'], []]);
  });

  it.each([
    ['hears of its operator’s error', vi.fn(), []],
    ['has it logged if it does not ask', undefined, BROKEN],
    ['cannot throw from its handler', crash, BROKEN],
  ])('%s', async (_, onError, lines) => {
    const { events, emit, failures } = await source();
    const subscription = events.pipe(map(crash)).subscribe(null, onError);
    emit();
    expect([failures(), subscription.closed]).toEqual([lines, true]);
  });
});

it.each([
  [10_001, undefined],
  [10_002, expect.stringContaining('10000 values behind')],
])('a reader of %i values that come at once gets the first, and those that were kept', async (count, message) => {
  const { registry } = await boot({});
  const policies = { bulkhead: { limit: 1 } };
  // Only a call that has to queue can be iterated, whatever its body returns.
  void registry.execute('dep', async () => sleep(1), policies);
  const seen = [];
  const reading = async () => {
    for await (const value of registry.execute('dep', () => range(count), policies) as any) seen.push(value);
  };
  expect([await reading().catch((error) => error.message), seen.length]).toEqual([message, 10_001]);
});

describe('a call that cannot start', () => {
  class Unowned {
    @Retry() async *stream() {}
    @Retry() observable(): Observable<unknown> {
      return EMPTY;
    }
    @Retry() bare() {
      return EMPTY;
    }
  }

  it('fails in whichever way it is read', async () => {
    const unowned = new Unowned();
    const readings = [
      read(unowned.stream()),
      lastValueFrom(unowned.observable()),
      lastValueFrom(unowned.bare()),
      read(unowned.bare() as any),
      unowned.bare() as any,
    ];
    for (const { message } of await Promise.all(readings.map(errorOf)))
      expect(message).toMatch(/^Unowned\.\w+: no application owns .*registry\.attach.*withPolicies/);
  });

  it('leaves the context that it was made in', async () => {
    await subject('execute', {});
    await errorOf(withCallContext({ timeoutMs: 100 }, () => new Unowned().bare() as any));
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe('work with no return type that has to queue', () => {
  async function queued(work: () => any) {
    const { registry, dep } = await subject('execute', {});
    const policies = { bulkhead: { limit: 1 } };
    track(registry.execute('dep', async () => sleep(10), policies));
    const body = vi.fn(work);
    return { body, dep, result: registry.execute('dep', () => body(), policies) as any };
  }

  it('runs once if it is a Promise, however often it is read', async () => {
    const { result, body } = await queued(async () => 1);
    const readings = Promise.all([result, result.then(String), lastValueFrom(result), read(result)]);
    expect((await settle(readings)).value).toEqual([1, '1', 1, [1]]);
    expect([await lastValueFrom(result), body.mock.calls.length]).toEqual([1, 1]);
  });

  it('runs for each subscriber if it is an Observable', async () => {
    const { result, body } = await queued(() => of(1, 2));
    await advance(10);
    const all = () => lastValueFrom(result.pipe(toArray()));
    expect([await all(), await all(), body.mock.calls.length]).toEqual([[1, 2], [1, 2], 2]);
  });

  it('gives undefined to one who awaits an empty Observable', async () => {
    expect(await settle((await queued(() => EMPTY)).result)).toEqual({ state: 'resolved', value: undefined });
  });

  it('can be iterated if it is a generator', async () => {
    const { result } = await queued(async function* () {
      yield* [1, 2];
    });
    expect((await settle(read(result))).value).toEqual([1, 2]);
  });

  it('leaves the queue with its first subscriber', async () => {
    const { result, body, dep } = await queued(() => of(1));
    result.subscribe().unsubscribe();
    expect(dep.bulkhead.queued).toBe(0);
    await advance(10);
    expect(body).not.toHaveBeenCalled();
  });
});

describe('the traffic of a call', () => {
  async function trafficOf(work: () => Observable<unknown>, use: (source: Observable<unknown>) => unknown) {
    const { registry } = await subject('execute', {});
    const events: string[] = [];
    registry.traffic.subscribe(({ type, outcome, durationMs }) => events.push(`${type} ${outcome} ${durationMs}`));
    await advance(1000);
    use(registry.execute('dep', work));
    await advance(100);
    return events;
  }
  const later = (notify: (subject: Subject<unknown>) => void) => () => {
    const source = new Subject();
    setTimeout(() => source.next(1), 10);
    setTimeout(() => notify(source), 30);
    return source;
  };
  const listen = (source: Observable<unknown>) => source.subscribe({ error: () => undefined });

  it.each([
    ['completes', later((source) => source.complete()), listen, ['attempt success 10', 'call success 30']],
    [
      'fails after a value',
      later((source) => source.error(refused())),
      listen,
      ['attempt success 10', 'call failure 30'],
    ],
    [
      'is left after a value',
      later(() => undefined),
      (source: Observable<unknown>) => listen(source.pipe(take(1))),
      ['attempt success 10', 'call success 10'],
    ],
    [
      'is left before one',
      later(() => undefined),
      (source: Observable<unknown>) => listen(source).unsubscribe(),
      ['attempt cancelled 0', 'call cancelled 0'],
    ],
    ['is empty', () => EMPTY, listen, ['attempt success 0', 'call success 0']],
  ])('whose Observable %s', async (_, work, use, events) => expect(await trafficOf(work, use)).toEqual(events));
});

it('a teardown that throws still frees its slot', async () => {
  const { registry, dep } = await subject('execute', {});
  registry
    .execute('dep', () => new Observable(() => crash), { bulkhead: true })
    .subscribe()
    .unsubscribe();
  expect(dep.bulkhead.active).toBe(0);
});

it.each([
  ['next', of(1)],
  ['error', throwError(refused)],
  ['complete', EMPTY],
])('a subscriber hears %s outside the context that its Observable runs in', (notice, source) => {
  const heard = vi.fn(() => currentCall());
  withCallContext({ attempt: 2 }, () => source).subscribe({ [notice]: heard });
  expect(heard.mock.results).toEqual([{ type: 'return', value: undefined }]);
});

it('a policy of the user’s own sees the call that passes through it', async () => {
  const seen: unknown[] = [];
  const Look = definePolicy({
    name: 'look',
    order: 250,
    operator: () => (next, execution) => {
      seen.push(execution.dependency, execution.method, execution.remainingMs, execution.state);
      return next.pipe(map((value) => [value, undefined].map(execution.isFailure).join()));
    },
  });
  const { call } = await subject('promise', { deadline: 300, custom: [Look()] });
  expect([await call(() => 1), await call(() => new Response(null, { status: 503 }))]).toEqual([
    'false,false',
    'true,false',
  ]);
  expect(seen.slice(0, 4)).toEqual(['dep', 'Client.promise', 300, undefined]);
});

it('an error names a value that the method returned as its cause, without handing it over', async () => {
  const dependencies = { dep: { classifyResult: () => 'unknown' as const } };
  const { call } = await subject('promise', { breaker: { minCalls: 1 } }, { dependencies });
  await call(() => ({ secret: 1 }));
  const { cause } = await errorOf(call(never));
  expect([cause.message, inspect(cause).includes('secret')]).toEqual(['The method returned a failure', false]);
});

it('a deadline’s event comes in the caller’s async context', async () => {
  const { registry } = await boot({});
  const [storage, seen] = [new AsyncLocalStorage(), [] as unknown[]];
  registry.events.subscribe(() => seen.push(storage.getStore()));
  const timed = (name: string) => storage.run(name, () => errorOf(registry.execute('dep', never, { deadline: 1 })));
  await Promise.all([timed('a'), timed('b')]);
  expect(seen.sort()).toEqual(['a', 'b']);
});

it('the interceptor adds nothing to a route', async () => {
  const { app } = await boot({});
  expect(app.get(ResilienceInterceptor).intercept({} as any, { handle: () => EMPTY })).toBe(EMPTY);
});

it('a context that outlives its call keeps neither the call’s arguments nor its result', async () => {
  const { call } = await liveSubject('promise', { retry: true });
  const references: WeakRef<object>[] = [];
  const watched = <T extends object>(value: T) => (references.push(new WeakRef(value)), value);
  let context!: AsyncResource;
  await call(watched(() => ((context = new AsyncResource('socket')), watched({})))).then(() => undefined);
  await collectGarbage();
  expect([references.map((one) => one.deref()), context.runInAsyncScope(currentCall)]).toEqual([
    [undefined, undefined],
    undefined,
  ]);
});
