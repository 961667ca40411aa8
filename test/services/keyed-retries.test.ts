import { breakwaterFetch, currentCall, withCallContext } from 'nestjs-breakwater';
import { lastValueFrom, throwError } from 'rxjs';
import { expect, it, vi } from 'vitest';
import { Slot } from '../../lib/effects/keys/slots.js';
import { refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { answer, startServer } from '../support/server.js';
import { liveSubject, subject } from '../support/subject.js';
import { settle, sleep } from '../support/time.js';

const keyed = () => liveSubject('promise', { retry: { delayMs: 0, idempotencyKey: () => 'order-1' } });

it('an error of sendWithKey that says nothing is judged by the request that was seen to fail', async () => {
  const { url, hits } = await startServer(answer(503), answer(201));
  const { call } = await keyed();
  const send = async (key: string) => {
    const response = await fetch(url, { method: 'POST', body: key });
    if (!response.ok) throw new Error('says nothing');
    return response.status;
  };
  expect(await call(() => currentCall()!.sendWithKey(send))).toBe(201);
  expect(hits.map(({ body }) => body)).toEqual(['order-1', 'order-1']);
});

it('a retry that has sent its first write again may still not change the key of its second', async () => {
  const { url, hits } = await startServer(answer(201), answer(503), answer(201));
  const { call } = await keyed();
  const post = (body: string) => breakwaterFetch(url, { method: 'POST', body });
  const response = await call(async () => {
    await post('first');
    return withCallContext({ idempotencyKey: crypto.randomUUID() }, () => post('second'));
  });
  expect([response.status, hits.map(({ body }) => body)]).toEqual([503, ['first', 'second', 'first']]);
  expect(ourLogs()).toEqual([expect.stringContaining('changed between attempts')]);
});

it('the fallback answers for an Observable of sendWithKey that was turned away', async () => {
  const { call } = await subject('promise', { retry: { idempotencyKey: () => 'order-1' }, fallback: () => 'default' });
  const result = await settle(call(() => lastValueFrom(currentCall()!.sendWithKey(() => throwError(refused)))));
  expect(result.value).toBe('default');
});

it('a callback of sendWithKey that throws at once gives a rejection, and is retried', async () => {
  const { call } = await subject('promise', { retry: { idempotencyKey: () => 'order-1' } });
  const error = refused();
  const send = vi.fn((): string => {
    throw error;
  });
  const result = await settle(call(() => currentCall()!.sendWithKey(send)));
  expect([result.error, send.mock.calls.length]).toEqual([error, 3]);
});

it('a sendWithKey that is under way when another branch fails gets its answer before the retry', async () => {
  const { call } = await subject('promise', { retry: { delayMs: 0, idempotencyKey: () => 'order-1' } });
  const steps: string[] = [];
  const send = () =>
    currentCall()!
      .sendWithKey(() => sleep(30))
      .then(() => steps.push('sent'));
  const work = () =>
    currentCall()!.attempt > 1 ? steps.push('retried') : Promise.all([send(), Promise.reject(refused())]);
  await settle(call(work));
  expect(steps).toEqual(['sent', 'retried']);
});

it.each([{ breaker: true }, { retry: true }])(
  'a method with %j and no key function may use a key of its own twice',
  async (policies) => {
    const { url, hits } = await startServer(answer(201));
    const { call } = await liveSubject('promise', policies);
    const post = (body: string) =>
      breakwaterFetch(url, { method: 'POST', body, headers: { 'idempotency-key': 'mine' } });
    await call(() => post('a').then(() => post('b')));
    expect(hits.map(({ body }) => body)).toEqual(['a', 'b']);
  },
);

it('an idempotent method may change its payload under a key that it inherits', async () => {
  const { url, hits } = await startServer(answer(503), answer(201));
  const { call } = await liveSubject('promise', { retry: { delayMs: 0, idempotent: true } });
  const post = () => breakwaterFetch(url, { method: 'POST', body: `try ${hits.length + 1}` });
  await withCallContext({ idempotencyKey: 'job' }, () => call(post));
  expect(hits.map(({ body }) => body)).toEqual(['try 1', 'try 2']);
});

it.each([
  ['answers if the request that sendWithKey made was turned away', true, 'default'],
  ['does not answer if only an earlier request was', false, 'failed'],
])('after an error that says nothing, the fallback %s', async (_, isInside, result) => {
  const { url } = await startServer(answer(429));
  const { call } = await liveSubject('promise', {
    retry: { attempts: 1, idempotencyKey: () => 'order-1' },
    fallback: () => 'default',
  });
  const work = async () => {
    if (!isInside) await fetch(url);
    await currentCall()!.sendWithKey(async () => {
      if (isInside) await fetch(url, { method: 'POST' });
      throw new Error('says nothing');
    });
  };
  expect(await call(work).catch(() => 'failed')).toBe(result);
});

it.each([
  ['in doubt', 'unknown', 'other', false],
  ['in doubt', 'unknown', 'same', true],
  ['refused', 'refused', 'other', true],
])('a request that brings the key of a write %s (%s) with %s content keeps it: %s', (_, kind, identity, keeps) => {
  const slot = new Slot('key', 'POST /charges', 'same', { kind } as any);
  expect(slot.claim({ isReadable: true, identity } as any)).toBe(keeps);
});

it('a request loses its key once an equal write has been given it', () => {
  const slot = Object.assign(new Slot('key', 'POST /charges', 'same', { kind: 'refused' }), { displaced: 1 });
  slot.take();
  const claim = () => slot.claim({ isReadable: true, identity: 'same' } as any);
  expect([claim(), claim()]).toEqual([false, true]);
});
