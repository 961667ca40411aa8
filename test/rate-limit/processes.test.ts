import { once } from 'node:events';
import { beforeAll, describe, expect, it } from 'vitest';
import { programAt } from '../support/program.js';
import { hasRedis, startRedis, until } from '../support/redis.js';
import { sleep, times } from '../support/time.js';
import { peakIn } from './peak.js';

const rateLimit = { limit: 30, windowMs: 500, maxWaitMs: 120_000 };

describe.runIf(hasRedis)('three processes with one quota', { timeout: 90_000 }, () => {
  const replica = programAt('test/rate-limit/replica.js');
  beforeAll(replica.build);

  async function startReplica(index: number, redisPort: number) {
    const child = replica.start({ index, redisPort, rateLimit });
    await once(child, 'message');
    const starts: number[] = [];
    child.on('message', ({ startedAt }: any) => starts.push(startedAt));
    return { starts, offer: (calls: number) => child.send({ calls }) };
  }

  it('share it through Redis, keep to their shares without it, and share it again', async () => {
    const redis = await startRedis();
    const replicas = await Promise.all(times(3, (index) => startReplica(index, redis.port)));
    const offer = async (...calls: number[]) => {
      replicas.forEach((replica, index) => replica.offer(calls[index] ?? 0));
      await until(() => expect(replicas.map(({ starts }) => starts.length)).toEqual(calls));
      const each = replicas.map(({ starts }) => starts.splice(0));
      return { all: peakIn(each.flat(), 500), each: each.map((starts) => peakIn(starts, 500)) };
    };

    expect((await offer(50, 50, 50)).all).toBe(30);
    expect((await offer(60, 0, 0)).all).toBeGreaterThan(20);

    await redis.kill();
    await sleep(500);
    const alone = await offer(30, 30, 30);
    expect(alone.each).toEqual([10, 10, 10]);

    await redis.restart();
    expect((await offer(40, 40, 40)).all).toBeLessThanOrEqual(30);
    await until(async () => expect((await offer(0, 30, 0)).all).toBeGreaterThan(20));
  });
});
