import { Controller, Get } from '@nestjs/common';
import { CircuitBreaker, currentCall, Deadline, type ExecuteOptions, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { PLATFORMS, serve } from '../support/app.js';
import { refused } from '../support/errors.js';
import { STYLES, subject } from '../support/subject.js';
import { errorOf, never, settle, sleep, track } from '../support/time.js';

const failOnce = (error: unknown) => () => (currentCall()!.attempt === 1 ? Promise.reject(error) : never());

describe('our errors', () => {
  it.each<[ExecuteOptions, string]>([
    [{ deadline: 100 }, 'the call’s deadline of 100 ms'],
    [{ deadline: { attemptMs: 50 } }, 'the attempt’s deadline of 50 ms'],
    [{ deadline: { firstMs: 20 } }, 'firstMs of 20 ms'],
    [{ bulkhead: { limit: 1, queue: 0 } }, '1 of 1 slots in use, 0 queued, and no place for it in the queue'],
    [{ bulkhead: { limit: 1, maxWaitMs: 0 } }, '1 of 1 slots in use, 0 queued, and no time to wait'],
    [{ bulkhead: { limit: 1 } }, '1 of 1 slots in use, 0 queued, and it had waited as long as it could'],
    [{ rateLimit: { limit: 1, maxWaitMs: 0 } }, '1 in 1000 ms, with 0 queued and its turn at least 1000 ms away'],
  ])('under %j name the method and the limit, outside the message', async (policies, limit) => {
    const { call } = await subject('promise', policies);
    track(call(never));
    const { error } = await settle(call(never));
    expect(error).toMatchObject({ method: 'Client.promise', dependency: 'dep', limit });
    expect(error.stack).toBe(`${error.name}: ${error.message} (Client.promise on "dep": ${limit})`);
    expect(String(error)).toBe(error.stack);
    expect(error.message + JSON.stringify(error.getResponse())).not.toMatch(/Client|"dep"|\bms\b|slots/);
    expect(error.cause).toBeUndefined();
  });

  it('say whose deadline it was, and how little was left', async () => {
    const { call } = await subject('promise', { deadline: { ms: 1000, minMs: 80 } });
    const within = (timeoutMs: number) => settle(withCallContext({ timeoutMs }, () => call(never)));
    expect((await within(50)).error.limit).toBe('50 ms left of a deadline of 50 ms, and minMs is 80');
    expect((await within(90)).error.stack).toMatch(/: Deadline exceeded \(the context’s timeout of 90 ms\)$/);
  });

  it('leave other errors their stack traces', async () => {
    const { call } = await subject('promise', { deadline: 1 });
    await settle(call(never));
    expect(new Error('later').stack).toMatch(/\n +at /);
  });

  it.each(STYLES)('as %s, carry the failure that came before the timeout', async (style) => {
    const { call } = await subject(style, { retry: { idempotent: true }, deadline: { attemptMs: 50 } });
    const cause = refused();
    const { error } = await settle(call(failOnce(cause)));
    expect(error.code).toBe('DEADLINE_EXCEEDED');
    expect(error.cause).toBe(cause);
  });

  it('carry a nested call’s failure when an outer deadline passes', async () => {
    const { call } = await subject('promise', { retry: true });
    const cause = refused();
    const { error } = await settle(withCallContext({ timeoutMs: 500 }, () => call(failOnce(cause))));
    expect(error.cause).toBe(cause);
  });

  it('carry what opened the circuit, then the last failed probe, and never in JSON', async () => {
    const { call } = await subject('promise', { breaker: { minCalls: 1, openMs: 100 } });
    const [first, probe] = [Object.assign(refused(), { token: 'secret' }), refused()];
    await errorOf(call(() => Promise.reject(first)));
    const error = await errorOf(call(never));
    expect(error.cause).toBe(first);
    expect(error.limit).toBe('1 of 1 calls failed; last error: Error ECONNREFUSED');
    expect(JSON.stringify({ ...error })).not.toContain('secret');
    await settle(sleep(200).then(() => call(() => Promise.reject(probe))));
    expect((await errorOf(call(never))).cause).toBe(probe);
  });

  it('do not hand one caller’s Response to another', async () => {
    const { call } = await subject('promise', { breaker: { minCalls: 1 } });
    await call(() => new Response('private', { status: 503 }));
    const { cause } = await errorOf(call(never));
    expect(cause).toBeInstanceOf(Error);
    expect(cause).toMatchObject({ message: 'The method returned a 503 response', status: 503 });
  });

  it('are not retried for what their cause says', async () => {
    const { call } = await subject('promise', { retry: true, deadline: 100 });
    const { error: timeout } = await settle(call(failOnce(refused())));
    const work = vi.fn(() => Promise.reject(new Error('wrapped', { cause: timeout })));
    await settle(call(work));
    expect(timeout.cause.code).toBe('ECONNREFUSED');
    expect(work).toHaveBeenCalledOnce();
  });

  it.each(PLATFORMS)('reveal none of it in an HTTP body, on %s', async (platform) => {
    @Controller()
    class Secrets {
      @Get()
      @Deadline(20)
      @CircuitBreaker('vault')
      async read() {
        return never();
      }
    }
    const { url, registry } = await serve({ controllers: [Secrets] }, {}, platform);
    const timedOut = await (await fetch(url)).json();
    registry.get('vault').breaker.forceOpen();
    expect([timedOut, await (await fetch(url)).json()]).toEqual([
      { statusCode: 504, code: 'DEADLINE_EXCEEDED', message: 'Deadline exceeded' },
      { statusCode: 503, code: 'CIRCUIT_OPEN', message: 'A dependency is unavailable: circuit open' },
    ]);
  });
});
