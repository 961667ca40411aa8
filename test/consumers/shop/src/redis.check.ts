import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Controller, type INestApplication, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Redis } from 'ioredis';
import { BreakwaterModule, Idempotent } from 'nestjs-breakwater';
import { RedisStore } from 'nestjs-breakwater/redis';

const SOCKET = './redis.sock';
let ordersPlaced = 0;

@Controller()
class OrdersController {
  @Post('orders')
  @Idempotent()
  place() {
    return { order: ++ordersPlaced };
  }
}

@Module({ controllers: [OrdersController] })
class OrdersModule {}

async function placeOrder(app: INestApplication) {
  const headers = { 'idempotency-key': 'one-order', connection: 'close' };
  return (await fetch(`${await app.getUrl()}/orders`, { method: 'POST', headers })).json();
}

export async function replicasShareRedis() {
  const server = spawn('redis-server', ['--port', '0', '--unixsocket', SOCKET, '--save', ''], { stdio: 'ignore' });
  process.once('exit', () => server.kill());
  // The client fails and reconnects until the server is up.
  const client = new Redis({ path: SOCKET }).on('error', () => undefined);
  await new Promise((resolve) => client.once('ready', resolve));

  for (const adapter of [new ExpressAdapter(), new FastifyAdapter()]) {
    const imports = [BreakwaterModule.forRoot({ store: new RedisStore(client, { timeoutMs: 30_000 }) })];
    const app = await NestFactory.create({ module: OrdersModule, imports }, adapter, { logger: ['error'] });
    await app.listen(0, '127.0.0.1');
    assert.deepEqual(await placeOrder(app), { order: 1 });
    await app.close();
  }
  client.disconnect();
  server.kill();
  await once(server, 'exit');
}
