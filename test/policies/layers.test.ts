import { BadGatewayException, Injectable } from '@nestjs/common';
import { CircuitOpenError, Fallback, Retry, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { bootService } from '../support/app.js';
import { connectionReset, httpError, refused } from '../support/errors.js';
import { subject } from '../support/subject.js';
import { errorOf, fakeClock, settle } from '../support/time.js';

describe('retries across layers in one process', () => {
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
