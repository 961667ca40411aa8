import { AsyncLocalStorage } from 'node:async_hooks';
import { currentCall, definePolicy, ResilienceInterceptor, Retry, withCallContext } from 'nestjs-breakwater';
import { EMPTY, lastValueFrom, map, Observable, of, range, Subject, take, throwError, toArray } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import type { Attempt } from '../../lib/core/attempt.js';
import { EventStream } from '../../lib/core/event-stream.js';
import { Failure, UNSUBSCRIBED } from '../../lib/core/outcome.js';
import { Relay } from '../../lib/core/relay.js';
import { Demand } from '../../lib/core/results/demand.js';
import { activeScope } from '../../lib/core/storage.js';
import { boot } from '../support/app.js';
import { refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { subject } from '../support/subject.js';
import { advance, errorOf, never, settle, sleep, times, track } from '../support/time.js';

const crash = () => JSON.parse('{');

async function read(stream: AsyncIterable<unknown>) {
  const values = [];
  for await (const value of stream) values.push(value);
  return values;
}

describe('a listener to events', () => {
  const BROKEN = ['An event listener failed and is being ignored.'];

  it('may be an observer, functions, or nothing', () => {
    const events = new EventStream<number>();
    const heard: unknown[] = [];
    const note = (value: unknown = 'end') => heard.push(value);
    events.observable.subscribe({ next: note, complete: note });
    events.observable.pipe(map((n) => n * 2)).subscribe(note, undefined, note);
    [undefined, null, {}].forEach((listener) => events.observable.subscribe(listener as any));
    events.emit(1);
    events.complete();
    expect([heard, ourLogs()]).toEqual([[1, 2, 'end', 'end'], []]);
  });

  it.each([
    ['hears of its operator’s error', vi.fn(), []],
    ['has it logged if it does not ask', undefined, BROKEN],
    ['cannot throw from its handler', crash, BROKEN],
  ])('%s', (_, onError, lines) => {
    const events = new EventStream<number>();
    events.observable.pipe(map(crash)).subscribe(null, onError);
    events.emit(1);
    expect([ourLogs(), events.hasListeners]).toEqual([lines, false]);
  });
});

describe('a relay between two stages', () => {
  function relayOf(watcher: object) {
    const heard: unknown[] = [];
    const downstream: any = {
      add: () => undefined,
      next: (value: unknown) => heard.push(value),
      error: ({ outcome }: Failure) => heard.push(outcome.kind),
      complete: () => heard.push('complete'),
    };
    const relay = new Relay(downstream, { call: {}, failureOf: (failure: unknown) => failure } as any, watcher);
    return { relay, heard };
  }
  const FAILURE = new Failure('no', { kind: 'busy' });

  it.each([
    ['next', 'onValue'],
    ['error', 'onFailure'],
    ['complete', 'onEnd'],
  ] as const)('turns a fault of its watcher at %s into a bug of the call', (notify, hook) => {
    const { relay, heard } = relayOf({ [hook]: crash });
    relay[notify](FAILURE);
    expect(heard).toEqual(['bug']);
  });

  it('tells its watcher of the first result and of the end, and passes nothing on after that', () => {
    const watcher = { onValue: vi.fn(), onFailure: vi.fn(), onEnd: vi.fn() };
    const { relay, heard } = relayOf(watcher);
    [1, 2].forEach((value) => relay.next(value));
    times(2, () => relay.error(FAILURE));
    relay.next(3);
    relay.complete();
    relay.unsubscribe();
    expect(heard).toEqual([1, 2, 'busy']);
    expect([watcher.onValue.mock.calls.length, watcher.onFailure.mock.calls, watcher.onEnd.mock.calls]).toEqual([
      1,
      [],
      [[FAILURE]],
    ]);
  });

  it('starts nothing once it has been unsubscribed from', () => {
    const [onEnd, next, unsubscribe] = [vi.fn(), vi.fn(), vi.fn()];
    const { relay } = relayOf({ onEnd });
    relay.unsubscribe();
    relay.connect(next);
    relay.add({ unsubscribe });
    expect([onEnd.mock.calls, next.mock.calls, unsubscribe.mock.calls]).toEqual([[[UNSUBSCRIBED]], [], [[]]]);
  });
});

it.each([
  [10_000, undefined],
  [10_001, expect.stringContaining('10000 values behind')],
])('a reader that is %i values behind gets those that were kept', async (count, message) => {
  const demand = new Demand();
  const seen = [];
  const reading = async () => {
    for await (const value of demand.read(() => range(count).subscribe(demand))) seen.push(value);
  };
  expect([await reading().catch((error) => error.message), seen.length]).toEqual([message, 10_000]);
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

it('an error names a value that the method returned as its cause, without handing it over', () => {
  const causeOf = (status?: number): any => new Failure({ secret: 1 }, { kind: 'unknown', status }, true).asCause;
  expect([causeOf().message, causeOf(503).message, causeOf(503).status]).toEqual([
    'The method returned a failure',
    'The method returned a 503 response',
    503,
  ]);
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

it('a call that has ended keeps neither its instance nor its arguments', async () => {
  const { call } = await subject('promise', { retry: true });
  const ended = await call(() => (activeScope() as Attempt).call);
  expect([ended.instance, ended.args, ended.lastAttempt, ended.chain]).toEqual(times(4, () => undefined));
});
