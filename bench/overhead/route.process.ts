import 'reflect-metadata';
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { BreakwaterModule } from 'nestjs-breakwater';
import { sendToParent } from './child.js';
import { Client } from './ours.js';

const [platform, variant] = process.argv.slice(2);

@Controller()
class Undecorated {
  @Get()
  async hello(): Promise<object> {
    return { hello: 'world' };
  }
}

@Module({
  controllers: [Undecorated],
  ...(variant === 'with' && { imports: [BreakwaterModule.forRoot()], providers: [Client] }),
})
class RouteModule {}

const adapter = platform === 'Fastify' ? new FastifyAdapter() : new ExpressAdapter();
const app = await NestFactory.create(RouteModule, adapter, { logger: false });
if (variant === 'context') {
  const storage = new AsyncLocalStorage<object>();
  const enter = (_request: unknown, _response: unknown, next: () => void): void => storage.run({}, next);
  if (adapter instanceof FastifyAdapter) adapter.getInstance().addHook('onRequest', enter);
  else app.use(enter);
}
await app.listen(0, '127.0.0.1');
sendToParent(((app.getHttpServer() as Server).address() as AddressInfo).port);
