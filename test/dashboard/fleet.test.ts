import { randomBytes } from 'node:crypto';
import type { BreakwaterOptions } from 'nestjs-breakwater';
import { RedisStore } from 'nestjs-breakwater/redis';
import { describe, expect, it, vi } from 'vitest';
import { patientStore } from '../idempotency/support.js';
import { boot } from '../support/app.js';
import { hasRedis, type RedisServer, startRedis, until } from '../support/redis.js';
import { advance, never, times } from '../support/time.js';
import { fail, keyed, namesOf, overload, startLive, succeed } from './support.js';

const KEYS = 'breakwater:{circuits}:v1:dashboard:';
/** A long name that does not compress. */
const noise = () => randomBytes(75).toString('base64url');

async function replicaOn(redis: RedisServer, options?: BreakwaterOptions) {
  const replica = await startLive({ ...options, store: patientStore(redis.connect()) });
  // One that has calls does not rest, and so hears at once that it is watched.
  await replica.call('warm');
  return replica;
}

it('says that it shows one process where there is no Redis', async () => {
  const { view } = await startLive();
  expect(await view()).toMatchObject({ scope: 'process', replicas: [] });
});

describe.runIf(hasRedis)('with Redis', () => {
  it('it adds up the replicas, names the sick one, finds its keys, and shows each alone', async () => {
    const redis = await startRedis();
    const [here, sick] = [await replicaOn(redis), await replicaOn(redis, { inbound: { shed: true } })];
    const observing = await replicaOn(redis, { defaults: { mode: 'observe' } });
    await until(async () => expect((await here.view('', ['db'])).replicas).toHaveLength(3));
    const slots = { bulkhead: { limit: 50 } };
    await here.calls(50, 'db', succeed, keyed('well', slots));
    await sick.calls(20, 'db', fail, keyed('acme', { ...slots, fallback: () => 0 }));
    await sick.call('db', succeed, keyed('far-away'));
    await here.calls(5, 'db', fail, keyed('acme', { fallback: () => 0 }));
    await observing.calls(24, 'db', succeed, slots);
    void observing.calls(2, 'db', never, slots);
    observing.registry.get('db').breaker.forceOpen();
    overload(sick.app);

    const view = await until(async () => {
      const { rows, ...rest } = await here.view('', ['db']);
      expect(rows[0]).toMatchObject({ name: 'db', fallback: 25, share: 0.25, running: 2 });
      const charted = rows[0].frames.reduce((sum, { fallback }) => sum + fallback, 0);
      expect(charted).toBeGreaterThan(15);
      return { rows, ...rest } as any;
    });
    const [db] = view.rows;
    expect(view).toMatchObject({ scope: 'fleet', total: 2, troubled: 1 });
    expect(db).toMatchObject({ circuit: 'none', bulkhead: '0 in use', tags: ['2 keys', 'observing on 1 of 3'] });
    expect(db.notes[0]).toMatch(/^On 2 of 3 replicas: /);
    expect(db.keys).toMatchObject([{ name: 'acme', fallback: 25, tags: ['on 2 of 3 replicas'] }]);
    expect(db.replicas.map(({ fallback, circuit }) => `${fallback} ${circuit}`).sort()).toEqual([
      '0 would be open',
      '20 none',
      '5 none',
    ]);
    expect(new Set(namesOf(db.replicas)).size).toBe(3);
    expect(view.events.find(({ key }) => key === 'acme')).toMatchObject({ count: 25, where: '2 replicas' });
    expect(view.overloads).toMatchObject([{ text: expect.stringContaining('On 1 of 3 replicas') }]);

    const { id } = view.replicas.find(({ isShedding }) => isShedding);
    expect(await here.view('db', [], id)).toMatchObject({ scope: 'replica', rows: [{ fallback: 20 }] });
    expect(await here.view('db', [], 'gone')).toMatchObject({ scope: 'fleet', rows: [{ fallback: 25 }] });
    await until(async () => expect((await here.view('far')).rows[0].keys).toMatchObject([{ name: 'far-away' }]));
    await sick.app.close();
    await until(async () => expect((await here.view()).replicas).toHaveLength(2));
  });

  it.each(['kill', 'freeze'] as const)(
    'a %s of it leaves this process on the page, until it is back',
    async (fault) => {
      const redis = await startRedis();
      const here = await startLive({ store: new RedisStore(redis.connect(), { timeoutMs: 500 }) });
      await until(async () => expect((await here.view()).scope).toBe('fleet'));
      await redis[fault]();
      await here.calls(3, 'db', fail);
      await until(async () => expect(await here.view()).toMatchObject({ scope: 'cut-off', rows: [{ failed: 3 }] }));
      await (fault === 'kill' ? redis.restart() : redis.thaw());
      await until(async () => expect((await here.view()).scope).toBe('fleet'));
    },
  );

  it('a replica that has gone silent is named and not counted, and an unreadable one is left out', async () => {
    const redis = await startRedis();
    const admin = redis.connect();
    const [here, other] = [await replicaOn(redis), await replicaOn(redis)];
    const { id } = (await other.view()).instance;
    await other.calls(3, 'db', fail);
    await until(async () => expect((await here.view('db')).rows).toMatchObject([{ failed: 3 }]));
    const report = (await admin.hget(`${KEYS}reports`, id))!;
    await other.app.close();
    await until(async () => expect(await admin.hexists(`${KEYS}reports`, id)).toBe(0));

    await admin.hset(`${KEYS}reports`, id, report, 'newer', 'another format');
    await admin.zadd(`${KEYS}replicas`, Date.now() - 9000, id, Date.now(), 'newer');
    const { replicas, rows } = await here.view('db');
    expect([replicas.length, rows]).toEqual([2, []]);
    expect(replicas.find((one) => one.id === id).silentSince).toBeLessThan(Date.now() - 8000);

    await admin.zadd(`${KEYS}replicas`, Date.now() - 31_000, id);
    expect([(await here.view()).replicas.length, await admin.hexists(`${KEYS}reports`, id)]).toEqual([1, 0]);
  });

  it('its keys expire and are bounded, and a report that would be too long keeps its worst rows', async () => {
    const redis = await startRedis();
    const admin = redis.connect();
    const [here, large] = [await replicaOn(redis), await replicaOn(redis)];
    const { id } = (await large.view()).instance;
    for (let n = 0; n < 250; n++)
      await large.call(noise() + noise(), succeed, { failover: { targets: times(4, noise) } });
    await large.call('worst', fail);
    await until(async () => expect(await here.view()).toMatchObject({ total: 252, troubled: 1 }));
    const { rows } = await here.view();
    expect([rows[0].name, rows.length]).toEqual(['worst', 126]);
    expect(await admin.hstrlen(`${KEYS}reports`, id)).toBeLessThanOrEqual(128 * 1024);

    const { reports } = patientStore(redis.connect());
    await Promise.all(times(60, (n) => reports.ask(`${n}`, `filter=${n}`).then(() => reports.post(`${n}`, 'text'))));
    const sizes = [admin.zcard(`${KEYS}questions`), admin.zcard(`${KEYS}replicas`), admin.hlen(`${KEYS}reports`)];
    expect(await Promise.all(sizes)).toEqual([8, 50, 50]);
    const lives = await Promise.all((await admin.keys(`${KEYS}*`)).map((key) => admin.pttl(key)));
    expect(lives.map((ms) => ms > 0 && ms <= 30_000)).toEqual([true, true, true]);
  });

  it('a replica runs no more scripts than one with no dashboard, before it is watched and after', async () => {
    const redis = await startRedis();
    const admin = redis.connect();
    const clients = [redis.connect(), redis.connect()];
    await Promise.all([admin, ...clients].map((client) => client.ping()));
    const scripts = [0, 0];
    const [plain, watched] = clients.map((client, index) => {
      const evalsha = client.evalsha.bind(client) as any;
      return patientStore(
        Object.assign(client, { evalsha: (...args: unknown[]) => (scripts[index]!++, evalsha(...args)) }),
      );
    });
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
    await boot({}, { store: plain });
    await startLive({ store: watched });
    async function scriptsIn(seconds: number) {
      scripts.fill(0);
      for (let step = 0; step < seconds * 4; step++) {
        await advance(250);
        for (let trip = 0; trip < 3; trip++) await Promise.all(clients.map((client) => client.ping()));
      }
      return [...scripts];
    }

    await scriptsIn(4);
    expect(await scriptsIn(30)).toEqual([10, 10]);
    expect(await admin.keys(`${KEYS}*`)).toEqual([]);
    await admin.zadd(`${KEYS}questions`, Number.MAX_SAFE_INTEGER, 'filter=');
    await scriptsIn(4);
    expect(await scriptsIn(30)).toEqual([10, 40]);
    await admin.del(`${KEYS}questions`);
    await scriptsIn(2);
    expect(await scriptsIn(30)).toEqual([10, 10]);
    expect(await admin.keys(`${KEYS}*`)).toEqual([]);
  });
});
