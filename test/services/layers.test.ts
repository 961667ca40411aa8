import { BadGatewayException, Controller, Get, Injectable } from '@nestjs/common';
import {
  type BreakwaterOptions,
  breakwaterFetch,
  CircuitBreaker,
  currentCall,
  Deadline,
  Dependency,
  Retry,
} from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { PLATFORMS, serve } from '../support/app.js';
import { answer, hang, startServer } from '../support/server.js';
import { times } from '../support/time.js';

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
