import { Queue } from 'bullmq';
import type { Redis, RedisOptions } from 'ioredis';
import { createClient, createClientPool, createCluster } from 'redis';
import { detached } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { ourLogs } from '../support/logs.js';
import { hasRedis, startCluster, startRedis } from '../support/redis.js';
import { freePort } from '../support/server.js';
import { ATTEMPTS, expectCount, itSeesWrites, retrying } from '../support/store-writes.js';
import { cutAfter } from '../support/tcp.js';

const INCREMENT = `return redis.call('INCR', KEYS[1])`;

const counterAt = (admin: Redis) => ({ count: async () => Number(await admin.get('key')), logged: 'INCR Redis' });

/** A pipeline hands back its errors. */
function orThrow(replies: [Error | null, unknown][]) {
  for (const [error] of replies) if (error) throw error;
}

function nodeRedis(port: number, create: any = createClient, ...more: object[]) {
  const socket = { host: '127.0.0.1', port, reconnectStrategy: false };
  const client = create({ socket, rootNodes: [{ socket }] }, ...more).on('error', () => undefined);
  const connected = client.connect().catch(() => undefined);
  afterTest(() => connected.then(() => (client.destroy ?? client.disconnect).call(client)).catch(() => undefined));
  return Object.assign(client, { connected });
}

describe.runIf(hasRedis)('ioredis', () => {
  const plain = (client: any, verb: string) => client[verb]('key');
  const piped = (client: any, verb: string) => client.pipeline().get('key')[verb]('key').exec().then(orThrow);
  const multi = (client: any, verb: string) => client.multi().get('key')[verb]('key').exec();

  describe.each<[string, RedisOptions, typeof plain]>([
    ['a command', {}, plain],
    ['a lazy connection', { lazyConnect: true, db: 0, connectionName: 'shop' }, plain],
    ['automatic pipelines', { enableAutoPipelining: true }, plain],
    ['a pipeline', { lazyConnect: true }, piped],
    ['MULTI', { lazyConnect: true }, multi],
  ])('%s', (_, options, send) =>
    itSeesWrites(async () => {
      const server = await startRedis();
      const client = server.connect(options);
      return { write: () => send(client, 'incr'), read: () => send(client, 'get'), ...counterAt(server.connect()) };
    }),
  );

  describe('a script', () =>
    itSeesWrites(async () => {
      const server = await startRedis();
      const client: any = server.connect({ enableAutoPipelining: true });
      client.defineCommand('add', { lua: INCREMENT, numberOfKeys: 1 });
      client.defineCommand('look', { lua: `return redis.call('GET', KEYS[1])`, numberOfKeys: 1, readOnly: true });
      const [write, read] = [() => client.add('key'), () => client.look('key')];
      return { write, read, ...counterAt(server.connect()), logged: 'EVALSHA Redis' };
    }));

  describe('BullMQ', () =>
    itSeesWrites(async () => {
      const server = await startRedis();
      const queue = new Queue('mail', { connection: server.connect({ maxRetriesPerRequest: null }) });
      afterTest(() => queue.close());
      const [write, read] = [() => queue.add('welcome', {}), () => queue.getJob('1')];
      return { write, read, count: () => queue.count(), logged: 'EVALSHA Redis' };
    }));

  it('judges each call of a cluster that is still connecting by its own commands', async () => {
    const { attemptsOf, afterLeftover } = await retrying();
    const cluster = await startCluster();
    for (const [index, send] of [plain, plain, piped, multi].entries()) {
      const client = cluster.connect().duplicate([], { lazyConnect: true, enableAutoPipelining: index === 1 });
      afterTest(() => client.disconnect());
      const verbs = Array.from({ length: 200 }, (_, call) => (call % 2 ? 'incr' : 'get'));
      const attempts = await Promise.all(verbs.map((verb) => attemptsOf(() => send(client, verb))));
      expect(attempts).toEqual(verbs.map((verb) => (verb === 'get' ? ATTEMPTS : 1)));
      expect((await afterLeftover(() => send(client, 'incr'))).message).toContain('was not sent');
    }
    expect(await cluster.admin.get('key')).toBe('404');
  });

  it.each<[string, (client: any) => Promise<unknown>, number]>([
    ['a SADD that guards the work', (client) => client.sadd('seen', 'a'), 1],
    ['the DEL of a one-time token', (client) => client.del('token'), 1],
    ['a SET of what it has read', async (client) => client.set('sum', Number(await client.get('sum')) + 10), 1],
    ['an HMSET of what it has read', (client) => client.hgetall('sum').then(() => client.hmset('sum', 'a', 1)), 1],
    ['an MSET of what it has read', (client) => client.mget('a', 'b').then(() => client.mset('c', 1, 'b', 1)), 1],
    ['a SET of another key', (client) => client.get('a').then(() => client.set('b', 1, 'EX', 9)), ATTEMPTS],
  ])('after %s runs the method %i times', async (_, work, attempts) => {
    const [{ attemptsOf }, client] = [await retrying(), (await startRedis()).connect()];
    expect(await attemptsOf(() => work(client))).toBe(attempts);
  });

  it('does not take another key’s late write for the retry’s own', async () => {
    const [{ afterLeftover }, client] = [await retrying(), (await startRedis()).connect()];
    const keys = ['heartbeat', 'views'];
    expect(await afterLeftover(() => client.incr(keys.shift()!))).toBe(1);
  });

  it('retries after a MULTI whose watched key had changed', async () => {
    const { attemptsOf } = await retrying();
    const server = await startRedis();
    const client = server.connect();
    const lose = async () => (
      await client.watch('key'),
      await detached(() => client.set('key', 0)),
      multi(client, 'incr')
    );
    expect(await attemptsOf(lose)).toBe(ATTEMPTS);
    expect(await client.get('key')).toBe('0');
  });

  it('refuses only the repeated write of an automatic pipeline', async () => {
    const { afterLeftover } = await retrying();
    const client = (await startRedis()).connect({ enableAutoPipelining: true });
    const send = () => Promise.allSettled([client.echo('a'), client.incr('key'), client.echo('b')]);
    expect(await afterLeftover(send)).toMatchObject([{ value: 'a' }, { status: 'rejected' }, { value: 'b' }]);
    expect(await client.get('key')).toBe('1');
  });

  it.each([{ enableOfflineQueue: false }, { maxRetriesPerRequest: 0 }, { retryStrategy: () => null }])(
    'retries a write that was never sent, with %o',
    async (options) => {
      const { attemptsOf } = await retrying();
      const client = (await startRedis()).connect({ ...options, port: await freePort() });
      expect(await attemptsOf(() => client.incr('key'))).toBe(ATTEMPTS);
    },
  );

  it('does not retry a write that timed out in the offline queue, since it is still sent', async () => {
    const { attemptsOf } = await retrying();
    const server = await startRedis();
    await server.kill();
    const client = server.connect({ commandTimeout: 200, maxRetriesPerRequest: null });
    expect(await attemptsOf(() => client.incr('key'))).toBe(1);
    await server.restart();
    await expectCount(counterAt(server.connect()), 1);
  });

  it('does not trust the refusal of a write that it sent twice', async () => {
    const { attemptsOf } = await retrying();
    const server = await startRedis();
    const client = server.connect({ port: await cutAfter(server.port, 'rename') });
    await client.set('key', 'value');
    client.once('close', () => (client.options.port = server.port));
    let error: unknown;
    expect(await attemptsOf(() => client.rename('key', 'moved').catch((reply) => (error = reply)))).toBe(1);
    expect(error).toMatchObject({ message: 'ERR no such key' });
  });
});

describe.runIf(hasRedis)('node-redis', () => {
  const plain = (client: any, verb: string) => client[verb]('key');
  const multi = (client: any, verb: string) => client.multi().get('key')[verb]('key').exec();
  const piped = (client: any, verb: string) => client.multi().get('key')[verb]('key').execAsPipeline();
  const pool = (port: number) => nodeRedis(port, createClientPool, { minimum: 1, maximum: 2, acquireTimeout: 20_000 });

  describe.each([
    ['a command', nodeRedis, plain],
    ['MULTI', nodeRedis, multi],
    ['a pipeline', nodeRedis, piped],
    ['a pool of 2', pool, plain],
    ['MULTI in a pool of 2', pool, multi],
  ])('%s', (_, connect, send) =>
    itSeesWrites(async () => {
      const server = await startRedis();
      const client = connect(server.port);
      return { write: () => send(client, 'incr'), read: () => send(client, 'get'), ...counterAt(server.connect()) };
    }),
  );

  it('sees the writes of a cluster', async () => {
    const { attemptsOf } = await retrying();
    const { primary, admin } = await startCluster();
    const client = nodeRedis(primary.port, createCluster);
    await client.connected;
    const sent = [plain, multi].flatMap((send) => ['get', 'incr'].map((verb) => attemptsOf(() => send(client, verb))));
    expect(await Promise.all(sent)).toEqual([ATTEMPTS, 1, ATTEMPTS, 1]);
    expect(await admin.get('key')).toBe('2');
  });

  it('retries after a MULTI whose watched key had changed', async () => {
    const { attemptsOf } = await retrying();
    const client = nodeRedis((await startRedis()).port);
    const lose = async () => (
      await client.watch('key'),
      await detached(() => client.set('key', '0')),
      multi(client, 'incr')
    );
    expect(await attemptsOf(lose)).toBe(ATTEMPTS);
    expect(await client.get('key')).toBe('0');
  });

  it('does not retry a pipeline of which only a part was refused', async () => {
    const { attemptsOf } = await retrying();
    const client = nodeRedis((await startRedis()).port);
    expect(await attemptsOf(() => client.multi().incr('key').lPush('key', 'x').execAsPipeline())).toBe(1);
    expect(await client.get('key')).toBe('1');
  });

  it('retries a write that a closed client never sent', async () => {
    const { attemptsOf } = await retrying();
    expect(await attemptsOf(() => createClient().incr('key'))).toBe(ATTEMPTS);
  });
});

describe.runIf(hasRedis).each(['ioredis', 'node-redis'])('a command of %s', (name) => {
  async function start(cutAt?: string) {
    const server = await startRedis();
    const port = cutAt ? await cutAfter(server.port, cutAt) : server.port;
    const client = name === 'ioredis' ? server.connect({ port, retryStrategy: () => null }) : nodeRedis(port);
    const send = (words: string[]) => (name === 'ioredis' ? client.call(...words) : client.sendCommand(words));
    return { send, client, admin: server.connect(), ...(await retrying()) };
  }

  it('is retried if it reads, or if a second one changes nothing', async () => {
    const { send, attemptsOf } = await start();
    const lines = ['get a', 'SET a NX', 'SET NX GET EX 9', 'EXPIRE a 9', 'HMSET h f v', 'SORT l', 'PING'];
    for (const line of lines) expect(await attemptsOf(() => send(line.split(' '))), line).toBe(ATTEMPTS);
  });

  it('is not retried if a second one would differ', async () => {
    const { send, attemptsOf } = await start();
    const lines = [
      'SET a v nx',
      'SET a v GET',
      'ZADD z 1 m',
      'HSET h f v',
      'PFADD p m',
      'RPUSH l 1',
      'SORT l STORE s',
      'PUBLISH c m',
    ];
    for (const line of lines) expect(await attemptsOf(() => send(line.split(' '))), line).toBe(1);
  });

  it('is retried if Redis refused all of it', async () => {
    const { send, client, admin, attemptsOf } = await start();
    await admin.rpush('list', 'x');
    expect(await attemptsOf(() => send(['INCR', 'list']))).toBe(ATTEMPTS);
    expect(await attemptsOf(() => send(['EVALSHA', 'f'.repeat(40), '0']))).toBe(ATTEMPTS);
    await admin.config('SET', 'maxmemory', '1');
    expect(await attemptsOf(() => send(['INCR', 'key']))).toBe(ATTEMPTS);
    expect(await attemptsOf(() => client.multi().incr('key').exec())).toBe(ATTEMPTS);
    expect(await admin.get('key')).toBeNull();
  });

  it('is not retried if its script failed after a write', async () => {
    const { send, admin, attemptsOf } = await start();
    const script = `redis.call('INCR', KEYS[1]) return redis.call('LPOP', KEYS[1])`;
    expect(await attemptsOf(() => send(['EVAL', script, '1', 'key']))).toBe(1);
    expect(await admin.get('key')).toBe('1');
  });

  it('is not retried if its reply was lost, and its key stays out of the log', async () => {
    const { send, admin, attemptsOf } = await start('INCR');
    expect(await attemptsOf(() => send(['INCR', 'ada@example.com']))).toBe(1);
    expect(await admin.get('ada@example.com')).toBe('1');
    expect(ourLogs().join('\n')).not.toContain('ada@');
  });
});
