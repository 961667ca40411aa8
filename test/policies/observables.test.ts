import { once } from 'node:events';
import { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { PassThrough, type Readable, Writable } from 'node:stream';
import axios from 'axios';
import { Injectable } from '@nestjs/common';
import {
  breakwaterAxios,
  breakwaterFetch,
  Bulkhead,
  CircuitBreaker,
  CircuitOpenError,
  currentCall,
  Deadline,
  DeadlineExceededError,
  Dependency,
  detached,
  Fallback,
  Retry,
  withCallContext,
} from 'nestjs-breakwater';
import {
  concat,
  concatWith,
  defer,
  EMPTY,
  finalize,
  firstValueFrom,
  from,
  interval,
  isObservable,
  lastValueFrom,
  map,
  NEVER,
  Observable,
  of,
  range,
  switchMap,
  take,
  throwError,
  toArray,
} from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { bootService } from '../support/app.js';
import { refused } from '../support/errors.js';
import { advance, fakeClock, never, settle, sleep, times, track } from '../support/time.js';
import { startServer } from '../support/server.js';

async function setUp() {
  @Injectable()
  @Dependency('dep')
  class Streams {
    @Deadline(1000)
    @Retry()
    @CircuitBreaker()
    @Bulkhead({ limit: 1, queue: 20_000 })
    annotated(make: () => Observable<any>): Observable<any> {
      return make();
    }

    @Deadline(1000)
    @Retry()
    @CircuitBreaker()
    @Bulkhead()
    bare(make: () => any) {
      return make();
    }

    @Fallback((_error, _make, backup) => backup)
    backed(make: () => Observable<any>, _backup: unknown): Observable<any> {
      return make();
    }

    @Retry('other')
    delegating(make: () => any) {
      return this.bare(make);
    }
  }
  const booted = await bootService(Streams);
  fakeClock();
  return { ...booted, dep: booted.registry.get('dep') };
}

const all = (source: Observable<unknown>) => lastValueFrom(source.pipe(toArray()));

describe.each(['annotated', 'bare'] as const)('an Observable method (%s)', (method) => {
  it('is not subscribed until asked, holds nothing meanwhile, and runs again for each subscriber', async () => {
    const { service, dep } = await setUp();
    const subscribed = vi.fn(() => of(currentCall()!.remainingMs));
    const make = vi.fn(() => defer(subscribed));
    const source = service[method](make);
    await advance(5000);
    expect([subscribed.mock.calls.length, dep.bulkhead.active, vi.getTimerCount()]).toEqual([0, 0, 0]);
    expect([await all(source), await all(source)]).toEqual([[1000], [1000]]);
    expect(make).toHaveBeenCalledTimes(2);
  });

  it('is not retried after its first value, which the breaker counts as a success', async () => {
    const { service, dep } = await setUp();
    const make = vi.fn(() => of(1).pipe(concatWith(throwError(refused))));
    expect((await settle(all(service[method](make)))).error.code).toBe('ECONNREFUSED');
    expect(make).toHaveBeenCalledTimes(1);
    expect(dep.snapshot().breaker).toMatchObject({ calls: 1, failures: 0 });
  });

  it('keeps its slot and deadline until it ends, and is then unsubscribed', async () => {
    const { service, dep } = await setUp();
    const values: unknown[] = [];
    const stopped = vi.fn();
    service[method](() => interval(300).pipe(finalize(stopped))).subscribe({
      next: (value: unknown) => values.push(value),
      error: (error: unknown) => values.push(error),
    });
    await advance(999);
    expect(dep.bulkhead.active).toBe(1);
    await advance(1);
    expect(values).toEqual([0, 1, 2, expect.any(DeadlineExceededError)]);
    expect([stopped.mock.calls.length, dep.bulkhead.active]).toEqual([1, 0]);
  });

  it.each([
    ['before', NEVER, 0],
    ['after', concat(of(1), NEVER), 1],
  ])('is cancelled by an unsubscribe %s its first value', async (_, source, calls) => {
    const { service, dep } = await setUp();
    let signal!: AbortSignal;
    const stopped = vi.fn();
    service[method](() => ((signal = currentCall()!.signal), source.pipe(finalize(stopped))))
      .subscribe()
      .unsubscribe();
    expect([signal.aborted, stopped.mock.calls.length, dep.bulkhead.active, vi.getTimerCount()]).toEqual([
      true,
      1,
      0,
      0,
    ]);
    expect(dep.snapshot().breaker).toMatchObject({ calls, failures: 0 });
  });

  it('stops a synchronous source half-way', async () => {
    const { service, dep } = await setUp();
    expect(await all(service[method](() => range(0, Infinity)).pipe(take(2)))).toEqual([0, 1]);
    expect(dep.bulkhead.active).toBe(0);
  });

  it('may complete without a value', async () => {
    const { service, dep } = await setUp();
    expect(await all(service[method](() => EMPTY))).toEqual([]);
    expect(dep.snapshot().breaker.calls).toBe(1);
  });

  it('frees its slot when its teardown throws', async () => {
    const { service, dep } = await setUp();
    const { error } = await settle(all(service[method](() => new Observable(() => () => JSON.parse('{')))));
    expect(error).toBeInstanceOf(DeadlineExceededError);
    expect(dep.bulkhead.active).toBe(0);
  });

  it('does not nest what its subscriber does next', async () => {
    const { service } = await setUp();
    const source = service[method](() => from(sleep(10))).pipe(switchMap(() => of(currentCall())));
    expect((await settle(all(source))).value).toEqual([undefined]);
  });

  it('takes its context from withCallContext and loses it with detached', async () => {
    const { service } = await setUp();
    const remaining = () => service[method](() => defer(() => of(currentCall()!.remainingMs)));
    expect(await all(withCallContext({ timeoutMs: 70 }, remaining))).toEqual([70]);
    expect(await all(withCallContext({ timeoutMs: 70 }, () => detached(remaining)))).toEqual([1000]);
    expect(vi.getTimerCount()).toBe(0);
  });

  it('leaves background calls running when its caller takes just the first value', async () => {
    const { service, registry } = await setUp();
    let background: any;
    await firstValueFrom(
      service[method](() => ((background = track(registry.execute('audit', () => sleep(50)))), of(1))),
    );
    await advance(50);
    expect(background.state).toBe('resolved');
  });
});

describe('an annotated Observable method', () => {
  it('does not run its body until subscribed', async () => {
    const { service } = await setUp();
    const make = vi.fn(() => EMPTY);
    service.annotated(make);
    expect(make).not.toHaveBeenCalled();
  });

  it('drains 20,000 synchronous calls from the queue without overflowing the stack', async () => {
    const { service } = await setUp();
    const first = service.annotated(() => NEVER).subscribe();
    const rest = Promise.all(times(20_000, (i) => lastValueFrom(service.annotated(() => of(i)))));
    first.unsubscribe();
    expect((await rest).at(-1)).toBe(19_999);
  });

  it('has no fallback after its first value', async () => {
    const { service } = await setUp();
    await expect(all(service.backed(() => concat(of(1), throwError(refused)), 'backup'))).rejects.toThrow('refused');
  });

  it('streams its fallback, and unsubscribes from it', async () => {
    const { service } = await setUp();
    const source = service.backed(() => throwError(refused), interval(10));
    expect((await settle(all(source.pipe(take(3))))).value).toEqual([0, 1, 2]);
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe('a method with no return type annotation', () => {
  it('gives a real Promise or a real Observable when its first call starts at once', async () => {
    expect((await setUp()).service.bare(async () => 1)).toBeInstanceOf(Promise);
    vi.useRealTimers();
    // Nest draws its ids from Math.random, which the first boot has pinned.
    vi.restoreAllMocks();
    const source = (await setUp()).service.bare(() => of(1));
    expect([isObservable(source), 'then' in source]).toEqual([true, false]);
  });

  it('starts a lazy thenable inside its attempt, each time', async () => {
    const { service } = await setUp();
    const thenable = () => ({
      then: (resolve: any, reject: any) => (currentCall()!.attempt < 3 ? reject(refused()) : resolve('row')),
    });
    expect((await settle(service.bare(thenable))).value).toBe('row');
  });

  it('retries a first call that throws synchronously', async () => {
    const { service } = await setUp();
    const make = () => {
      if (currentCall()!.attempt === 1) throw refused();
      return of(1, 2);
    };
    expect((await settle(all(service.bare(make)))).value).toEqual([1, 2]);
  });

  it.each([
    ['awaited', (result: any) => result.finally(() => undefined)],
    ['caught', (result: any) => result.catch((error: unknown) => Promise.reject(error))],
    ['subscribed to', (result: any) => all(result.pipe(map(String)))],
  ])('can be %s when its first call is refused', async (_, use) => {
    const { service, dep } = await setUp();
    dep.breaker.forceOpen();
    await expect(use(service.bare(never))).rejects.toBeInstanceOf(CircuitOpenError);
  });

  describe.each(['bare', 'delegating'] as const)('whose first call is queued (%s)', (method) => {
    async function queued(make: () => unknown) {
      const built = await setUp();
      built.service.annotated(() => from(sleep(10))).subscribe();
      return { ...built, result: built.service[method](make) };
    }

    it('runs a Promise body without being awaited, and goes on giving Promises', async () => {
      const make = vi.fn(async () => 'ok');
      const { result, service } = await queued(make);
      await advance(10);
      expect(make).toHaveBeenCalledTimes(1);
      expect([await result, await result, await lastValueFrom(from(result))]).toEqual(['ok', 'ok', 'ok']);
      expect(make).toHaveBeenCalledTimes(1);
      expect(service[method](make)).toBeInstanceOf(Promise);
    });

    it.each([0, 50])('gives every value to a subscriber that comes after %d ms', async (ms) => {
      const make = vi.fn(() => of(1, 2, 3));
      const { result, dep } = await queued(make);
      await advance(ms);
      expect((await settle(all(result))).value).toEqual([1, 2, 3]);
      expect([make.mock.calls.length, dep.bulkhead.active]).toEqual([1, 0]);
    });

    it('leaves the queue on unsubscribe', async () => {
      const { result, dep } = await queued(() => EMPTY);
      result.subscribe().unsubscribe();
      expect(dep.bulkhead.queued).toBe(0);
    });
  });

  it('keeps a context around a first call that is queued', async () => {
    const { service } = await setUp();
    service.annotated(() => NEVER).subscribe({ error: () => undefined });
    const result = track(withCallContext({ timeoutMs: 20 }, () => service.bare(never)));
    await advance(20);
    expect(result.error).toBeInstanceOf(DeadlineExceededError);
  });
});

describe('a subscriber that takes only the first value', () => {
  @Injectable()
  class Files {
    @Deadline(5000)
    run(body: () => Observable<any>): Observable<any> {
      return body();
    }
  }

  it.each<[string, (response: Response) => unknown, (value: any) => unknown]>([
    ['the stream itself', ({ body }) => body, (value) => value],
    ['a member', ({ body }) => ({ name: 'a', stream: body }), (value) => value.stream],
    ['in a Map', ({ body }) => new Map([['a', body]]), (value) => value.get('a')],
    ['a member of a list', ({ body }) => ({ files: [{ stream: body }] }), (value) => value.files[0].stream],
  ])('can read a body that is %s to its end', async (_, wrap, unwrap) => {
    const { url } = await startServer((response) => response.write('a', () => setTimeout(() => response.end('b'), 30)));
    const { service } = await bootService(Files);
    const value = await firstValueFrom(service.run(() => from(breakwaterFetch(url).then(wrap))));
    expect(await new Response(unwrap(value) as ReadableStream).text()).toBe('ab');
  });

  it.each<[string, (body: Readable) => unknown]>([
    ['listened to', (body) => body.on('data', () => undefined)],
    ['paused', (body) => body.pause()],
    ['piped to a file', (body) => body.pipe(new Writable({ write: (_chunk, _encoding, done) => done() }))],
    ['read by lines', (body) => createInterface({ input: body })],
  ])('does not cut off a Node stream that is %s', async (_, use) => {
    const { url } = await startServer((response) => response.write('a', () => setTimeout(() => response.end('b'), 30)));
    const { service } = await bootService(Files);
    const http = breakwaterAxios(axios.create({ proxy: false, responseType: 'stream' }));
    let body!: Readable & { complete: boolean };
    await firstValueFrom(service.run(() => from(http.get(url).then(({ data }) => use((body = data))))));
    await once(body.resume(), 'close');
    expect(body.complete).toBe(true);
  });

  it('can await a body that a Promise in the value is reading', async () => {
    const { url } = await startServer((response) => response.write('a', () => setTimeout(() => response.end('b'), 30)));
    const { service } = await bootService(Files);
    const read = () => from(breakwaterFetch(url).then((response) => ({ text: response.text() })));
    expect(await (await firstValueFrom(service.run(read))).text).toBe('ab');
  });

  it('stops an endless source whose value is a whole axios response', async () => {
    const { url } = await startServer((response) => response.end('a'));
    const { service } = await bootService(Files);
    let signal!: AbortSignal;
    await firstValueFrom(
      service.run(() => (({ signal } = currentCall()!), concat(axios.get(url, { proxy: false }), NEVER))),
    );
    expect(signal.aborted).toBe(true);
  });

  it('can read a body through its reader', async () => {
    const { url } = await startServer((response) => response.write('a', () => setTimeout(() => response.end(), 30)));
    const { service } = await bootService(Files);
    const reader = await firstValueFrom(
      service.run(() => from(breakwaterFetch(url).then(({ body }) => body!.getReader()))),
    );
    expect([(await reader.read()).done, (await reader.read()).done]).toEqual([false, true]);
  });

  it.each([
    [
      'a getter that throws',
      {
        get lazy() {
          throw new Error('not loaded');
        },
      },
    ],
    [
      'a data getter that throws',
      {
        get data() {
          throw new Error('not loaded');
        },
      },
    ],
    ['a socket', { client: new Socket() }],
    ['a closed stream', { file: new PassThrough().destroy() }],
    ['a Promise, but no request', { later: never() }],
  ])('stops an endless source whose value has %s', async (_, value) => {
    const { service } = await bootService(Files);
    let signal!: AbortSignal;
    const body = () => (({ signal } = currentCall()!), concat(of(value), NEVER));
    expect((await firstValueFrom(service.run(body))) === value).toBe(true);
    expect(signal.aborted).toBe(true);
  });

  it.each(['POST', 'GET'])('leaves a %s that hangs, and that it may await, to its deadline', async (method) => {
    const { url, hits } = await startServer(() => undefined);
    const { service } = await bootService(Files, { dependencies: { 'Files.run': { deadline: 300 } } });
    const { sent } = await firstValueFrom(service.run(() => of({ sent: breakwaterFetch(url, { method }) })));
    await expect(sent).rejects.toMatchObject({ name: 'AbortError' });
    await vi.waitFor(() => expect(hits).toMatchObject([{ closed: true }]));
  });

  it.each([
    ['POST', 200],
    ['GET', 'AbortError'],
  ])('leaves a %s that is in flight to end with %s', async (method, ending) => {
    const { url } = await startServer((response) => setTimeout(() => response.end(), 30));
    const { service } = await bootService(Files);
    let sent!: Promise<Response>;
    await firstValueFrom(service.run(() => ((sent = breakwaterFetch(url, { method })), of(1))));
    expect(
      await sent.then(
        ({ status }: Response) => status,
        ({ name }: Error) => name,
      ),
    ).toBe(ending);
  });
});
