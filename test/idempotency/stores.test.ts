import { Controller, Post } from '@nestjs/common';
import { Idempotent, MemoryStore } from 'nestjs-breakwater';
import { RedisStore } from 'nestjs-breakwater/redis';
import { describe, expect, it, vi } from 'vitest';
import { PLATFORMS, serve } from '../support/app.js';
import { ourLogs } from '../support/logs.js';
import { hasRedis, startCluster, startRedis, until } from '../support/redis.js';
import { advance, deferred, fakeClock, times } from '../support/time.js';
import { patientStore, post, postWhenFree, STORES } from './support.js';

const hold = (owner: string, key = 'key', ttlMs = 60_000) => ({ key, owner, ttlMs });
const UNAVAILABLE = { status: 503, json: { code: 'IDEMPOTENCY_STORE_UNAVAILABLE' }, headers: { 'retry-after': '1' } };

async function payments(store: any, work: () => unknown = () => undefined, platform = PLATFORMS[0] as any) {
  const state = { runs: 0 };
  @Controller()
  class Payments {
    @Post('charges/:account')
    @Idempotent()
    async charge() {
      const run = ++state.runs;
      await work();
      return { run };
    }
  }
  const { url } = await serve({ controllers: [Payments] }, { store }, platform);
  return { state, url: `${url}/charges/a` };
}

const makers = { ...STORES, cluster: async () => patientStore((await startCluster()).connect('app:')) };

describe.each(hasRedis ? (['memory', 'redis', 'cluster'] as const) : (['memory'] as const))('the %s store', (name) => {
  it('gives a key to one owner, who alone can change or free it', async () => {
    const { records } = await makers[name]();
    const claims = await Promise.all(times(20, (n) => records.claim(hold(`${n}`), `record ${n}`, 60_000)));
    const winner = claims.indexOf(undefined);
    expect(claims.filter(Boolean)).toEqual(times(19, () => ({ record: `record ${winner}`, locked: true })));
    expect(await records.claim(hold(`${winner}`), 'sent twice', 60_000)).toBeUndefined();

    await records.write(hold(`${winner}`), 'done ✓', 0);
    await records.write(hold('other'), 'stolen', 0);
    await records.release(hold('other'));
    expect(await records.claim(hold('next'), '', 1)).toEqual({ record: 'done ✓', locked: false });
    await records.release(hold(`${winner}`));
    expect(await records.claim(hold('next'), '', 1)).toBeUndefined();
  });

  it('keeps the record of a lock that has lapsed', async () => {
    const { records } = await makers[name]();
    await records.claim(hold('dead'), 'running', 20);
    await until(async () =>
      expect(await records.claim(hold('next'), '', 1)).toEqual({ record: 'running', locked: false }),
    );
  });
});

describe('the memory store', () => {
  it.each([{ maxRecords: 2 }, { maxBytes: 400 }])('refuses new keys at %o, and forgets no live one', async (limits) => {
    const { state, url } = await payments(new MemoryStore(limits));
    await post(url, { key: '1' });
    await post(url, { key: '2' });
    expect(await post(url, { key: '3' })).toMatchObject(UNAVAILABLE);
    expect(await post(url, { key: '4' })).toMatchObject(UNAVAILABLE);
    expect(await post(url, { key: '1' })).toMatchObject({ replayed: true, json: { run: 1 } });
    expect(state.runs).toBe(2);
    expect(ourLogs()).toEqual([expect.stringMatching(/Payments.charge: .*full.*higher limits/)]);
  });

  it('has room again as records expire, though one that lasts longer came first', async () => {
    fakeClock();
    const { records } = new MemoryStore({ maxRecords: 2 });
    await records.claim(hold('a', 'long', 9000), '', 0);
    await records.claim(hold('a', 'short', 1000), '', 0);
    await advance(999);
    await expect(records.claim(hold('a', 'new'), '', 0)).rejects.toThrow('full');
    await advance(1);
    expect(await records.claim(hold('a', 'new'), '', 0)).toBeUndefined();
  });

  it('keeps a key locked for as long as its handler runs, and its record for 24 h more', async () => {
    const gate = deferred();
    const { state, url } = await payments(undefined, () => gate.promise);
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'performance'] });
    const started = new Promise((resolve) => {
      const poll = () => (state.runs > 0 ? resolve(undefined) : setTimeout(poll, 5));
      poll();
    });
    const first = post(url);
    await started;
    await advance(600_000);
    expect((await post(url)).status).toBe(409);
    gate.resolve();
    await first;
    expect(vi.getTimerCount()).toBe(0);
    await advance(86_399_999);
    expect((await post(url)).replayed).toBe(true);
    await advance(1);
    expect((await post(url)).json).toEqual({ run: 2 });
  });
});

describe.runIf(hasRedis)('the Redis store', () => {
  it('puts its keys under both prefixes, with a lifetime and none of the caller’s text', async () => {
    const server = await startRedis();
    const { url } = await payments(patientStore(server.connect({ keyPrefix: 'app:', lazyConnect: true }), 'pay'));
    await post(url, { key: '{a}:*', headers: { authorization: 'Bearer secret' } });
    await postWhenFree(url, { key: '{a}:*', headers: { authorization: 'Bearer secret' } });
    const admin = server.connect();
    const keys = await admin.keys('*');
    expect(keys).toEqual([expect.stringMatching(/^app:pay:idempotency:[0-9a-f]{64}$/)]);
    expect((await admin.pttl(keys[0]!)) / 3_600_000).toBeCloseTo(24, 1);
  });

  it('answers 503 and runs nothing while Redis is down, then recovers', async () => {
    const server = await startRedis();
    const client = server.connect({ maxRetriesPerRequest: null });
    const { state, url } = await payments(new RedisStore(client));
    await server.kill();
    for (let n = 0; n < 3; n++) expect(await post(url)).toMatchObject(UNAVAILABLE);
    expect(state.runs).toBe(0);
    expect(ourLogs().filter((line) => line.includes('get 503'))).toHaveLength(1);
    await server.restart();
    await until(async () => expect(await post(url)).toMatchObject({ status: 201, json: { run: 1 } }));
  });

  it('does not apply a claim that a stalled Redis reads after it was given up', async () => {
    const server = await startRedis();
    const client = server.connect();
    const { records } = new RedisStore(client, { timeoutMs: 100 });
    await until(() => records.release(hold('warm-up')));
    server.freeze();
    await expect(records.claim(hold('late'), 'record', 1000)).rejects.toThrow('did not answer within 100 ms');
    await expect(records.release(hold('time passes'))).rejects.toThrow();
    server.thaw();
    expect(await client.keys('*')).toEqual([]);
  });

  it('stops sending to a Redis that does not answer', async () => {
    const server = await startRedis();
    const client = server.connect();
    const { records } = new RedisStore(client, { timeoutMs: 100 });
    await until(() => records.release(hold('warm-up')));
    server.freeze();
    const flood = () => Promise.allSettled(times(200, (n) => records.release(hold(`${n}`))));
    await flood();
    const sent = vi.spyOn(client, 'evalsha');
    await flood();
    expect(sent.mock.calls.length).toBeLessThan(10);
    server.thaw();
    await until(() => Promise.all(times(5, (n) => records.release(hold(`${n}`)))));
  });

  it('saves a response once Redis is back, even empty', async () => {
    const server = await startRedis();
    const gate = deferred();
    const { state, url } = await payments(patientStore(server.connect()), () => gate.promise);
    const first = post(url);
    await until(() => expect(state.runs).toBe(1));
    await server.kill();
    gate.resolve();
    expect((await first).status).toBe(201);
    await server.restart();
    const admin = server.connect();
    await until(async () => expect(await admin.keys('*:idempotency:*')).toHaveLength(1));
    expect(await post(url)).toMatchObject({ replayed: true, json: { run: 1 } });
  });
});

// What version 1 wrote. Never update these: a later release must find and read them as they are.
describe.runIf(hasRedis).each(PLATFORMS)('a record of format 1, on %s', (platform) => {
  const KEY = 'breakwater:idempotency:71d3309ab25b08ff2fea410ef2e976f5107195102493c8bc2b48ec6650c08352';
  const START = '{"v":1,"fingerprint":"14fc9bd3367c91ad6036a8129d3c644bdaa2a72d55ce21704868afa7e858e4d0"';

  async function repeatOn(record: string, lockedUntil = '0') {
    const client = (await startRedis()).connect();
    await client.hset(KEY, { owner: 'an earlier release', record, lockedUntil });
    const { state, url } = await payments(patientStore(client), undefined, platform);
    const response = await post(`${url}?q=1`, { key: 'pinned', headers: { authorization: 'Bearer ann' } });
    expect(state.runs).toBe(0);
    return response;
  }

  it.each([
    [
      ',"answer":{"kind":"response","status":202,"headers":{"content-type":"text/plain"},"body":"cGFpZA=="}}',
      { status: 202, text: 'paid', headers: { 'content-type': 'text/plain' }, replayed: true },
    ],
    [',"answer":{"kind":"value","value":{"id":7}}}', { status: 201, json: { id: 7 }, replayed: true }],
    [',"answer":{"kind":"value"}}', { status: 201, text: '', replayed: true }],
    [',"answer":{"kind":"not-kept"}}', { status: 500, json: { code: 'IDEMPOTENCY_RESPONSE_NOT_KEPT' } }],
    [',"answer":{"kind":"unknown"}}', { status: 500, json: { code: 'IDEMPOTENCY_OUTCOME_UNKNOWN' } }],
    ['}', { status: 500, json: { code: 'IDEMPOTENCY_OUTCOME_UNKNOWN' } }],
  ])('is read when it ends in %s', async (rest, expected) => {
    expect(await repeatOn(START + rest)).toMatchObject(expected);
  });

  it('is in use while its lock lasts', async () => {
    expect((await repeatOn(`${START}}`, '99999999999999')).status).toBe(409);
  });

  it('is not confused with a later format', async () => {
    expect(await repeatOn('{"v":2}')).toMatchObject(UNAVAILABLE);
  });
});
