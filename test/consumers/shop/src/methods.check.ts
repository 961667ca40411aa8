import assert from 'node:assert/strict';
import type { INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CircuitOpenError, DependencyRegistry } from 'nestjs-breakwater';
import { lastValueFrom } from 'rxjs';
import { ShopModule } from './shop.module.js';
import { StockClient } from './stock.client.js';
import { startUpstream } from './upstream.js';

const CALLS: ((stock: StockClient, url: string) => Promise<string>)[] = [
  (stock, url) => stock.promise(url),
  (stock, url) => stock.barePromise(url),
  (stock, url) => lastValueFrom(stock.observable(url)),
  (stock, url) => lastValueFrom(stock.bareObservable(url)),
];

async function inNewApp(check: (app: INestApplicationContext) => Promise<void>) {
  const app = await NestFactory.createApplicationContext(ShopModule, { logger: ['error'] });
  await check(app);
  await app.close();
}

export async function everyKindOfMethodRetries() {
  await inNewApp(async (app) => {
    for (const call of CALLS) {
      const { url, requests } = await startUpstream(2);
      assert.equal(await call(app.get(StockClient), url), 'in stock');
      assert.equal(requests.length, 3);
    }
  });
}

/** A refused first call has no result to tell an unannotated method's kind by. */
export async function everyKindOfMethodIsRefused() {
  await inNewApp(async (app) => {
    const { url, requests } = await startUpstream(0);
    app.get(DependencyRegistry).get('stock').breaker.forceOpen();
    for (const call of CALLS) await assert.rejects(async () => call(app.get(StockClient), url), CircuitOpenError);
    assert.equal(requests.length, 0);
  });
}
