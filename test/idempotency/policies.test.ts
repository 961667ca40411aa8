import { Controller, Post, RequestTimeoutException, Res, UseInterceptors } from '@nestjs/common';
import {
  breakwaterFetch,
  Bulkhead,
  CircuitBreaker,
  Deadline,
  Fallback,
  Idempotent,
  type BreakwaterOptions,
} from 'nestjs-breakwater';
import { defer, map, type Observable, merge, mergeMap, Subject, take, throwError } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { boot } from '../support/app.js';
import { until } from '../support/redis.js';
import { deferred } from '../support/time.js';
import { post, postWhenFree, SETUPS, starter } from './support.js';

class User {
  name = 'ann';
  password = 'secret';
}

describe.each(SETUPS)('@Idempotent with policies, on $platform with the $store store', (setup) => {
  async function routes(options?: BreakwaterOptions) {
    const gate = deferred<any>();
    const state = { runs: 0, fallbacks: 0 };
    const work = () => (state.runs++, gate.promise);
    const timeUp = new Subject<void>();
    const timeout = {
      intercept: (_: unknown, next: any) =>
        merge(next.handle(), timeUp.pipe(mergeMap(() => throwError(() => new RequestTimeoutException())))).pipe(
          take(1),
        ),
    };
    const hidePassword = {
      intercept: (_: unknown, next: any) =>
        next.handle().pipe(map((value) => ({ data: value instanceof User ? { name: value.name } : value }))),
    };
    const failingFallback = () => Promise.reject(new Error(`fallback ${++state.fallbacks}`));
    @Controller()
    class Routes {
      @Post('above') @Idempotent() @Deadline(20) async above() {
        return work();
      }
      @Post('below') @Deadline(20) @Idempotent() below() {
        return work();
      }
      @Post('serialized') @Idempotent() @UseInterceptors(hidePassword) @Deadline(20) async serialized() {
        return work();
      }
      @Post('manual') @Idempotent() @Deadline(20) async manual(@Res() _response: any) {
        await work();
      }
      @Post('fallback') @Idempotent() @Deadline(20) @Fallback(async () => ({ queued: true })) async fallback() {
        return work();
      }
      @Post('plain') @Idempotent() async plain() {
        return work();
      }
      @Post('observable') @Idempotent() observable(): Observable<unknown> {
        return defer(work);
      }
      @Post('timeout') @Idempotent() @UseInterceptors(timeout) async timeout() {
        return work();
      }
      @Post('guarded') @Idempotent() @CircuitBreaker('bank') @Bulkhead({ limit: 1, queue: 0 }) async guarded() {
        return work();
      }
      @Post('backup') @Idempotent() @CircuitBreaker('bank') @Fallback(failingFallback) async backup() {}
      @Post('nested') @Idempotent() async nested() {
        state.runs++;
        return served.registry.execute('bank', async () => 'paid', { breaker: {} });
      }
    }
    const served: any = await starter(setup)(Routes, options);
    return { gate, state, timeUp, url: served.url as string, registry: served.registry };
  }

  const LATE = { status: 201, json: { id: 7 }, replayed: true };

  it.each(['above', 'below'])(
    'holds the key past a @Deadline written %s it, and keeps the late result',
    async (path) => {
      const { gate, state, url } = await routes();
      const first = await post(`${url}/${path}`);
      expect(first.status).toBe(504);
      expect(first.headers).not.toHaveProperty('x-should-retry');
      expect((await post(`${url}/${path}`)).status).toBe(409);
      gate.resolve({ id: 7 });
      expect(await postWhenFree(`${url}/${path}`)).toMatchObject(LATE);
      expect(state.runs).toBe(1);
    },
  );

  it('replays the 504 if the late handler fails', async () => {
    const { gate, state, url } = await routes();
    await post(`${url}/above`);
    gate.reject(new Error('late'));
    const repeat = await postWhenFree(`${url}/above`);
    expect(repeat).toMatchObject({ status: 504, replayed: true, headers: { 'x-should-retry': 'false' } });
    expect(state.runs).toBe(1);
  });

  it.each([
    ['plain data goes through the interceptors', 'serialized', { id: 7 }, { data: { id: 7 } }],
    ['an instance is kept where no interceptor would see it', 'above', new User(), { ...new User() }],
    ['an instance that one might trim is not', 'serialized', new User(), { code: 'IDEMPOTENCY_RESPONSE_NOT_KEPT' }],
    ['nor is the result of a handler with @Res()', 'manual', undefined, { code: 'IDEMPOTENCY_RESPONSE_NOT_KEPT' }],
    ['a fallback’s answer stands', 'fallback', { id: 7 }, { queued: true }],
  ])('of late results, %s', async (_, path, value, expected) => {
    const { gate, url } = await routes();
    await post(`${url}/${path}`);
    expect((await post(`${url}/${path}`)).status).toBe(409);
    gate.resolve(value);
    expect((await postWhenFree(`${url}/${path}`)).json).toMatchObject(expected);
  });

  it('holds the key past the caller’s deadline', async () => {
    const { gate, state, url } = await routes({ inbound: { trustDeadline: true, cancelWrites: true } });
    // On a loaded machine the time may run out before the handler starts, which leaves the key free.
    await until(async () => {
      expect((await post(`${url}/plain`, { headers: { 'x-request-timeout-ms': '100' } })).status).toBe(504);
      expect(state.runs).toBe(1);
    });
    expect((await post(`${url}/plain`)).status).toBe(409);
    gate.resolve({ id: 7 });
    expect(await postWhenFree(`${url}/plain`)).toMatchObject(LATE);
  });

  it('does not run an Observable again that the caller’s deadline stopped', async () => {
    const { state, url } = await routes({ inbound: { trustDeadline: true, cancelWrites: true } });
    await until(async () => {
      await post(`${url}/observable`, { headers: { 'x-request-timeout-ms': '100' } });
      expect(state.runs).toBe(1);
    });
    expect(await postWhenFree(`${url}/observable`)).toMatchObject({ status: 504, replayed: true });
  });

  it('holds the key past an interceptor’s timeout', async () => {
    const { gate, state, timeUp, url } = await routes();
    const first = post(`${url}/timeout`);
    await until(() => expect(state.runs).toBe(1));
    timeUp.next();
    expect((await first).status).toBe(408);
    expect((await post(`${url}/timeout`)).status).toBe(409);
    gate.resolve({ id: 7 });
    expect(await postWhenFree(`${url}/timeout`)).toMatchObject(LATE);
  });

  it.each([
    ['observable', false],
    ['plain', true],
  ])('keeps the result of the %s handler after a disconnect (cancelOnDisconnect: %s)', async (path, cancels) => {
    const { gate, state, url } = await routes({ inbound: { cancelOnDisconnect: cancels, cancelWrites: cancels } });
    const caller = new AbortController();
    const first = post(`${url}/${path}`, { signal: caller.signal });
    await until(() => expect(state.runs).toBe(1));
    caller.abort();
    await expect(first).rejects.toThrow();
    expect((await post(`${url}/${path}`)).status).toBe(409);
    gate.resolve({ id: 7 });
    expect(await postWhenFree(`${url}/${path}`)).toMatchObject(LATE);
  });

  it('leaves the key free when the route’s own circuit or bulkhead refuses', async () => {
    const { gate, state, url, registry } = await routes();
    const holder = post(`${url}/guarded`, { key: 'holder' });
    await until(() => expect(state.runs).toBe(1));
    expect((await post(`${url}/guarded`)).json.code).toBe('BULKHEAD_FULL');
    gate.resolve({ id: 7 });
    await holder;
    registry.get('bank').breaker.forceOpen();
    expect(await post(`${url}/guarded`)).toMatchObject({
      json: { code: 'CIRCUIT_OPEN' },
      headers: { 'retry-after': '5' },
    });
    registry.get('bank').breaker.reset();
    expect(await post(`${url}/guarded`)).toMatchObject({ status: 201, replayed: false });
  });

  it('keeps the key once its fallback has run, though a circuit refused', async () => {
    const { state, url, registry } = await routes();
    registry.get('bank').breaker.forceOpen();
    await post(`${url}/backup`);
    expect([(await post(`${url}/backup`)).replayed, state.fallbacks]).toEqual([true, 1]);
  });

  it('runs the handler again if its first step met an open circuit', async () => {
    const { state, url, registry } = await routes();
    registry.get('bank').breaker.forceOpen();
    expect((await post(`${url}/nested`)).status).toBe(503);
    registry.get('bank').breaker.reset();
    expect([await postWhenFree(`${url}/nested`), state.runs]).toMatchObject([{ status: 201, replayed: false }, 2]);
  });

  it('gives a retrying breakwaterFetch the one result, after a 504 and a 409', async () => {
    const { gate, state, url } = await routes();
    const { registry, events } = await boot({});
    const statuses: number[] = [];
    const pay = async () => {
      const response = await breakwaterFetch(`${url}/above`, { method: 'POST' });
      if (statuses.push(response.status) === 2) gate.resolve({ id: 7 });
      return response;
    };
    const response = await registry.execute('payments', pay, { retry: { idempotencyKey: true } });
    expect(await response.json()).toEqual({ id: 7 });
    expect(statuses).toEqual([504, 409, 201]);
    expect(events.at(-1)).toMatchObject({ type: 'retry', delayMs: 1000 });
    expect(state.runs).toBe(1);
  });
});
