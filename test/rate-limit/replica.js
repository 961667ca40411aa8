// One replica, as a process of its own. It offers more calls than the quota allows, and reports when each started.
import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { BreakwaterModule, DependencyRegistry } from 'nestjs-breakwater';
import { RedisStore } from 'nestjs-breakwater/redis';

const { index, redisPort, rateLimit } = JSON.parse(process.argv[2]);

// The replicas' wall clocks are hours apart.
const realNow = Date.now;
Date.now = () => realNow() + index * 5 * 3_600_000;

const client = new Redis({ host: '127.0.0.1', port: redisPort, retryStrategy: () => 50 }).on('error', () => undefined);
const store = new RedisStore(client, { timeoutMs: 2000 });
const root = BreakwaterModule.forRoot({ store, dependencies: { vendor: { rateLimit } } });
const app = await NestFactory.createApplicationContext(root, { logger: false });
const registry = app.get(DependencyRegistry);

// The machine's monotonic clock is the same in every process.
const report = async () => process.send({ startedAt: Number(process.hrtime.bigint()) / 1e6 });

process.on('message', ({ calls }) => {
  for (let call = 0; call < calls; call++) void registry.execute('vendor', report, { rateLimit: true });
});
process.on('disconnect', () => process.exit());
process.send({});
