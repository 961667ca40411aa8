import { amqplib } from '../amqplib/amqplib.js';
import { CONNECTION_MANAGER_BUILDS } from '../amqplib/connection-manager.js';
import { kafkajs } from '../kafkajs/kafkajs.js';
import { mongodb } from '../mongodb/mongodb.js';
import { MARIADB_BUILDS } from '../mysql/mariadb.js';
import { mysql2 } from '../mysql/mysql2.js';
import { nats, natsCore } from '../nats/nats.js';
import { spotClientProxy } from '../nest/client-proxy.js';
import { pg, pgPool } from '../postgres/pg.js';
import { POSTGRES_JS_BUILDS, POSTGRES_JS_CHANNELS, spotPostgresJs } from '../postgres/postgres-js.js';
import { PRISMA_BUILDS, spotPrisma } from '../prisma/prisma.js';
import { ioredis } from '../redis/ioredis.js';
import { nodeRedis } from '../redis/node-redis.js';
import { ORM_POOLS } from '../sql/pools.js';
import type { ChannelListeners, ClientSpotter, PatchedDriver } from './driver.js';

export const PATCHED_DRIVERS: readonly PatchedDriver[] = [
  pg,
  pgPool,
  ...POSTGRES_JS_BUILDS,
  mysql2,
  ...MARIADB_BUILDS,
  ...ORM_POOLS,
  ...PRISMA_BUILDS,
  ioredis,
  nodeRedis,
  mongodb,
  amqplib,
  ...CONNECTION_MANAGER_BUILDS,
  kafkajs,
  nats,
  natsCore,
];

export const DRIVER_CHANNELS: readonly ChannelListeners[] = [POSTGRES_JS_CHANNELS];

export const CLIENT_SPOTTERS: readonly ClientSpotter[] = [spotPostgresJs, spotPrisma, spotClientProxy];
