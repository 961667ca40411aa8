import assert from 'node:assert/strict';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, type MicroserviceOptions, Transport } from '@nestjs/microservices';
import { DependencyRegistry } from 'nestjs-breakwater';
import { lastValueFrom } from 'rxjs';
import { ShopModule } from './shop.module.js';
import { startUpstream } from './upstream.js';

export async function errorCrossesTcp() {
  const [transport, host] = [Transport.TCP, '127.0.0.1'] as const;
  const { url, close } = await startUpstream(0);
  // Nest takes port 0 for "not given", so this borrows one that was just free.
  const port = Number(new URL(url).port);
  await close();
  const app = await NestFactory.createMicroservice<MicroserviceOptions>(ShopModule, {
    transport,
    options: { host, port },
    logger: ['error'],
  });
  await app.listen();
  const client = ClientProxyFactory.create({ transport, options: { host, port } });
  const upstream = await startUpstream(1);
  const ask = () => lastValueFrom(client.send('stock', upstream.url));

  assert.equal(await ask(), 'in stock');
  app.get(DependencyRegistry).get('stock').breaker.forceOpen();
  await assert.rejects(ask, { statusCode: 503, code: 'CIRCUIT_OPEN' });
  await client.close();
  await app.close();
}
