// One replica, as a process of its own. `processes.ts` builds and starts it.
import 'reflect-metadata';
import { Controller, Get, Inject, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Redis } from 'ioredis';
import { breakwaterFetch, BreakwaterModule, CircuitBreaker, DependencyRegistry, Idempotent } from 'nestjs-breakwater';
import { RedisStore } from 'nestjs-breakwater/redis';

const { index, redisPort, bankUrl, breaker, lockMs, timeoutMs } = JSON.parse(process.argv[2]!);

// The replicas' wall clocks are hours apart.
const realNow = Date.now;
Date.now = () => realNow() + (index - 1) * 5 * 3_600_000;

@Controller()
class Routes {
  constructor(@Inject(DependencyRegistry) private readonly registry: DependencyRegistry) {}

  @Get('balance')
  @CircuitBreaker('bank')
  async balance() {
    const response = await breakwaterFetch(`${bankUrl}/${index}`);
    if (!response.ok) throw new Error(await response.text());
    return response.text();
  }

  @Post('charges')
  @Idempotent({ lockMs })
  async charge() {
    return { receipt: await (await fetch(`${bankUrl}/${index}`, { method: 'POST' })).text() };
  }

  @Post('force-open')
  forceOpen() {
    this.registry.get('bank').breaker.forceOpen();
  }

  @Post('reset')
  reset() {
    this.registry.get('bank').breaker.reset();
  }
}

const client = new Redis({ host: '127.0.0.1', port: redisPort, retryStrategy: () => 50 }).on('error', () => undefined);
const store = new RedisStore(client, { timeoutMs });

@Module({
  imports: [BreakwaterModule.forRoot({ store, health: { path: 'health' }, dependencies: { bank: { breaker } } })],
  controllers: [Routes],
})
class AppModule {}

const report = (message: unknown, context: unknown) => context === 'Breakwater' && process.send!({ log: message });
const options = { logger: { log: report, warn: report, error: () => undefined } };
const app =
  index % 2 === 0
    ? await NestFactory.create(AppModule, options)
    : await NestFactory.create(AppModule, new FastifyAdapter(), options);
await app.listen(0, '127.0.0.1');
process.send!({ url: await app.getUrl() });
process.on('disconnect', () => process.exit());
