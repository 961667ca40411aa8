import { AsyncResource } from 'node:async_hooks';
import axios from 'axios';
import { breakwaterAxios, breakwaterFetch, currentCall, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { activeScope } from '../../lib/core/storage.js';
import { knownLog } from '../../lib/effects/log.js';
import { isAnyPayloadOwed, requestsOf } from '../../lib/effects/index.js';
import { refused } from '../support/errors.js';
import { subject } from '../support/subject.js';
import { advance, never, settle, sleep, track } from '../support/time.js';
import { scriptedWire } from './scripted-wire.js';

const fail = () => Promise.reject(refused());

async function scene() {
  const { registry, eventsOf } = await subject('execute', {});
  const run = (name: string, policies: object, work: () => unknown) =>
    registry.execute(name, async () => work(), policies);
  async function lastReason(work: () => unknown, retry = {}) {
    await settle(run('outer', { retry: { attempts: 2, ...retry } }, work));
    return eventsOf('retry-withheld').findLast(({ dependency }) => dependency === 'outer')?.reason;
  }
  return { ...scriptedWire(), run, lastReason };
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
    ['a 200', (request: any) => request.answer(200), true],
    ['a 500', (request: any) => request.answer(500), true],
    ['an abort', (request: any) => request.fail(AbortSignal.abort().reason), false],
  ])('marks its attempt as gone on if its request then ends with %s', async (_, end, hasGoneOn) => {
    const { run, send } = await scene();
    let ledger: any;
    const work = async () => {
      const request = send('GET');
      ledger = knownLog(activeScope());
      await sleep(20);
      end(request);
    };
    track(run('inner', { deadline: 10 }, work));
    await advance(20);
    expect([ledger.outlivedCancellation, ledger.pending.size]).toEqual([hasGoneOn, 0]);
  });
});

it.each([
  [{ idempotent: true }, undefined, 0],
  [{ idempotent: true }, 'mine', 1],
  [{ idempotent: true, idempotencyKey: true }, undefined, 1],
  [{}, undefined, 1],
])('a write under %j, with the user’s key %s, counts as %i for the context around it', async (retry, key, writes) => {
  const { run, announce } = await scene();
  for (const idempotencyKey of [undefined, 'job']) {
    await withCallContext({ idempotencyKey }, async () => {
      await run('inner', { retry }, () => announce('a', { key }).exchange.succeed());
      expect(knownLog(activeScope())?.writes.count ?? 0).toBe(writes);
    });
  }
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
  expect(stragglers[0]).toThrow('execute: a write without an idempotency key was not sent');
  expect(stragglers[1]).not.toThrow();
  await advance(30_000);
  expect(stragglers[0]).not.toThrow();
});

it('such a straggler may write if its method is idempotent', async () => {
  const { run, announce } = await scene();
  const stragglers: any[] = [];
  const work = () => (stragglers.push(AsyncResource.bind(() => announce('a'))), fail());
  await settle(run('outer', { retry: { attempts: 2, idempotent: true } }, work));
  expect(stragglers[0]).not.toThrow();
});

it('outside a call fetch gets its arguments untouched, unless a retry owes a payload', async () => {
  const { run, announce } = await scene();
  const sent = vi.spyOn(globalThis, 'fetch').mockResolvedValue(new Response());
  const init = { method: 'POST', body: 'b' };
  const work = () =>
    currentCall()!.attempt > 1 ? sleep(100) : (announce('a').exchange.fail({}, { kind: 'unknown' }), fail());
  track(run('outer', { retry: { idempotencyKey: true } }, work));
  await advance(20);
  await breakwaterFetch('http://a.test', init);
  await advance(100);
  await breakwaterFetch('http://a.test', init);
  expect([isAnyPayloadOwed(), sent.mock.calls.map(([, given]) => given === init)]).toEqual([false, [false, true]]);
});

it.each([
  [{ baseURL: 'http://a.test/v1', url: '/x' }, 'http://a.test', '/v1/x'],
  [{ baseURL: 'http://a.test/v1/', url: '/x' }, 'http://a.test', '/v1/x'],
  [{ baseURL: 'http://a.test/v1', url: 'x/y' }, 'http://a.test', '/v1/x/y'],
  [{ baseURL: 'http://a.test/v1' }, 'http://a.test', '/v1'],
  [{ baseURL: 'http://a.test/v1', url: 'http://b.test/x' }, 'http://b.test', '/x'],
  [{ url: 'http://b.test/x' }, 'http://b.test', '/x'],
  [{ url: 'http://[' }, '', 'http://['],
])('a read of axios with %j is known by where it goes', async (config, origin, path) =>
  (await scene()).run('dep', {}, async () => {
    const adapter = async (sent: any) => ({ status: 200, statusText: '', headers: {}, data: '', config: sent });
    await breakwaterAxios(axios.create({ adapter })).request(config);
    expect(requestsOf(activeScope()!)[0]!.line).toMatchObject({ verb: 'GET', origin, path, idempotent: true });
  }),
);
