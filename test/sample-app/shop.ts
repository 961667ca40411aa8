import { afterAll, beforeAll, beforeEach } from 'vitest';
import { type Database, openDatabase } from '../../sample-app/src/database.js';
import { type SampleOptions, startSample } from '../../sample-app/src/sample.js';
import { afterTest } from '../support/cleanup.js';

// It takes seconds to start, so the tests of a file share one.
let database: Database;
beforeAll(async () => void (database = await openDatabase()));
beforeEach(async () => void (await database.pool.query('DROP TABLE IF EXISTS sample_orders')));
afterAll(() => database.close());

/** The sample on free ports, stopped after the test. */
export async function openShop(options?: SampleOptions) {
  const sample = await startSample({ database: database.pool, ...options });
  afterTest(() => sample.close());

  async function ask(path: string, init?: RequestInit, origin = sample.shop.url) {
    const response = await fetch(origin + path, init);
    return { status: response.status, body: (await response.json()) as any };
  }

  return {
    sample,
    ask,
    pool: database.pool,
    rows: async () => (await database.pool.query('SELECT * FROM sample_orders ORDER BY id')).rows,
    checkout: (order: unknown) =>
      ask('/checkout', {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify(order),
      }),
    setMode: (service: string, mode: string) => ask(`/services/${service}/${mode}`, { method: 'PUT' }),
    charges: async () => (await ask('/charges', {}, sample.payments.url)).body.charges,
  };
}
