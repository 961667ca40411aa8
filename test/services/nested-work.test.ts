import { AsyncResource } from 'node:async_hooks';
import axios from 'axios';
import { breakwaterAxios, breakwaterFetch, currentCall, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { connectionReset, refused } from '../support/errors.js';
import { subject } from '../support/subject.js';
import { advance, never, settle, sleep, track } from '../support/time.js';
import { scriptedWire } from './scripted-wire.js';

const fail = () => Promise.reject(refused());

async function scene() {
  const { registry, eventsOf } = await subject('execute', {});
  const run = (name: string, policies: object, work: () => unknown) =>
    registry.execute(name, async () => work(), policies);
  async function lastReason(work: () => unknown, retry = {}) {
    const body = vi.fn(work);
    await settle(run('outer', { retry: { attempts: 2, ...retry } }, body));
    expect(body).toHaveBeenCalled();
    return eventsOf('retry-withheld').findLast(({ dependency }) => dependency === 'outer')?.reason;
  }
  return { ...scriptedWire(), run, lastReason, eventsOf };
}

describe('a nested call that timed out', () => {
  it.each([
    [{ idempotent: true }, 'attempts'],
    [{ idempotent: false }, 'still-running'],
  ])('with its read still open, under %j, ends its caller with %s', async (retry, reason) => {
    const { run, send, lastReason } = await scene();
    const inner = () => run('inner', { retry: { ...retry, attempts: 1 }, deadline: 10 }, () => (send('GET'), never()));
    expect(await lastReason(() => inner().catch(fail))).toBe(reason);
  });

  it('is not taken for one that is idempotent and still awaited', async () => {
    const { run, send, lastReason } = await scene();
    const inner = () => run('inner', { retry: { idempotent: true } }, () => (send('GET'), never()));
    expect(await lastReason(() => (track(inner()), fail()))).toBe('still-running');
  });

  it.each([
    ['a 200', 'still-running', (request: any) => request.answer(200)],
    ['a 500', 'still-running', (request: any) => request.answer(500)],
    ['an abort', 'attempts', (request: any) => request.fail(AbortSignal.abort().reason)],
  ])('as an attempt, and whose request then ends with %s, is given up with %s', async (_, reason, end) => {
    const { run, send, eventsOf } = await scene();
    const work = async () => {
      const request = send('GET');
      await sleep(20);
      end(request);
    };
    const policies = { retry: { attempts: 2, backoff: () => 50 }, deadline: { attemptMs: 10 } };
    expect((await settle(run('outer', policies, work))).error.code).toBe('DEADLINE_EXCEEDED');
    expect(eventsOf('retry-withheld').map((event) => event.reason)).toEqual([reason]);
  });
});

it.each([
  [{ idempotent: true }, undefined, 'attempts'],
  [{ idempotent: true }, 'mine', 'unkeyed-write'],
  [{ idempotent: true, idempotencyKey: true }, undefined, 'unkeyed-write'],
  [{}, undefined, 'unkeyed-write'],
])('a write under %j, with the user’s key %s, ends the call around it with %s', async (retry, key, reason) => {
  const { run, announce, lastReason } = await scene();
  const work = () => run('inner', { retry }, () => announce('a', { key }).end(200)).then(fail);
  for (const idempotencyKey of [undefined, 'job'])
    expect(await withCallContext({ idempotencyKey }, () => lastReason(work))).toBe(reason);
});

it('reading a key vouches for nothing', async () => {
  const { lastReason } = await scene();
  const work = () => Promise.reject(new Error(currentCall()!.idempotencyKey));
  expect(await lastReason(work, { idempotencyKey: true })).toBe('not-idempotent');
});

it.each([
  [{ idempotencyKey: true }, 'attempts'],
  [{}, 'unkeyed-write'],
])('a failure in sendWithKey, in a job with a key and under %j, ends with %s', async (retry, reason) => {
  const { lastReason } = await scene();
  const work = () => currentCall()!.sendWithKey((key) => Promise.reject(new Error(key)));
  expect(await withCallContext({ idempotencyKey: 'job' }, () => lastReason(work, retry))).toBe(reason);
});

it('a straggler of an attempt that was retried belongs to it, and may not write without a key', async () => {
  const { run, announce } = await scene();
  const stragglers: any[] = [];
  const work = () => (stragglers.push(AsyncResource.bind(() => announce('a'))), fail());
  await settle(run('outer', { retry: { attempts: 2 } }, work));
  await expect(stragglers[0]().response).rejects.toThrow('execute: a write without an idempotency key was not sent');
  expect(stragglers[1]().isSent).toBe(true);
  await advance(30_000);
  expect(stragglers[0]().isSent).toBe(true);
});

it('such a straggler may write if its method is idempotent', async () => {
  const { run, announce } = await scene();
  const stragglers: any[] = [];
  const work = () => (stragglers.push(AsyncResource.bind(() => announce('a'))), fail());
  await settle(run('outer', { retry: { attempts: 2, idempotent: true } }, work));
  expect(stragglers[0]().isSent).toBe(true);
});

it('while a retry owes a payload, a nested call that is past its first request may not send it under another key', async () => {
  const { run, announce } = await scene();
  const work = () => (currentCall()!.attempt > 1 ? sleep(100) : announce('a').end(connectionReset()).then(fail));
  track(run('outer', { retry: { idempotencyKey: true } }, work));
  await advance(20);
  const read = () => announce(undefined, { method: 'GET' }).end(200);
  const write = () =>
    run('inner', { retry: { idempotencyKey: true, attempts: 1 } }, () => read().then(() => announce('a').end(201)));
  const other = track(run('other', {}, write));
  await advance(100);
  expect(other.error?.message).toContain('may be the retry of');
});

it('outside a call fetch gets its arguments untouched, unless a retry owes a payload', async () => {
  const { run, announce } = await scene();
  const init = { method: 'POST', body: 'b' };
  const work = () => (currentCall()!.attempt > 1 ? sleep(100) : announce('a').end(connectionReset()).then(fail));
  track(run('outer', { retry: { idempotencyKey: true } }, work));
  await advance(20);
  const sent = vi.spyOn(globalThis, 'fetch').mockClear().mockResolvedValue(new Response());
  await breakwaterFetch('http://a.test', init);
  await advance(100);
  await breakwaterFetch('http://a.test', init);
  expect(sent.mock.calls.map(([, given]) => given === init)).toEqual([false, true]);
});

it.each([
  [{ baseURL: 'http://a.test/v1', url: '/x' }, 'http://a.test', '/v1/x'],
  [{ baseURL: 'http://a.test/v1/', url: '/x' }, 'http://a.test', '/v1/x'],
  [{ baseURL: 'http://a.test/v1', url: 'x/y' }, 'http://a.test', '/v1/x/y'],
  [{ baseURL: 'http://a.test/v1' }, 'http://a.test', '/v1'],
  [{ baseURL: 'http://a.test/v1', url: 'http://b.test/x' }, 'http://b.test', '/x'],
  [{ url: 'http://b.test/x' }, 'http://b.test', '/x'],
  [{ url: 'http://[' }, '', 'http://['],
])('a read of axios with %j is known by where it goes', async (config, origin, path) => {
  const ignoreRequests = vi.fn(() => false);
  const { call } = await subject('execute', {}, { dependencies: { dep: { ignoreRequests } } });
  const adapter = async (sent: any) => ({ status: 200, statusText: '', headers: {}, data: '', config: sent });
  await call(() => breakwaterAxios(axios.create({ adapter })).request(config));
  expect(ignoreRequests).toHaveBeenCalledWith({ method: 'GET', url: origin + path });
});
