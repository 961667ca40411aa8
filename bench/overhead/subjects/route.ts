import 'reflect-metadata';
import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Body, Controller, Get, type INestApplication, Module, type ModuleMetadata, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import type { BreakwaterStore } from 'nestjs-breakwater';
import type { Subject } from '../case.js';
import { startHelper } from '../helpers/helper.js';
import type { Load } from '../helpers/load.process.js';
import { startRedis } from '../helpers/redis.js';
import { AT_ONCE, documentOf, LOOPBACK, TIMEOUT_MS } from '../settings.js';

export type Platform = 'Express' | 'Fastify';
export type Store = 'memory' | 'Redis';

const SMALL_BYTES = 100;
const QUIET = { logger: false, abortOnError: false } as const;

function moduleOf(metadata: ModuleMetadata): new () => object {
  @Module(metadata)
  class RouteModule {}
  return RouteModule;
}

/** This process is the server, so only the server's time counts. */
async function serve(app: INestApplication): Promise<(load: Omit<Load, 'port'>) => Promise<void>> {
  const send = startHelper<object, Load>('load.process.js');
  await app.listen(0, LOOPBACK);
  const { port } = (app.getHttpServer() as Server).address() as AddressInfo;
  return async (load) => void (await send({ ...load, port }));
}

/** `context` has no module, only the least that any library with a per-request context must do. */
export async function undecoratedRoute(
  platform: Platform,
  variant: 'plain' | 'context' | 'module' | 'shed',
): Promise<Subject> {
  const document = documentOf(SMALL_BYTES);
  let runs = 0;

  @Controller()
  class Undecorated {
    @Get()
    async read(): Promise<object> {
      runs++;
      return document;
    }
  }

  const metadata: ModuleMetadata = { controllers: [Undecorated] };
  if (variant === 'module' || variant === 'shed') {
    metadata.imports = [
      (await import('nestjs-breakwater')).BreakwaterModule.forRoot({ inbound: { shed: variant === 'shed' } }),
    ];
    metadata.providers = [(await import('./client.js')).Client];
  }
  const fastify = platform === 'Fastify' ? new (await import('@nestjs/platform-fastify')).FastifyAdapter() : undefined;
  const root = moduleOf(metadata);
  const app = await (fastify ? NestFactory.create(root, fastify, QUIET) : NestFactory.create(root, QUIET));
  if (variant === 'context') {
    const storage = new AsyncLocalStorage<object>();
    const enter = (_request: unknown, _response: unknown, next: () => void): void => storage.run({}, next);
    if (fastify) fastify.getInstance().addHook('onRequest', enter);
    else app.use(enter);
  }
  const send = await serve(app);
  return {
    atOnce: AT_ONCE,
    run: (calls) => send({ calls, method: 'GET', bytes: SMALL_BYTES }),
    check: (callsMade) => assert.equal(runs, callsMade),
  };
}

async function redisStore(): Promise<BreakwaterStore> {
  const [{ Redis }, { RedisStore }] = await Promise.all([import('ioredis'), import('nestjs-breakwater/redis')]);
  return new RedisStore(new Redis(await startRedis(), LOOPBACK), { timeoutMs: TIMEOUT_MS });
}

/** An Express route that answers with the body that it is sent. With a `store`, it is `@Idempotent()`. */
export async function echoRoute(bytes: number, store?: Store, replay = false): Promise<Subject> {
  const library = store && (await import('nestjs-breakwater'));
  const idempotent: MethodDecorator = library?.Idempotent({ required: true }) ?? (() => undefined);
  let runs = 0;

  @Controller()
  class Echo {
    @Post()
    @idempotent
    async echo(@Body() body: object): Promise<object> {
      runs++;
      return body;
    }
  }

  const options = store === 'Redis' ? { store: await redisStore() } : {};
  const imports = library ? [library.BreakwaterModule.forRoot(options)] : [];
  const app = await NestFactory.create<NestExpressApplication>(moduleOf({ controllers: [Echo], imports }), QUIET);
  const send = await serve(app.useBodyParser('json', { limit: 2 * bytes }));
  const post = (calls: number, key?: string): Promise<void> => send({ calls, method: 'POST', bytes, key });
  await post(1, 'first');
  return {
    atOnce: AT_ONCE,
    run: (calls) => post(calls, replay ? 'first' : undefined),
    async check(callsMade) {
      assert.equal(runs, replay ? 1 : 1 + callsMade);
      runs = 0;
      await post(1, 'last');
      await post(1, 'last');
      assert.equal(runs, store ? 1 : 2);
    },
  };
}
