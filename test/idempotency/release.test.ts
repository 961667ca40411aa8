import { Controller, Post, ServiceUnavailableException, UseFilters } from '@nestjs/common';
import {
  breakwaterFetch,
  type BreakwaterOptions,
  CircuitOpenError,
  Idempotent,
  markWrite,
  withCallContext,
} from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { scriptedWire } from '../services/scripted-wire.js';
import { PLATFORMS, serve } from '../support/app.js';
import { refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { answer, deadUrl, startServer } from '../support/server.js';
import { deferred, never, sleep } from '../support/time.js';
import { post, postWhenFree } from './support.js';

type Tools = { blocked: () => Promise<unknown>; call: (work: () => unknown) => Promise<unknown> };

describe.each(PLATFORMS)('an @Idempotent handler on %s', (platform) => {
  /** How often a request and its repeat ran the handler. */
  async function runsOf(
    work: (tools: Tools) => unknown,
    options = {},
    settings?: BreakwaterOptions,
    onError?: () => void,
    between?: () => unknown,
  ) {
    const handler = vi.fn(work);
    const filter = {
      catch: (_: unknown, host: any) => (onError?.(), host.switchToHttp().getResponse().status(503).send()),
    };
    @Controller()
    class Orders {
      @Post() @Idempotent(options) @UseFilters(filter) async place() {
        return handler(tools);
      }
    }
    const { url, registry } = await serve(
      { controllers: [Orders] },
      { ...settings, dependencies: { down: {} } },
      platform,
    );
    registry.get('down').breaker.forceOpen();
    const tools: Tools = {
      blocked: () => registry.execute('down', async () => 'paid', { breaker: true }),
      call: (step) => registry.execute('bank', async () => step(), { retry: { delayMs: 0 } }),
    };
    await post(url);
    await between?.();
    await postWhenFree(url);
    return handler.mock.calls.length;
  }

  const check = (response: Response) => response.ok || Promise.reject(new Error('says nothing'));
  const charge = (url: string) => breakwaterFetch(url, { method: 'POST' }).then(check);
  const failing = (status: number) => async () => charge((await startServer(answer(status))).url);

  it.each<[string, (tools: Tools) => unknown]>([
    ['an open circuit', ({ blocked }) => blocked()],
    ['a connection that was refused', ({ call }) => call(async () => charge(await deadUrl()))],
    ['a 429', ({ call }) => call(failing(429))],
    [
      'an open circuit that it reports in its own words',
      ({ blocked }) => blocked().catch(() => Promise.reject(new ServiceUnavailableException())),
    ],
  ])('runs again after %s', async (_, work) => expect(await runsOf(work)).toBe(2));

  it.each<[string, (tools: Tools) => unknown]>([
    ['a write that may have been made', ({ call }) => call(failing(503))],
    ['a write, and then an open circuit', ({ blocked }) => failing(201)().then(blocked)],
    ['a refusal that no protected call met', () => Promise.reject(refused())],
    ['a refusal that it caught, and then a bug', ({ blocked }) => blocked().catch(() => JSON.parse('null').id)],
    [
      'a write beside an open circuit',
      ({ blocked }) => Promise.all([blocked(), new Promise(setImmediate).then(() => markWrite())]),
    ],
  ])('is replayed after %s', async (_, work) => expect(await runsOf(work)).toBe(1));

  it('is not released by releaseWhen after a write', async () => {
    const releaseWhen = (error: unknown) => error instanceof CircuitOpenError;
    expect(await runsOf(({ blocked }) => (markWrite(), blocked()), { releaseWhen })).toBe(1);
  });

  it('is released by releaseWhen after the deadline of a call that it made', async () => {
    const work = ({ call }: Tools) => withCallContext({ timeoutMs: 1 }, () => call(never));
    expect(await runsOf(work, { releaseWhen: () => true })).toBe(2);
  });

  it('is not released by a releaseWhen that throws, which is logged', async () => {
    expect(await runsOf(() => Promise.reject(new Error('failed')), { releaseWhen: () => JSON.parse('{') })).toBe(1);
    expect(ourLogs()).toContain('releaseWhen failed and is being ignored.');
  });

  it('that has succeeded lets a branch that it left behind write', async () => {
    const [bank, later] = [await startServer(answer(201)), deferred()];
    let branch!: Promise<unknown>;
    const work = () => void (branch = later.promise.then(() => charge(bank.url)));
    const between = () => (later.resolve(), branch);
    expect([await runsOf(work, {}, {}, undefined, between), bank.hits.length]).toEqual([1, 1]);
    expect(ourLogs().join()).not.toContain('after its key was freed');
  });

  it('is not released by itself while the drivers are off', async () => {
    expect(await runsOf(({ blocked }) => blocked(), {}, { drivers: false })).toBe(1);
  });

  it('waits for a branch that reads, which then writes', async () => {
    const stock = await startServer((response) => sleep(60).then(() => response.end()));
    expect(await runsOf(({ blocked }) => Promise.all([blocked(), fetch(stock.url).then(() => markWrite())]))).toBe(1);
  });

  it('waits for a branch that only reads, and then runs again', async () => {
    const read = deferred();
    const { send } = scriptedWire();
    const work = ({ blocked }: Tools) => {
      const request = send('GET');
      void sleep(1).then(() => read.resolve(request.answer(200)));
      return blocked();
    };
    expect(await runsOf(work, {}, {}, undefined, () => read.promise)).toBe(2);
  });

  it('takes its key back when a branch that nothing can stop writes after all', async () => {
    const [bank, later] = [await startServer(answer(201)), deferred()];
    let branch!: Promise<unknown>;
    const work = ({ blocked }: Tools) => (
      (branch = later.promise.then(() => fetch(bank.url, { method: 'POST' }))),
      blocked()
    );
    const between = async () => (later.resolve(), branch);
    expect([await runsOf(work, {}, {}, undefined, between), bank.hits.length]).toEqual([1, 1]);
  });

  it('once released refuses the write of a branch that was left behind, and not that of its exception filter', async () => {
    const [bank, later, audit] = [await startServer(answer(201)), deferred(), vi.fn()];
    const branches: Promise<unknown>[] = [];
    const work = ({ blocked }: Tools) => (branches.push(later.promise.then(() => charge(bank.url))), blocked());
    expect(await runsOf(work, {}, {}, () => audit(markWrite()))).toBe(2);
    later.resolve();
    const endings = (await Promise.allSettled(branches)).map(({ status }) => status);
    expect([endings, bank.hits.length, audit.mock.calls.length]).toEqual([['rejected', 'rejected'], 0, 2]);
  });
});
