import { breakwaterFetch, currentCall, withCallContext } from 'nestjs-breakwater';
import Stripe from 'stripe';
import { describe, expect, it, vi } from 'vitest';
import { ourLogs } from '../support/logs.js';
import { collectGarbage } from '../support/memory.js';
import { kindOf } from '../support/outcomes.js';
import { answer, hang, type Hit, startServer } from '../support/server.js';
import { liveSubject, STYLES } from '../support/subject.js';
import { deferred, errorOf, sleep, times } from '../support/time.js';

const postsIn = (hits: Hit[]) => hits.filter(({ method }) => method === 'POST');
const check = (response: Response) => (response.ok ? response.text() : Promise.reject(new Error('says nothing')));

describe.each(STYLES)('a failed attempt that is still running (%s)', (style) => {
  const timed = (retry = {}) => liveSubject(style, { retry: { delayMs: 0, ...retry }, deadline: { attemptMs: 150 } });

  it('is not retried while a read that nothing stopped may lead on to a write', async () => {
    const answered = deferred();
    const json = answer(200, {}, '{}');
    const server = await startServer((...args) => answered.promise.then(() => json(...args)), json);
    const { port } = new URL(server.url);
    const stripe = new Stripe('key', { host: '127.0.0.1', port, protocol: 'http', maxNetworkRetries: 0 });
    const { call, eventsOf } = await timed();
    const charged = deferred<unknown>();
    await errorOf(call(() => stripe.customers.retrieve('7').then(() => charged.resolve(stripe.charges.create({})))));
    answered.resolve();
    await charged.promise;
    expect([postsIn(server.hits).length, eventsOf('retry-withheld')]).toMatchObject([1, [{ reason: 'still-running' }]]);
    expect(ourLogs()).toContainEqual(expect.stringContaining('currentCall().signal'));
  });

  it.each([
    ['an adapter stops its request', {}, (url: string) => breakwaterFetch(url)],
    ['its signal stops its request', {}, (url: string) => fetch(url, { signal: currentCall()!.signal })],
    ['the method is idempotent', { idempotent: true }, (url: string) => fetch(url)],
  ])('is retried if %s', async (_, retry, get) => {
    const { url } = await startServer(hang, answer(200));
    expect(await (await timed(retry)).call(() => get(url).then(check))).toBe('body');
  });

  async function besideASlowRead(then: (url: string) => unknown) {
    const sick = await startServer(answer(500), answer(200));
    const slow = await startServer((response) => sleep(40).then(() => response.end()));
    const { call } = await liveSubject(style, { retry: { delayMs: 0 } });
    const both = () => Promise.all([fetch(sick.url).then(check), fetch(slow.url).then(() => then(slow.url))]);
    const [{ status }] = await Promise.allSettled([call(both)]);
    await vi.waitFor(() => expect(slow.hits).toHaveLength(2));
    return [status, postsIn(slow.hits).length];
  }

  it('is retried once a branch that only reads has ended', async () => {
    expect(await besideASlowRead(() => undefined)).toEqual(['fulfilled', 0]);
  });

  it('is not retried if that branch goes on to write', async () => {
    expect(await besideASlowRead((url) => fetch(url, { method: 'POST' }))).toEqual(['rejected', 1]);
  });
});

it.each([200, 404])('a body that got its %d during the backoff, and went on, is not retried', async (status) => {
  const { url } = await startServer((response) => sleep(150).then(() => response.writeHead(status).end()));
  const retry = { delayMs: 400, maxDelayMs: 400, jitter: 'none' as const };
  const { call } = await liveSubject('promise', { retry, deadline: { attemptMs: 100 } });
  const insert = vi.fn();
  await errorOf(call(() => fetch(url).then(insert)));
  expect(insert).toHaveBeenCalledTimes(1);
});

describe('a request that is over', () => {
  const timingOut = { deadline: 30, fallback: () => 'default' };

  it.each(['timed out in a nested call', 'had its body dropped'])('and %s explains no later timeout', async (how) => {
    const { url } = await startServer(how.includes('nested') ? hang : (response) => response.write('half'));
    const { call, registry, eventsOf } = await liveSubject('promise', { retry: true, deadline: { attemptMs: 200 } });
    const read = how.includes('nested')
      ? () => registry.execute<unknown>('flags', () => fetch(url), timingOut)
      : () => breakwaterFetch(url).then(({ body }) => body!.cancel());
    await errorOf(call(() => read().then(() => sleep(250))));
    expect(eventsOf('retry-withheld')).toMatchObject([{ attempt: 1, reason: 'not-idempotent' }]);
  });

  it.each([
    ['timed out', hang],
    ['got 404', answer(404)],
  ])('and %s in a nested call does not make the method’s own answer a failure', async (_, reply) => {
    const [flags, stock] = [await startServer(reply), await startServer(answer(200))];
    const { registry } = await liveSubject('promise', {});
    const work = async () => {
      await breakwaterFetch(stock.url).then(check);
      await registry.execute<unknown>('flags', () => breakwaterFetch(flags.url).then(({ ok }) => ok), timingOut);
      throw new Error('Out of stock');
    };
    expect(await kindOf(work)).toBe('answered');
  });

  it('for an idempotent method that gave up on it does not hold back the retry around it', async () => {
    const [flags, stock] = [await startServer(hang), await startServer(answer(503), answer(200))];
    const { call, registry } = await liveSubject('promise', { retry: { delayMs: 0 } });
    const read = () =>
      registry.execute<unknown>('flags', () => fetch(flags.url), { ...timingOut, retry: { idempotent: true } });
    expect(await call(() => read().then(() => fetch(stock.url).then(check)))).toBe('body');
  });

  it('is not kept by a long job', async () => {
    const { url } = await startServer(hang);
    const { call, events } = await liveSubject('promise', { deadline: 30 });
    await withCallContext({ idempotencyKey: 'job' }, async () => {
      const fail = async () => new WeakRef(await errorOf(call(() => breakwaterFetch(url))));
      const errors = await Promise.all(times(40, fail));
      events.length = 0;
      await vi.waitFor(
        async () => {
          await collectGarbage();
          expect(errors.filter((error) => error.deref()).length).toBeLessThan(10);
        },
        { timeout: 8000 },
      );
    });
  });
});
