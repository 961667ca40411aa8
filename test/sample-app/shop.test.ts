import { DependencyRegistry } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { openShop } from './shop.js';

const ORDER = { id: 'order-1', cents: 1999 };

describe('checkout', () => {
  it('charges an order once, whether it comes as JSON or as a form', async () => {
    const { ask, checkout, charges, rows } = await openShop();
    const first = await checkout(ORDER);
    const again = await ask('/checkout', { method: 'POST', body: new URLSearchParams('id=order-1&cents=1999') });

    expect(first).toEqual({ status: 201, body: { chargeId: expect.any(String), cents: 1999 } });
    expect(again).toEqual(first);
    expect(await rows()).toEqual([{ ...ORDER, charge_id: first.body.chargeId }]);
    expect(await charges()).toBe(1);

    await checkout({ ...ORDER, id: 'order-2' });
    expect(await charges()).toBe(2);
  });

  it('charges once for a double click', async () => {
    const { checkout, charges } = await openShop();
    const [first, second] = await Promise.all([checkout(ORDER), checkout(ORDER)]);

    expect(first.status).toBe(201);
    expect(second).toEqual(first);
    expect(await charges()).toBe(1);
  });

  it('refuses a paid order with another amount, and does not hold it against payments', async () => {
    const { ask, checkout, charges } = await openShop();
    await checkout(ORDER);

    expect(await checkout({ ...ORDER, cents: 1 })).toMatchObject({
      status: 422,
      body: { message: expect.stringMatching(/new id/) },
    });
    expect(await charges()).toBe(1);
    expect((await ask('/dependencies')).body.payments.breaker).toMatchObject({ calls: 1, failures: 0 });
  });

  it('answers 502 while payments is dead, and takes the same order once it is back', async () => {
    const { checkout, setMode, charges, rows } = await openShop();
    await setMode('payments', 'dead');
    expect(await checkout(ORDER)).toMatchObject({ status: 502, body: { message: expect.stringMatching(/again/) } });
    expect(await rows()).toEqual([{ ...ORDER, charge_id: null }]);

    await setMode('payments', 'slow');
    expect((await checkout(ORDER)).status).toBe(201);
    expect(await charges()).toBe(1);
    expect(await rows()).toEqual([{ ...ORDER, charge_id: expect.any(String) }]);
  });

  it('charges once for an order whose receipt was lost', async () => {
    const { sample, checkout, setMode, charges, rows } = await openShop();
    sample.shop.app.get(DependencyRegistry).configure('payments', { retry: { attempts: 1 } });
    await setMode('payments', 'lossy');
    expect((await checkout(ORDER)).status).toBe(502);
    expect(await charges()).toBe(1);

    const { body } = await checkout(ORDER);
    await setMode('payments', 'healthy');
    expect(await charges()).toBe(1);
    expect(await rows()).toEqual([{ ...ORDER, charge_id: body.chargeId }]);
  });

  it('charges nothing for an order that it cannot save', async () => {
    const { checkout, charges, pool } = await openShop();
    await pool.query('DROP TABLE sample_orders');

    expect(await checkout(ORDER)).toMatchObject({ status: 502, body: { message: expect.stringMatching(/again/) } });
    expect(await charges()).toBe(0);
  });
});

describe('search', () => {
  it('falls back to the cache, and says so when the query is not in it', async () => {
    const { ask, setMode } = await openShop();
    const products = ['mooring rope', 'rope ladder'];
    expect((await ask('/search?q=Rope')).body).toEqual({ source: 'live', products });

    await setMode('Search', 'DEAD');
    expect((await ask('/search?q=rope')).body).toEqual({ source: 'cache', products });
    expect(await ask('/search?q=anchor')).toMatchObject({
      status: 503,
      body: { message: expect.stringMatching(/not cached/) },
    });
  });

  it('keeps only the last 100 queries', async () => {
    const { ask, setMode } = await openShop();
    for (let query = 0; query <= 100; query++) await ask(`/search?q=${query}`);
    await setMode('search', 'dead');

    expect((await ask('/search?q=0')).status).toBe(503);
    expect((await ask('/search?q=1')).body.source).toBe('cache');
  });
});

describe('status', () => {
  it('lists both dependencies before their first call, and names an open circuit', async () => {
    const { sample, ask } = await openShop();
    expect((await ask('/dependencies')).body).toMatchObject({
      payments: { breaker: { state: 'closed' }, bulkhead: { limit: 5 } },
      search: { breaker: { state: 'closed' }, bulkhead: { limit: 10 } },
    });
    expect(await ask('/health')).toMatchObject({ status: 200, body: { status: 'ok' } });

    sample.shop.app.get(DependencyRegistry).get('search').breaker.forceOpen();
    expect(await ask('/health')).toMatchObject({
      status: 200,
      body: { status: 'degraded', details: { circuits: { open: ['search'] } } },
    });
  });

  it('listens on loopback only', async () => {
    const { sample } = await openShop();
    for (const { app } of [sample.shop, sample.payments, sample.search]) {
      expect(app.getHttpServer().address()).toMatchObject({ address: '127.0.0.1' });
    }
  });
});

describe('bad input gets 400 and a remedy', () => {
  it.each([
    [undefined, /id: give .+,cents: give/],
    [[], /Send an order such as/],
    [{ cents: 1 }, /id: give the order a name/],
    [{ id: ' ', cents: 1 }, /id: give the order a name/],
    [{ id: 'a\0b', cents: 1 }, /id: give the order a name/],
    [{ id: 'x'.repeat(101), cents: 1 }, /id: give the order a name/],
    ...[undefined, 0, 1.5, 'ten', '', true, 1e9].map((cents) => [{ id: 'a', cents }, /cents: give a whole number/]),
  ] as [unknown, RegExp][])('checkout of %j', async (order, remedy) => {
    const { checkout, charges } = await openShop();
    const { status, body } = await checkout(order);

    expect([status, String(body.message)]).toEqual([400, expect.stringMatching(remedy)]);
    expect(await charges()).toBe(0);
  });

  it.each([
    ['GET', '/search', /such as \/search\?q=rope/],
    ['GET', '/search?q=a&q=b', /one query/],
    ['GET', `/search?q=${'x'.repeat(101)}`, /1 to 100 characters/],
    ['PUT', '/services/constructor/dead', /Use one of: payments, search/],
    ['PUT', '/traffic/lots', /Use one of: on, off/],
    ['PUT', '/services/search/asleep', /Use one of: healthy, slow/],
  ])('%s %s', async (method, path, remedy) => {
    const { ask } = await openShop();
    const { status, body } = await ask(path, { method });

    expect([status, String(body.message)]).toEqual([400, expect.stringMatching(remedy)]);
  });
});
