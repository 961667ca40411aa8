import { RedisStore } from 'nestjs-breakwater/redis';
import { describe, expect, it, vi } from 'vitest';
import { SERVER } from '../../lib/redis/server.lua.js';
import { afterTest } from '../support/cleanup.js';
import { ourLogs } from '../support/logs.js';
import {
  hasRedis,
  type RedisServer,
  replicated,
  startCluster,
  startReplicated,
  startSentinel,
  until,
} from '../support/redis.js';
import { sleep, times } from '../support/time.js';
import { hold, patientStore, payments, post, UNAVAILABLE } from './support.js';

const MAX_KEYS = 20_000;
const eventually = <T>(check: () => Promise<T> | T) => vi.waitFor(check, { timeout: 60_000, interval: 50 });

/** Sends new keys to an application with default settings, until it is told to send them all again. */
async function underLoad(client: any) {
  const { url, state } = await payments(new RedisStore(client));
  let sent = 0;
  let isOver = false;
  const workers = times(4, async () => {
    while (!isOver && sent < MAX_KEYS) await post(url, { key: `${sent++}` }).then(() => sleep(20));
  });
  const stop = () => ((isOver = true), Promise.all(workers));
  afterTest(stop);
  const carryOn = async (measure: () => number) => {
    const target = measure() + 30;
    await eventually(() => expect(measure()).toBeGreaterThan(target));
  };
  return {
    runsMore: () => carryOn(() => state.runs),
    sendsMore: () => carryOn(() => sent),
    async expectEachKeyRanOnce() {
      await stop();
      for (let key = 0; key < sent; key++) {
        await eventually(async () => expect((await post(url, { key: `${key}` })).status).not.toBe(503));
      }
      expect(state.keys.length - new Set(state.keys).size, `keys that ran twice, of ${sent}`).toBe(0);
    },
  };
}

/** Cuts the replica off, so that its primary takes writes which it will never have, and then kills the primary. */
async function crash(primary: RedisServer, replica: RedisServer, meanwhile: () => Promise<void>) {
  const [primaryAdmin, replicaAdmin] = [primary.connect(), replica.connect()];
  await replicaAdmin.config('SET', 'masterauth', 'wrong');
  await primaryAdmin.call('CLIENT', 'KILL', 'TYPE', 'replica');
  // Well within the time for which a missing replica is waited for.
  await Promise.race([meanwhile(), sleep(1000)]);
  await primary.kill();
}

async function hasRole(server: RedisServer, role: string) {
  const admin = server.connect();
  await eventually(async () => expect((await admin.role())[0]).toBe(role));
}

describe.runIf(hasRedis)('no key runs twice under load', { timeout: 180_000 }, () => {
  it('in a planned Sentinel failover, while the old primary still takes writes', async () => {
    const { primary, admin, connect } = await startSentinel(2);
    const load = await underLoad(connect());
    await load.runsMore();
    await until(() => admin.call('SENTINEL', 'FAILOVER', 'main'));
    await hasRole(primary, 'slave');
    await load.runsMore();
    await load.expectEachKeyRanOnce();
  });

  it('when Sentinel’s primary crashes ahead of its replica', async () => {
    const { primary, replicas, connect } = await startSentinel(1);
    const load = await underLoad(connect());
    await load.runsMore();
    await crash(primary, replicas[0]!, load.sendsMore);
    await hasRole(replicas[0]!, 'master');
    await load.runsMore();
    await load.expectEachKeyRanOnce();
  });

  it('in a cluster’s planned failover, nor in a forced one back', async () => {
    const { primary, replica, connect } = await startCluster({ primaries: 3, hasReplica: true });
    const load = await underLoad(connect('app:'));
    await load.runsMore();
    // Redis gives a planned failover up after 5 s, which a busy machine may need.
    await eventually(async () => {
      if ((await replica.admin.role())[0] === 'slave') await replica.admin.cluster('FAILOVER');
      await vi.waitFor(async () => expect((await primary.admin.role())[0]).toBe('slave'), 6000);
    });
    await replicated(replica, 1);
    await load.runsMore();

    await crash(replica, primary, load.sendsMore);
    await primary.admin.cluster('FAILOVER', 'TAKEOVER');
    await hasRole(primary, 'master');
    await load.runsMore();
    await load.expectEachKeyRanOnce();
  });
});

describe.runIf(hasRedis)('a claim on a Redis with a replica', () => {
  it('is refused when the replica has left, though its own shard never saw that replica', async () => {
    const { primary, replicas } = await startReplicated(1);
    const client = primary.connect();
    const { records } = patientStore(client);
    vi.useFakeTimers({ toFake: ['performance'] });
    await records.claim(hold('first', 'a1'), 60_000);
    await client.del(await client.keys('*:replicas'));
    await replicas[0]!.kill();
    await client.call('CLIENT', 'KILL', 'TYPE', 'replica');
    await expect(records.claim(hold('second', 'a2'), 60_000)).rejects.toMatchObject({ inDoubt: true });
    vi.advanceTimersByTime(5000);
    expect(await records.claim(hold('third', 'a3'), 60_000)).toBeUndefined();
  });

  it('waits for the replica before its handler runs, on a connection of its own', async () => {
    const { primary, replicas } = await startReplicated(1);
    const client = primary.connect();
    const { app, url, state } = await payments(patientStore(client));
    replicas[0]!.freeze();
    const first = post(url);
    await until(async () => expect(await client.info('clients')).toContain('blocked_clients:1'));
    expect(state.runs).toBe(0);
    replicas[0]!.thaw();
    expect((await first).status).toBe(201);

    await app.close();
    await until(async () => expect(await client.call('CLIENT', 'LIST')).not.toContain('cmd=wait'));
  });

  it('is refused if the replica does not answer, and leaves the key free', async () => {
    const { primary, replicas } = await startReplicated(1);
    const { url, state } = await payments(new RedisStore(primary.connect(), { timeoutMs: 300 }));
    replicas[0]!.freeze();
    expect(await post(url)).toMatchObject(UNAVAILABLE);
    expect(state.runs).toBe(0);
    replicas[0]!.thaw();
    await until(async () => expect((await post(url)).status).toBe(201));
  });

  it('is served again once a replica that died has been missed for a while', async () => {
    const { primary, replicas } = await startReplicated(1);
    const { url } = await payments(new RedisStore(primary.connect()));
    await until(async () => expect((await post(url, { key: 'early' })).status).toBe(201));
    await replicas[0]!.kill();
    expect(await post(url)).toMatchObject(UNAVAILABLE);
    expect((await post(url, { key: 'early' })).replayed).toBe(true);
    await until(async () => expect((await post(url)).status).toBe(201));
  });

  it.each([-1, 0, 10])('counts the replica when its lag is given as %i', async (lag) => {
    const client = (await startReplicated(1)).primary.connect();
    const info = (await client.info('replication')).replace(/lag=\S+/, `lag=${lag}`);
    expect(await client.eval(`${SERVER}\nreturn countReplicas(ARGV[1])`, 0, info)).toBe(1);
  });

  it('names waitForReplicas if the server refuses WAIT', async () => {
    const { primary } = await startReplicated(1);
    const client = primary.connect();
    await client.acl('SETUSER', 'default', '-wait');
    const strict = await payments(patientStore(client));
    expect(await post(strict.url)).toMatchObject(UNAVAILABLE);
    expect(ourLogs()).toContainEqual(expect.stringContaining('waitForReplicas: false'));
    const lax = await payments(patientStore(client, 'lax', { waitForReplicas: false }));
    expect((await post(lax.url)).status).toBe(201);
  });
});
