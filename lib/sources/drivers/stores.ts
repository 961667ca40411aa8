import { amqplib } from '../amqplib/amqplib.js';
import { CONNECTION_MANAGER_BUILDS } from '../amqplib/connection-manager.js';
import { kafkajs } from '../kafkajs/kafkajs.js';
import { mongodb } from '../mongodb/mongodb.js';
import { nats, natsCore } from '../nats/nats.js';
import { ioredis } from '../redis/ioredis.js';
import { nodeRedis } from '../redis/node-redis.js';
import type { ChannelListeners, PatchedDriver } from './driver.js';

export const STORE_DRIVERS: readonly PatchedDriver[] = [
  ioredis,
  nodeRedis,
  mongodb,
  amqplib,
  ...CONNECTION_MANAGER_BUILDS,
  kafkajs,
  nats,
  natsCore,
];

export const STORE_CHANNELS: readonly ChannelListeners[] = [];
