import { breakwaterFetch, currentCall, Deadline, Dependency, Retry } from 'nestjs-breakwater';
import { type Fault, injectFault, registryOf, withPolicies } from 'nestjs-breakwater/testing';
import { concat, defer, isObservable, lastValueFrom, type Observable, of, toArray } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { httpError } from '../support/errors.js';
import { answer, reset, startServer } from '../support/server.js';
import { advance, errorOf, fakeClock, settle, sleep } from '../support/time.js';

function subject(work: () => unknown, fault?: Fault, retry: object = {}) {
  const parts = () =>
    concat(
      of('head'),
      defer(async () => work()),
    );

  @Dependency('dep')
  class Subject {
    @Retry(retry)
    async promise() {
      return work();
    }

    @Retry(retry)
    observable(): Observable<unknown> {
      return parts();
    }

    @Retry(retry)
    untyped() {
      return parts();
    }

    @Retry(retry)
    async *stream() {
      yield 'head';
      yield await work();
    }

    @Deadline(100)
    async *endless() {
      for (;;) yield await sleep(30).then(work);
    }
  }
  const service = withPolicies(new Subject(), { skipBackoff: true });
  return { service, fault: fault && injectFault(registryOf(service), 'dep', fault) };
}

type Service = ReturnType<typeof subject>['service'];

async function collect(stream: AsyncIterable<unknown>) {
  const values = [];
  for await (const value of stream) values.push(value);
  return values;
}

describe('a lost reply', () => {
  describe.each<[string, (service: Service) => Promise<unknown>, unknown]>([
    ['a Promise', (service) => service.promise(), 'done'],
    ['an Observable', (service) => lastValueFrom(service.observable().pipe(toArray())), ['head', 'done']],
    ['an untyped Observable', (service) => lastValueFrom(service.untyped().pipe(toArray())), ['head', 'done']],
    ['an async generator', (service) => collect(service.stream()), ['head', 'done']],
  ])('of %s', (_, call, result) => {
    it('runs the body to its end, and is not retried unless that is safe', async () => {
      const write = vi.fn(() => 'done');
      const { service } = subject(write, { lostReply: true, times: 1 });
      expect(await errorOf(call(service))).toMatchObject({ code: 'ECONNRESET' });
      expect(write).toHaveBeenCalledTimes(1);
      expect(await call(service)).toEqual(result);
    });

    it('gives the caller nothing of the attempt that lost it', async () => {
      const write = vi.fn(() => 'done');
      const { service, fault } = subject(write, { lostReply: true, times: 2 }, { idempotent: true });
      expect(await call(service)).toEqual(result);
      expect([fault!.hits, write.mock.calls.length]).toEqual([2, 3]);
    });

    it('leaves the body’s own error as it is', async () => {
      const error = httpError(404);
      await expect(call(subject(() => Promise.reject(error), { lostReply: true }).service)).rejects.toBe(error);
    });
  });

  it.each([
    ['a GET', 'GET', {}, 2],
    ['a POST', 'POST', {}, 1],
    ['a POST with a key', 'POST', { idempotencyKey: true }, 2],
  ])('is retried just as a real reset is, after %s', async (_, method, retry, requests) => {
    const run = async (server: Awaited<ReturnType<typeof startServer>>, fault?: Fault) => {
      const { service } = subject(async () => (await breakwaterFetch(server.url, { method })).text(), fault, retry);
      const outcome = await service.promise().catch(() => 'failed');
      return [server.hits.length, outcome, new Set(server.hits.map(({ headers }) => headers['idempotency-key'])).size];
    };
    const real = await run(await startServer(reset, answer(200)));
    expect(await run(await startServer(answer(200)), { lostReply: true, times: 1 })).toEqual(real);
    expect(real[0]).toBe(requests);
  });

  it.each([
    ['is retried after sendWithKey', () => currentCall()!.sendWithKey(async () => 'sent'), 2],
    ['is not retried if the key was never sent', () => 'sent', 1],
  ])('%s', async (_, send, runs) => {
    const write = vi.fn(send);
    const { service } = subject(write, { lostReply: true, times: 1 }, { idempotencyKey: true });
    await service.promise().catch(() => undefined);
    expect(write).toHaveBeenCalledTimes(runs);
  });

  it('can be late, and be another error', async () => {
    fakeClock();
    const [error, write] = [new Error('gone'), vi.fn()];
    const failure = errorOf(subject(write, { lostReply: true, latencyMs: 50, error }).service.promise());
    await advance(49);
    expect(write).not.toHaveBeenCalled();
    await advance(1);
    expect([await failure, write.mock.calls.length]).toEqual([error, 1]);
  });

  it('stops reading a generator at its deadline', async () => {
    fakeClock();
    const step = vi.fn();
    const { error } = await settle(collect(subject(step, { lostReply: true }).service.endless()));
    await advance(1000);
    expect([error.code, step.mock.calls.length]).toEqual(['DEADLINE_EXCEEDED', 4]);
  });

  it('does not take another method’s undecided result for an Observable', async () => {
    @Dependency('dep')
    class Nested {
      @Retry()
      outer() {
        return inner.first();
      }

      @Retry()
      first() {
        return Promise.resolve('done');
      }
    }
    const [outer, inner] = [withPolicies(new Nested()), withPolicies(new Nested())];
    injectFault(registryOf(inner), 'dep', { latencyMs: 0, times: 1 });
    injectFault(registryOf(outer), 'dep', { lostReply: true, times: 1 });
    expect(await errorOf(outer.outer())).toMatchObject({ code: 'ECONNRESET' });
    const next = outer.outer();
    expect([isObservable(next), await next]).toEqual([false, 'done']);
  });
});

describe('a rate', () => {
  async function hitsOf(fault: Fault, calls = 1000) {
    const { service, fault: injected } = subject(() => undefined, { error: httpError(404), ...fault });
    const hits: number[] = [];
    for (let i = 0; i < calls; i++) await service.promise().catch(() => hits.push(i));
    expect(injected!.hits).toBe(hits.length);
    return hits;
  }

  it('hits its share of attempts, and the same ones for the same seed', async () => {
    const hits = await hitsOf({ rate: 0.3, seed: 7 });
    expect(hits.length).toBeGreaterThan(250);
    expect(hits.length).toBeLessThan(350);
    expect(await hitsOf({ rate: '0.3', seed: '7' })).toEqual(hits);
    expect(await hitsOf({ rate: 0.3, seed: 8 })).not.toEqual(hits);
    expect(await hitsOf({ rate: 0.3, seed: 7, times: 5 })).toEqual(hits.slice(0, 5));
  });

  it('is repeatable without a seed, and may be 0', async () => {
    expect(await hitsOf({ rate: 0.5 }, 50)).toEqual(await hitsOf({ rate: 0.5 }, 50));
    expect(await hitsOf({ rate: 0 }, 50)).toEqual([]);
  });

  it('says what is wrong with its options', () => {
    expect(() => subject(vi.fn(), { rate: 30 })).toThrow(/"rate" is 30, but must be a fraction from 0 to 1/);
    expect(() => subject(vi.fn(), { seed: 0.5 })).toThrow(/"seed" is 0.5, but must be a whole number/);
  });
});
