import { currentCall, definePolicy, markWrite } from 'nestjs-breakwater';
import { catchError, type Observable, of, tap, timeout } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { connectionReset, httpError, refused } from '../support/errors.js';
import { subject } from '../support/subject.js';
import { advance, never, settle, sleep } from '../support/time.js';

const withPolicy = (step: (next: Observable<unknown>) => Observable<unknown>) =>
  subject('promise', { custom: [definePolicy({ name: 'own', order: 120, operator: () => step })()] });

describe('a policy that tries again once its caller has been answered', () => {
  function later(next: Observable<unknown>) {
    setTimeout(() => next.subscribe({ error: () => undefined }), 50);
    return of('queued');
  }

  it.each([
    ['runs work that was turned away', refused, 2],
    ['does not run work that may have taken effect', connectionReset, 1],
    ['does not run work that got a 503', () => httpError(503), 1],
  ])('%s', async (_, error, runs) => {
    const { call } = await withPolicy((next) => next.pipe(catchError(() => later(next))));
    const work = vi.fn(() => Promise.reject(error()));
    expect(await call(work)).toBe('queued');
    await advance(100);
    expect(work).toHaveBeenCalledTimes(runs);
  });

  it('does not run work that it walked away from, although that has ended', async () => {
    const { call } = await withPolicy((next) => next.pipe(timeout({ first: 10, with: () => later(next) })));
    const work = vi.fn(() => sleep(20));
    expect((await settle(call(work))).value).toBe('queued');
    await advance(100);
    expect(work).toHaveBeenCalledTimes(1);
  });
});

it('a policy that walks away from an attempt gets no second one, and its caller is told why', async () => {
  const { call } = await withPolicy((next) => next.pipe(timeout({ first: 10, with: () => next })));
  const work = vi.fn(never);
  const { error } = await settle(call(work));
  expect(error.message).toMatch(/was not run again, since that is not safe.*idempotent: true/);
  expect(work).toHaveBeenCalledTimes(1);
});

it.each([
  [true, [undefined, 'us']],
  [false, [undefined]],
])('after a keyed write, a method that is idempotent (%s) runs at the targets %j', async (idempotent, expected) => {
  const elsewhere = (next: Observable<unknown>, call: any) => next.pipe(catchError(() => call.fork({ target: 'us' })));
  const custom = [definePolicy({ name: 'own', order: 120, operator: () => elsewhere })()];
  const { call } = await subject('promise', { custom, retry: { attempts: 1, idempotent, idempotencyKey: true } });
  const targets: unknown[] = [];
  const send = () => currentCall()!.sendWithKey(async () => targets.push(currentCall()!.target));
  await settle(call(() => send().then(() => Promise.reject(refused()))));
  expect(targets).toEqual(expected);
});

it('a write that a policy walked away from is not made at another target, and the refusal is local and final', async () => {
  const error = vi.fn();
  const elsewhere = (next: Observable<unknown>, call: any) =>
    next.pipe(timeout({ first: 10, with: () => call.fork({ target: 'us' }) }), tap({ error }));
  const { call } = await subject('promise', {
    custom: [definePolicy({ name: 'own', order: 120, operator: () => elsewhere })()],
  });
  const work = vi.fn(() => (markWrite(), never()));
  expect((await settle(call(work))).error.message).toContain('that is not safe (unkeyed-write)');
  expect([work.mock.calls.length, error.mock.calls]).toMatchObject([
    1,
    [[{ outcome: { kind: 'local', final: true } }]],
  ]);
});

it('a stage that goes to another target after a write that succeeded is told why it may not', async () => {
  const Mirror = definePolicy({
    name: 'Mirror',
    order: 250,
    stage: () => ({
      run: (call) => void call.proceed({ onValue: (_, run) => (run.takeOver(), void call.proceed(undefined, 'us')) }),
    }),
  });
  const { call } = await subject('promise', { custom: [Mirror()] });
  const work = vi.fn(() => markWrite());
  expect((await settle(call(work))).error.message).toContain('that is not safe (unkeyed-write)');
  expect(work).toHaveBeenCalledTimes(1);
});
