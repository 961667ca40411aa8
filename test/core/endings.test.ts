import { Injectable } from '@nestjs/common';
import {
  CircuitBreaker,
  CircuitOpenError,
  currentCall,
  Deadline,
  DeadlineExceededError,
  Retry,
  withCallContext,
} from 'nestjs-breakwater';
import { concat, isObservable, lastValueFrom, NEVER, Observable, of, Subject, throwError } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { bootService } from '../support/app.js';
import { refused } from '../support/errors.js';
import { logs } from '../support/logs.js';
import { subject } from '../support/subject.js';
import { advance, callTimers, deferred, errorOf, never, settle, sleep, track } from '../support/time.js';

describe('the kind of a method', () => {
  /** Two of our decorators with another's wrapper between them, and no type metadata. */
  async function wrapped(body: () => unknown, wrap: (inner: () => unknown) => () => unknown) {
    @Injectable()
    class Client {
      declare run: () => any;
    }
    const descriptor = { value: body, configurable: true };
    Retry()(Client.prototype, 'run', descriptor);
    descriptor.value = wrap(descriptor.value);
    Deadline(1000)(Client.prototype, 'run', descriptor);
    Object.defineProperty(Client.prototype, 'run', descriptor);
    return (await bootService(Client)).service;
  }

  it('is that of its body, beneath a wrapper that does not say', async () => {
    const started = vi.fn();
    const service = await wrapped(
      async function* () {
        yield 1;
      },
      (inner) =>
        function (this: unknown) {
          started();
          return inner.call(this);
        },
    );
    const stream = service.run();
    expect(started).not.toHaveBeenCalled();
    expect(await stream.next()).toEqual({ value: 1, done: false });
    await stream.return();
  });

  it('is that of a wrapper that does say', async () => {
    const service = await wrapped(
      async function* () {
        yield 1;
      },
      () => async () => 'wrapped',
    );
    expect(await service.run()).toBe('wrapped');
  });

  it('is a plain Promise if it is annotated so, even when it is refused before its first run', async () => {
    @Injectable()
    class Client {
      @CircuitBreaker('dep')
      run(): Promise<number> {
        return Promise.resolve(1);
      }
    }
    const { service, registry } = await bootService(Client);
    registry.get('dep').breaker.forceOpen();
    const result = service.run();
    expect([isObservable(result), await errorOf(result)]).toEqual([false, expect.any(CircuitOpenError)]);
  });

  it('is a Promise if it gives null', async () => {
    const { registry } = await subject('promise', { retry: true });
    expect(await registry.execute('dep', () => null as any, { retry: true })).toBeNull();
  });
});

describe('work with no return type', () => {
  it('is tried afresh by a second subscriber if the first was refused', async () => {
    const { registry, dep } = await subject('promise', { breaker: true });
    dep.breaker.forceOpen();
    const result = registry.execute('dep', () => of(1), { breaker: true });
    expect(await errorOf(lastValueFrom(result))).toBeInstanceOf(CircuitOpenError);
    dep.breaker.reset();
    expect(await lastValueFrom(result)).toBe(1);
  });

  it('ends the context that it was queued in when it ends', async () => {
    const { registry, call } = await subject('promise', { bulkhead: { limit: 1 } });
    track(call(() => sleep(10)));
    const queued = () => registry.execute('dep', () => Promise.resolve(1), { bulkhead: { limit: 1 } });
    const result = track(withCallContext({ timeoutMs: 60_000 }, queued));
    await advance(20);
    expect([result.value, callTimers(registry)]).toEqual([1, 0]);
  });
});

describe('an Observable inside a transaction', () => {
  async function watch(source: Observable<unknown>) {
    const { registry } = await subject('promise', { retry: true }, { inTransaction: () => true });
    const values: unknown[] = [];
    const ending = track(
      registry.execute('dep', () => source, { deadline: 100 }).forEach((value) => values.push(value)),
    );
    return { values, ending };
  }

  it('is cut at its deadline once it has given a value', async () => {
    const { values, ending } = await watch(concat(of(1), NEVER));
    await advance(100);
    expect([values, ending.error]).toEqual([[1], expect.any(DeadlineExceededError)]);
  });

  it('fails with its deadline at its first late value, which is not passed on', async () => {
    const source = new Subject();
    const { values, ending } = await watch(source);
    await advance(200);
    expect(ending.state).toBe('pending');
    source.next(1);
    await advance();
    expect([values, ending.error, source.observed]).toEqual([[], expect.any(DeadlineExceededError), false]);
  });
});

describe('the signal of an attempt', () => {
  it('is the same each time, and is aborted even if it is first read too late', async () => {
    const { call } = await subject('promise', { deadline: 100 });
    const [early, late] = [deferred<AbortSignal[]>(), deferred<AbortSignal>()];
    track(call(() => (early.resolve([currentCall()!.signal, currentCall()!.signal]), never())));
    track(call(() => sleep(200).then(() => late.resolve(currentCall()!.signal))));
    await advance(200);
    const [first, second] = (await early.promise)!;
    expect(first).toBe(second);
    expect([first!.aborted, (await late.promise)!.aborted]).toEqual([true, true]);
  });
});

describe('a call that is cancelled while its body is being called', () => {
  async function cancelled(result: () => any) {
    const { registry } = await subject('promise', { retry: true });
    const controller = new AbortController();
    const work = () => (controller.abort(new Error('left')), result());
    const run = () => registry.execute('dep', work, { deadline: 100 }) as any;
    return errorOf(withCallContext({ signal: controller.signal }, () => lastValueFrom(run())));
  }

  it('leaves no error of its Observable unhandled', async () => {
    expect((await cancelled(() => throwError(() => new Error('unheard')))).message).toBe('left');
    // RxJS would throw it from a timer.
    await expect(advance(1)).resolves.toBeDefined();
  });

  it('does not start its generator', async () => {
    const started = vi.fn();
    const error = await cancelled(async function* () {
      yield started();
    });
    await advance(1);
    expect([error.message, started.mock.calls]).toEqual(['left', []]);
  });
});

it('a generator that stands in for an Observable is read, and closed when the subscriber leaves', async () => {
  const { registry } = await subject('promise', { retry: true });
  const closed = vi.fn();
  async function* spare() {
    try {
      for (;;) yield await sleep(10).then(() => 'spare');
    } finally {
      closed();
    }
  }
  const values: unknown[] = [];
  const source = registry.execute('dep', () => throwError(refused), { fallback: spare as any });
  const subscription = source.subscribe((value) => values.push(value));
  await advance(25);
  subscription.unsubscribe();
  await advance(10);
  expect([values, closed.mock.calls.length, logs.filter(({ level }) => level === 'error')]).toEqual([
    ['spare', 'spare'],
    1,
    [],
  ]);
});

it('a call that succeeds after it returned a failing Response is a success', async () => {
  const { call, registry } = await subject('promise', { retry: { idempotent: true }, breaker: true });
  const outcomes: string[] = [];
  registry.traffic.subscribe((event) => event.type === 'call' && outcomes.push(event.outcome));
  await settle(call(() => new Response(null, { status: currentCall()!.attempt === 1 ? 503 : 200 })));
  expect(outcomes).toEqual(['success']);
});

describe('an error of the library', () => {
  it('has the last real failure as its cause when the deadline passes between attempts', async () => {
    const { call } = await subject('promise', { deadline: 1000, retry: { beforeRetry: never } });
    const failure = refused();
    const { error } = await settle(call(() => Promise.reject(failure)));
    expect(error.code).toBe('DEADLINE_EXCEEDED');
    expect(error.cause).toBe(failure);
  });

  it('leaves the length of stack traces as it was', async () => {
    const { call } = await subject('promise', { deadline: 10 });
    const { stackTraceLimit } = Error;
    await settle(call(never));
    expect(Error.stackTraceLimit).toBe(stackTraceLimit);
  });

  it('names no limit if the user made it', () => {
    expect(String(new DeadlineExceededError('dep'))).toBe('DeadlineExceededError: Deadline exceeded');
  });
});

it('an instance that is attached gains nothing that a copy or a log would show', async () => {
  class Client {
    @Retry()
    async run() {
      return 1;
    }
  }
  const { registry } = await subject('promise', { retry: true });
  const client = new Client();
  registry.attach(client);
  expect([await client.run(), Reflect.ownKeys({ ...client })]).toEqual([1, []]);
});
