import { DependencyRegistry } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { hasRedis, startRedis, until } from '../support/redis.js';
import { openShop } from './shop.js';

const ORDER = { id: 'order-1', cents: 1999 };

describe.runIf(hasRedis)('on Redis', { timeout: 60_000 }, () => {
  async function twoReplicas() {
    const redis = await startRedis();
    const options = { redisUrl: `redis://127.0.0.1:${redis.port}` };
    return { redis, one: await openShop(options), other: await openShop(options) };
  }

  it('an order paid at one replica is not charged again at another', async () => {
    const { one, other } = await twoReplicas();
    const receipt = await one.checkout(ORDER);

    expect(receipt.status).toBe(201);
    // As if each had a database of its own.
    await other.pool.query('DELETE FROM sample_orders');
    expect((await other.checkout({ ...ORDER, cents: 1 })).status).toBe(422);
    await other.pool.query('DELETE FROM sample_orders');
    expect(await other.checkout(ORDER)).toEqual(receipt);
    expect([await one.charges(), await other.charges()]).toEqual([1, 0]);
  });

  it('a circuit forced open at one replica is open at the other', async () => {
    const { one, other } = await twoReplicas();
    one.sample.shop.app.get(DependencyRegistry).get('payments').breaker.forceOpen();

    await until(async () => expect((await other.ask('/health')).body.details.circuits.open).toEqual(['payments']));
    expect(await other.checkout(ORDER)).toMatchObject({ status: 503, body: { code: 'CIRCUIT_OPEN' } });
  });

  it('while Redis is down search carries on and nothing is charged, and checkout returns with it', async () => {
    const { redis, one } = await twoReplicas();
    await redis.kill();

    expect((await one.ask('/search?q=rope')).body.source).toBe('live');
    expect((await one.checkout(ORDER)).status).toBeGreaterThanOrEqual(502);
    expect(await one.charges()).toBe(0);

    await redis.restart();
    await until(async () => expect((await one.checkout(ORDER)).status).toBe(201));
    expect(await one.charges()).toBe(1);
  });
});
