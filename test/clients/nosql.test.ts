import mongoose from 'mongoose';
import { createClient } from 'redis';
import { describe, expect, it } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { startMongo } from '../support/mongo.js';
import { kindOf } from '../support/outcomes.js';
import { hasRedis, type RedisServer, startRedis } from '../support/redis.js';
import { liveSubject } from '../support/subject.js';
import { cutAfter } from '../support/tcp.js';
import { errorOf } from '../support/time.js';

async function nodeRedis(port: number) {
  const client = createClient({ socket: { host: '127.0.0.1', port }, disableOfflineQueue: true });
  afterTest(() => client.destroy());
  return client.on('error', () => undefined).connect();
}

describe.runIf(hasRedis).each([
  [
    'ioredis',
    async (server: RedisServer, port: number, command: string[]) =>
      server.connect({ port, retryStrategy: () => null }).call(command[0]!, ...command.slice(1)),
  ],
  [
    'node-redis',
    async (_: RedisServer, port: number, command: string[]) => (await nodeRedis(port)).sendCommand(command),
  ],
])('Redis through %s', (_, send) => {
  it.each([
    ['a wrong type', ['LPUSH', 'key', 'x'], 'answered'],
    ['no memory', ['CONFIG', 'SET', 'maxmemory', '1'], 'refused'],
    ['too few replicas', ['CONFIG', 'SET', 'min-replicas-to-write', '1'], 'refused'],
  ])('%s', async (_, [name, ...args], kind) => {
    const server = await startRedis();
    await server.connect().call(name!, ...args);
    expect(await kindOf(() => send(server, server.port, ['INCR', 'key']))).toBe(kind);
  });

  it('a connection that is cut after the command', async () => {
    const server = await startRedis();
    const port = await cutAfter(server.port, 'INCR');
    expect(await kindOf(() => send(server, port, ['INCR', 'key']))).toBe('unknown');
  });
});

describe.runIf(hasRedis)('node-redis', () => {
  it('a watched key that changed is a conflict', async () => {
    const server = await startRedis();
    const client = await nodeRedis(server.port);
    await client.watch('key');
    await server.connect().set('key', 'theirs');
    expect(await kindOf(() => client.multi().set('key', 'ours').exec())).toBe('conflict');
  });

  it('a client that is offline is refused', async () => {
    const server = await startRedis();
    const client = await nodeRedis(server.port);
    await server.kill();
    await expect.poll(() => client.isReady).toBe(false);
    expect(await kindOf(() => client.get('key'))).toBe('refused');
  });
});

async function mongo(onInsert: (stop: () => void) => object | null) {
  const { url } = await startMongo((command, stop) => (command.insert ? onInsert(stop) : undefined));
  const options = { serverSelectionTimeoutMS: 1500, autoIndex: false, autoCreate: false };
  const connection = await mongoose.createConnection(url, options).asPromise();
  afterTest(() => connection.destroy(true));
  return connection.model('Order', new mongoose.Schema({ total: { type: Number, required: true } }));
}

describe('mongoose', () => {
  const failing = (code: number) => mongo(() => ({ ok: 0, code, errmsg: 'no' }));

  it.each([
    ['a bad id', 'answered', async () => (await failing(0)).findById('nope')],
    ['a bad ObjectId', 'answered', async () => new mongoose.Types.ObjectId('nope')],
    ['a missing field', 'answered', async () => (await failing(0)).create({})],
    ['a document that the server finds invalid', 'answered', async () => (await failing(121)).create({ total: 1 })],
    ['a duplicate key', 'answered', async () => (await failing(11000)).create({ total: 1 })],
    ['a write conflict', 'conflict', async () => (await failing(112)).create({ total: 1 })],
  ])('%s is %s', async (_, kind, work) => expect(await kindOf(work)).toBe(kind));

  it('does not insert again when the primary dies after an insert', async () => {
    const Order = await mongo((stop) => (stop(), null));
    const { call, eventsOf } = await liveSubject('promise', { retry: true });
    expect((await errorOf(call(() => Order.create({ total: 1 })))).name).toMatch(/ServerSelectionError/);
    expect(eventsOf('retry-withheld')).toMatchObject([{ attempt: 1, reason: 'unkeyed-write' }]);
  });
});
