import type { NestApplicationOptions } from '@nestjs/common';
import { RedisStore } from 'nestjs-breakwater/redis';
import type { Pool } from 'pg';
import { ControlsModule } from './controls/controls.module.js';
import { type Database, openDatabase } from './database.js';
import { connectRedis } from './redis.js';
import { type Server, Servers } from './servers.js';
import { FaultSwitches } from './services/fault-switch.js';
import { PaymentsModule } from './services/payments.module.js';
import { SearchModule } from './services/search.module.js';
import { ShopModule } from './shop/shop.module.js';

/** The options of `startSample`. */
export interface SampleOptions {
  /** The shop's port. Default: any free one, as the services always take. */
  port?: number;
  /** Keeps circuits and idempotency records in this Redis. Default: in memory. */
  redisUrl?: string;
  /** Keeps the orders in the PostgreSQL of this URL, or of this pool, which is left open. Default: an embedded one. */
  database?: string | Pool;
  /** Starts every key in Redis. Samples with the same one are replicas. Default `'sample'`. */
  prefix?: string;
  /** Default: Nest's logger, as it is. */
  logger?: NestApplicationOptions['logger'];
}

/** The three servers, running. */
export interface Sample extends Record<'shop' | 'payments' | 'search', Server> {
  close(): Promise<void>;
}

/** Starts payments, search and the shop. If one cannot start, none is left running. */
export async function startSample(options: SampleOptions = {}): Promise<Sample> {
  const { port, redisUrl, database, prefix = 'sample', logger } = options;
  const redis = redisUrl ? await connectRedis(redisUrl) : undefined;
  const storeOf = (app: string): RedisStore | undefined =>
    redis && new RedisStore(redis, { prefix: `${prefix}:${app}` });
  const servers = new Servers(logger);
  const switches = new FaultSwitches();
  let opened: Database | undefined;
  let closed: Promise<void> | undefined;
  const release = (): Promise<void> | undefined => {
    redis?.disconnect();
    return opened?.close();
  };
  const close = (): Promise<void> => (closed ??= servers.close().finally(release));
  try {
    const pool = typeof database === 'object' ? database : (opened = await openDatabase(database)).pool;
    const payments = await servers.start([PaymentsModule.register(storeOf('payments'))], {
      middleware: switches.payments.middleware,
    });
    const search = await servers.start([SearchModule], { middleware: switches.search.middleware });
    const shopModule = ShopModule.register({ payments: payments.url, search: search.url }, pool, storeOf('shop'));
    const shop = await servers.start([shopModule, ControlsModule.register(switches)], { port });
    return { shop, payments, search, close };
  } catch (error) {
    await close();
    throw error;
  }
}
