import assert from 'node:assert/strict';
import { type AbstractHttpAdapter, NestFactory } from '@nestjs/core';
import { DependencyRegistry } from 'nestjs-breakwater';
import { ShopModule } from './shop.module.js';
import { startUpstream } from './upstream.js';

export async function headersAndHealth(adapter: AbstractHttpAdapter, statusWhileOpen: string) {
  const app = await NestFactory.create(ShopModule, adapter, { logger: false, abortOnError: false });
  await app.listen(0, '127.0.0.1');
  const base = await app.getUrl();
  const get = (path: string, headers = {}) => fetch(base + path, { headers: { ...headers, connection: 'close' } });
  const health = async () => {
    const response = await get('/health');
    const { status, details } = await response.json();
    return [response.status, status, details.circuits.open];
  };
  assert.deepEqual(await health(), [200, 'ok', []]);

  const flaky = await startUpstream(1);
  assert.equal((await get(`/stock?url=${flaky.url}`, { 'x-request-timeout-ms': '30000' })).status, 200);
  assert.equal(flaky.requests[1]['x-request-attempt'], '2');
  assert.ok(Number(flaky.requests[1]['x-request-timeout-ms']) < 30_000);

  const down = await startUpstream(Infinity);
  const getStock = (headers = {}) => get(`/stock?url=${down.url}`, headers);
  await getStock({ 'x-request-attempt': '2' });
  assert.equal(down.requests.length, 1, 'nothing retries inside a retry');
  assert.equal((await getStock()).headers.get('x-should-retry'), 'false');
  await getStock();

  const refusal = await getStock();
  assert.deepEqual([refusal.status, (await refusal.json()).code], [503, 'CIRCUIT_OPEN']);
  assert.ok(Number(refusal.headers.get('retry-after')) > 0);
  assert.equal(down.requests.length, 6);

  assert.deepEqual(await health(), [200, statusWhileOpen, ['stock']]);
  app.get(DependencyRegistry).configure('stock', { critical: true });
  assert.deepEqual(await health(), [503, 'error', ['stock']]);
  await app.close();
}
