import { BadGatewayException, Controller, Get, Injectable } from '@nestjs/common';
import {
  type BreakwaterOptions,
  breakwaterFetch,
  CircuitBreaker,
  CircuitOpenError,
  currentCall,
  Deadline,
  Dependency,
  Fallback,
  Retry,
  withCallContext,
} from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { bootService, PLATFORMS, serve } from '../support/app.js';
import { connectionReset, httpError, refused } from '../support/errors.js';
import { answer, hang, startServer } from '../support/server.js';
import { subject } from '../support/subject.js';
import { errorOf, fakeClock, settle, times } from '../support/time.js';

/** Services in a row, on Express and Fastify in turn. Each wraps any failure of the next in an error of its own. */
async function chain(length: number, end: string, optionsOf: (depth: number) => BreakwaterOptions = () => ({})) {
  const services = [];
  const remaining: number[] = [];
  let next = end;
  for (let depth = length - 1; depth >= 0; depth--) {
    const url = next;
    @Injectable()
    @Dependency('next')
    class Client {
      @Deadline()
      @Retry({ idempotent: true, delayMs: 1 })
      @CircuitBreaker()
      async get() {
        remaining.push(currentCall()!.remainingMs);
        const response = await breakwaterFetch(url);
        if (!response.ok) throw new Error('the next service failed');
        return response.text();
      }
    }
    @Controller()
    class Routes {
      constructor(private readonly client: Client) {}

      @Get()
      async get() {
        return this.client.get().catch(() => Promise.reject(new BadGatewayException()));
      }
    }
    const options = { defaults: { deadline: 20_000 }, ...optionsOf(depth) };
    const service = await serve({ controllers: [Routes], providers: [Client] }, options, PLATFORMS[depth % 2]);
    services.unshift(service);
    next = service.url;
  }
  return {
    url: next,
    remaining,
    breakers: () => services.map(({ registry }) => registry.get('next').snapshot().breaker),
  };
}

const trusting = { inbound: { trustDeadline: true } };

describe('across services', () => {
  it('five layers of three attempts reach a 503 three times', async () => {
    const end = await startServer(answer(503));
    const response = await fetch((await chain(5, end.url)).url);
    expect([response.status, response.headers.get('x-should-retry')]).toEqual([502, 'false']);
    expect(end.hits.map(({ headers }) => headers['x-request-attempt'])).toEqual([undefined, '2', '3']);
  });

  it('five layers with their own attempt timeouts reach a hung service at most 11 times', async () => {
    const end = await startServer(hang);
    const { url, remaining } = await chain(5, end.url, () => ({ defaults: { deadline: { attemptMs: 300 } } }));
    expect((await fetch(url)).status).toBe(502);
    await expect
      .poll(() => end.hits.length > 0 && end.hits.every(({ closed }) => closed), { timeout: 9000 })
      .toBe(true);
    expect(end.hits.length).toBeLessThanOrEqual(11);
    expect(remaining.length).toBeGreaterThan(5);
  });

  it('a 600 ms deadline shrinks at each of three hops, stops all work and closes the last socket', async () => {
    const end = await startServer(answer(200), hang);
    const { url, remaining, breakers } = await chain(3, end.url, () => trusting);
    await (await fetch(url)).text();
    remaining.length = 0;

    const response = await fetch(url, { headers: { 'x-request-timeout-ms': '600' } });
    expect(response.headers.get('x-deadline-expired')).toBe('true');
    const given = [600, ...remaining, Number(end.hits[1]!.headers['x-request-timeout-ms'])];
    expect(given).toHaveLength(5);
    expect(given).toEqual([...new Set(given)].toSorted((a, b) => b - a));
    await expect.poll(() => end.hits.map(({ closed }) => closed)).toEqual([true, true]);
    expect(breakers().map(({ failures }) => failures)).toEqual([0, 0, 0]);
  });

  it('the layer that declared the deadline counts its expiry, and those below do not', async () => {
    const end = await startServer(hang);
    const { url, breakers } = await chain(3, end.url, (depth) =>
      depth === 0 ? { defaults: { deadline: 600 } } : trusting,
    );
    await fetch(url);
    expect(breakers().map(({ failures }) => failures)).toEqual([1, 0, 0]);
  });

  it('a service’s own deadline is an ordinary failure to the layers above', async () => {
    const end = await startServer(hang);
    const { url, breakers } = await chain(2, end.url, (depth) =>
      depth === 1 ? { defaults: { deadline: 50 } } : trusting,
    );
    await fetch(url, { headers: { 'x-request-timeout-ms': '10000' } });
    expect(breakers().map(({ failures }) => failures)).toEqual([3, 3]);
  });

  it(
    '1,000 requests with tiny deadlines through five trusting services open no circuit',
    { timeout: 120_000 },
    async () => {
      const end = await startServer((response) => setTimeout(() => response.end('ok'), 200));
      const { url, breakers, remaining } = await chain(5, end.url, () => trusting);
      const statuses = new Set();
      const client = async (id: number) => {
        for (let i = id; i < 1000; i += 5) {
          const response = await fetch(url, { headers: { 'x-request-timeout-ms': String(i % 100) } });
          statuses.add(response.status);
          await response.text();
        }
      };
      await Promise.all(times(5, client));
      expect([...statuses].filter((status) => status !== 502 && status !== 504)).toEqual([]);
      expect(remaining.length).toBeGreaterThan(500);
      expect(breakers()).toEqual(times(5, () => ({ state: 'closed', calls: 0, failures: 0 })));
    },
  );
});

describe('in one process', () => {
  async function nested(wrap: (error: Error) => Error) {
    const work = vi.fn((): Promise<unknown> => Promise.reject(connectionReset()));
    const wrapping = (call: Promise<unknown>) => call.catch((error) => Promise.reject(wrap(error)));
    @Injectable()
    class Layers {
      @Retry({ idempotent: true })
      async outer() {
        return wrapping(this.middle());
      }

      @Retry({ idempotent: true })
      async middle() {
        return wrapping(this.inner());
      }

      @Retry({ idempotent: true })
      async inner() {
        return work();
      }

      @Fallback(() => 'cached')
      async handled() {
        return this.inner();
      }

      @Retry()
      async afterHandled(next: () => unknown) {
        await this.handled();
        return next();
      }
    }
    const { service } = await bootService(Layers);
    fakeClock();
    return { service, work };
  }

  it.each([
    ['rethrown', (error: Error) => error],
    ['wrapped with a cause', (cause: Error) => new Error('wrapped', { cause })],
    ['wrapped with its code', (cause: Error) => Object.assign(new Error('wrapped', { cause }), { code: 'ECONNRESET' })],
    ['replaced', () => new Error('replaced')],
    ['replaced by a 5xx', () => new BadGatewayException()],
  ])('three nested methods make three calls when the error is %s', async (_, wrap) => {
    const { service, work } = await nested(wrap);
    await settle(service.outer());
    expect(work).toHaveBeenCalledTimes(3);
  });

  it('a failure that was handled does not stop the retry of another, and nothing retries inside that retry', async () => {
    const { service, work } = await nested((error) => error);
    const next = vi.fn(() => Promise.reject(refused()));
    await settle(service.afterHandled(next));
    expect([next.mock.calls.length, work.mock.calls.length]).toEqual([3, 5]);
  });

  it.each([
    ['refused', () => Promise.reject(refused())],
    ['an open circuit', () => Promise.reject(new CircuitOpenError('cache'))],
    ['a 404', () => Promise.reject(httpError(404))],
  ])('a nested failure that was caught (%s) does not make a later error safe or harmless', async (_, lookUp) => {
    const { call, registry, dep } = await subject('promise', { retry: true, breaker: true });
    const send = vi.fn(() => Promise.reject(new Error('no reply')));
    await settle(call(() => registry.execute('cache', lookUp).catch(send)));
    expect([send.mock.calls.length, dep.snapshot().breaker.failures]).toEqual([1, 1]);
  });

  it('one error object, thrown again by a later call, is retried afresh', async () => {
    const { service, work } = await nested((error) => error);
    work.mockRejectedValue(connectionReset());
    await settle(service.outer());
    await settle(service.outer());
    expect(work).toHaveBeenCalledTimes(6);
  });

  it('three deliveries of a job make five calls, not nine', async () => {
    const { service, work } = await nested((error) => error);
    for (const attempt of [1, 2, 3]) await settle(withCallContext({ attempt }, () => service.outer()));
    expect(work).toHaveBeenCalledTimes(5);
  });

  it.each([
    ['has no retry', { breaker: true }, refused, {}, 3],
    ['has one attempt', { retry: { attempts: 1 } }, refused, {}, 3],
    ['found it unsafe', { retry: true }, connectionReset, {}, 3],
    ['ran out of its own time', { retry: { jitter: 'none' }, deadline: 10 }, refused, {}, 3],
    ['ran out of budget', { retry: true }, refused, { budget: { capacity: 1, refillPerSecond: 0 } }, 1],
    ['met a long Retry-After', { retry: { maxElapsedMs: 10 } }, () => httpError(429, { 'retry-after': '1' }), {}, 1],
    ['opened its circuit', { retry: true, breaker: { minCalls: 1 } }, refused, {}, 1],
    ['overflowed its bulkhead', { bulkhead: { limit: 1, queue: 0 } }, refused, {}, 1],
  ] as const)('above a layer that %s, the outer makes %#', async (name, policies, error, dep, attempts) => {
    const { call, registry } = await subject('promise', policies, { dependencies: { dep } });
    if (name.includes('budget')) await settle(call(() => Promise.reject(refused())));
    if (name.includes('bulkhead')) void call(() => new Promise(() => undefined));
    const outer = vi.fn(async () =>
      call(() => Promise.reject(error())).catch(() => Promise.reject(new Error('wrapped'))),
    );
    await settle(errorOf(registry.execute('outer', outer, { retry: { idempotent: true } })));
    expect(outer).toHaveBeenCalledTimes(attempts);
  });
});
