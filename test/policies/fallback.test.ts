import { CircuitOpenError, currentCall, DeadlineExceededError, withCallContext } from 'nestjs-breakwater';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { connectionReset, httpError, refused } from '../support/errors.js';
import { STYLES, subject } from '../support/subject.js';
import { advance, never, settle, sleep, track } from '../support/time.js';

const post = (error: Error) => Object.assign(error, { config: { method: 'post', headers: {} } });

describe.each(STYLES)('fallback (%s)', (style) => {
  it('runs once, after the retries, with the last error', async () => {
    const fallback = vi.fn((error) => `cached after ${error.message}`);
    const { call, eventsOf } = await subject(style, { fallback, retry: true });
    const work = vi.fn(() => Promise.reject(refused()));
    expect((await settle(call(work))).value).toBe('cached after refused');
    expect([work.mock.calls.length, fallback.mock.calls.length]).toEqual([3, 1]);
    expect(eventsOf('fallback')).toMatchObject([{ dependency: 'dep', error: { code: 'ECONNREFUSED' } }]);
  });

  it.each([
    ['a refusal', refused, true],
    ['a reset', connectionReset, true],
    ['a 429', () => httpError(429), true],
    ['an open circuit', () => new CircuitOpenError('other'), true],
    ['a refused POST', () => post(refused()), true],
    ['a POST whose outcome is unknown', () => post(connectionReset()), false],
    ['a POST that got a bare 503', () => post(httpError(503)), false],
    ['a 404', () => httpError(404), false],
    ['a bug', () => new ReferenceError('x'), false],
  ])('after %s (%#)', async (_, error, covered) => {
    const { call } = await subject(style, { fallback: () => 'backup' });
    expect((await settle(call(() => Promise.reject(error())))).value).toBe(covered ? 'backup' : undefined);
  });

  it('does not cover a refusal that follows a keyed write in doubt', async () => {
    const { call } = await subject(style, { fallback: () => 'backup', retry: { idempotencyKey: true } });
    const attempt = () => currentCall()!.attempt;
    const work = () =>
      currentCall()!.sendWithKey(() => Promise.reject(attempt() === 1 ? connectionReset() : refused()));
    expect((await settle(call(work))).error.code).toBe('ECONNREFUSED');
  });

  it('does not cover the unknown outcome of a method that has a key, although no write was seen', async () => {
    const { call } = await subject(style, { fallback: () => 'backup', retry: { idempotencyKey: true } });
    expect((await settle(call(() => Promise.reject(connectionReset())))).error.code).toBe('ECONNRESET');
  });

  it('covers what `when` chooses, and only that', async () => {
    const { call } = await subject(style, {
      fallback: { handler: () => 'none', when: (e) => e.response?.status === 404 },
    });
    expect((await settle(call(() => Promise.reject(httpError(404))))).value).toBe('none');
    expect((await settle(call(() => Promise.reject(refused())))).state).toBe('rejected');
  });

  it('never covers a caller that left', async () => {
    const { call } = await subject(style, { fallback: { handler: () => 'backup', when: () => true } });
    expect((await settle(withCallContext({ signal: AbortSignal.abort() }, () => call(never)))).state).toBe('rejected');
  });

  it('runs once for a timeout followed by a late rejection', async () => {
    const fallback = vi.fn(() => 'backup');
    const { call } = await subject(style, { fallback, deadline: 100 });
    const result = track(call(() => sleep(200).then(() => Promise.reject(refused()))));
    await advance(300);
    expect(result.value).toBe('backup');
    expect(fallback.mock.calls.map((args: unknown[]) => args[0])).toEqual([expect.any(DeadlineExceededError)]);
  });

  it.each([
    ['its own', undefined],
    ['a context’s', 50],
  ])('makes protected calls outside the expired deadline (%s)', async (_, timeoutMs) => {
    const fallback = () => built.registry.execute('cache', (inner) => sleep(500).then(() => inner.remainingMs));
    const built = await subject(style, { fallback, deadline: 100 });
    expect((await settle(withCallContext({ timeoutMs }, () => built.call(never)))).value).toBe(Infinity);
  });

  it('does not run for an outer attempt that has been cut off', async () => {
    const fallback = vi.fn();
    const { call, registry } = await subject(style, { fallback });
    await settle(registry.execute('outer', async () => call(never), { deadline: 100 }));
    expect(fallback).not.toHaveBeenCalled();
  });

  it.each([
    ['a Promise', async () => 'backup', 'backup'],
    ['an Observable', () => of('backup'), 'backup'],
    ['an array', () => [1, 2], [1, 2]],
  ])('may return %s', async (_, fallback, expected) => {
    const { call, dep } = await subject(style, { fallback, breaker: true });
    dep.breaker.forceOpen();
    expect(await call(never)).toEqual(expected);
  });

  it('gives the caller its own error', async () => {
    const error = new Error('no cache either');
    const { call } = await subject(style, { fallback: () => Promise.reject(error) });
    expect((await settle(call(() => Promise.reject(refused())))).error).toBe(error);
  });
});
