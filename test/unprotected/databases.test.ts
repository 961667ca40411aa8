import { PrismaPg } from '@prisma/adapter-pg';
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import mariadb from 'mariadb';
import { MongoClient } from 'mongodb';
import mysql from 'mysql2/promise';
import { runJob } from 'nestjs-breakwater/jobs';
import { RedisStore } from 'nestjs-breakwater/redis';
import { uncounted } from 'nestjs-breakwater/testing';
import pg from 'pg';
import postgres from 'postgres';
import { createClient } from 'redis';
import { Controller, Post } from '@nestjs/common';
import { Idempotent } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { closing } from '../sources/sql-subject.js';
import { boot, serve } from '../support/app.js';
import { hasMariadb, hasPostgres, useMariadb, usePostgres } from '../support/databases.js';
import { startMongo } from '../support/mongo.js';
import { usePrisma } from '../support/prisma.js';
import { hasRedis, startRedis, startReplicated, until } from '../support/redis.js';
import { answer, startServer } from '../support/server.js';
import { errorOf } from '../support/time.js';
import { countsOf, expectCounted, type Send } from './support.js';

describe.runIf(hasPostgres)('PostgreSQL', () => {
  const server = usePostgres();
  const generated = usePrisma('postgresql');
  const target = () => `postgres://127.0.0.1:${server.port}`;
  const url = () => `postgres://postgres:secret@127.0.0.1:${server.port}/postgres`;
  const pool = (config: pg.PoolConfig = { connectionString: url(), max: 1 }) =>
    closing(new pg.Pool(config), (it) => it.end());
  const sql = () => closing(postgres(url(), { max: 1 }), (it) => it.end());

  it.each<[string, () => Send]>([
    [
      'pg',
      (db = pool()) =>
        () =>
          db.query('SELECT $1::int', [1]),
    ],
    [
      'pg, with several statements',
      (db = pool()) =>
        () =>
          db.query('BEGIN; SELECT 1; COMMIT'),
    ],
    [
      'postgres.js',
      (db = sql()) =>
        () =>
          db`SELECT ${1}::int`,
    ],
    [
      'postgres.js, in a transaction',
      (db = sql()) =>
        () =>
          db.begin((tx) => tx`SELECT 1`),
    ],
  ])('%s', (_, open) => expectCounted('database', target, open));

  it('Prisma, which merges the reads of several calls', () =>
    expectCounted('database', target, async () => {
      await uncounted(() => pool().query('CREATE TABLE item (id int PRIMARY KEY, n int)'));
      const adapter = new PrismaPg({ connectionString: url() });
      const db = closing(new generated.PrismaClient({ adapter }), (it) => it.$disconnect());
      return () => db.item.findUnique({ where: { id: 1 } });
    }));

  it('does not name the path of a Unix socket', async () => {
    const { rows } = await pool().query('SHOW unix_socket_directories');
    const config = { host: rows[0].unix_socket_directories, port: server.port, user: 'postgres' };
    await expectCounted(
      'database',
      () => 'postgres',
      (db = pool(config)) =>
        () =>
          db.query('SELECT 1'),
    );
  });

  it('leaves out a lazy query that is uncounted, but not the next on its connection', async () => {
    const [{ registry }, db] = [await boot({}), sql()];
    await uncounted(() => db`SELECT 1`);
    await db`SELECT 2`;
    expect(countsOf(registry)).toEqual({ [target()]: [1, 0] });
  });

  it('is not listed with drivers: false, though another application has patched it', async () => {
    const { url: origin } = await startServer(answer(200));
    const [{ registry }, other, db] = [await boot({}, { drivers: false }), await boot({}), pool()];
    await Promise.all([db.query('SELECT 1'), fetch(origin)]);
    await registry.execute('db', () => db.query('SELECT 1'), { retry: true });
    expect(countsOf(registry)).toEqual({ [origin]: [1, 0] });
    expect(countsOf(other.registry)).toEqual({ [origin]: [1, 0], [target()]: [1, 0] });
  });
});

describe.runIf(hasMariadb)('MariaDB', () => {
  const server = useMariadb();
  const at = () => ({ host: '127.0.0.1', port: server.port, user: 'root', connectionLimit: 2 });
  const pool = (driver: any, more = {}) => closing(driver.createPool({ ...at(), ...more }), (it) => it.end());

  it.each<[string, () => Send]>([
    [
      'mysql2’s query',
      (db = pool(mysql)) =>
        () =>
          db.query('SELECT 1'),
    ],
    [
      'mysql2’s execute',
      (db = pool(mysql)) =>
        () =>
          db.execute('SELECT ?', [1]),
    ],
    [
      'mariadb’s query',
      (db = pool(mariadb, { timezone: 'auto' })) =>
        () =>
          db.query('SELECT 1'),
    ],
    [
      'mariadb’s execute',
      (db = pool(mariadb)) =>
        () =>
          db.execute('SELECT ?', [1]),
    ],
  ])('%s', (_, open) => expectCounted('database', () => `mysql://127.0.0.1:${server.port}`, open));

  it('leaves out the KILL of a statement that is cancelled', async () => {
    const [{ registry }, db] = [await boot({}, { drivers: { cancelStatements: true } }), pool(mysql)];
    await uncounted(() => db.query('SELECT 1'));
    let sleeping: Promise<unknown> | undefined;
    await errorOf(registry.execute('db', () => (sleeping = db.query('SELECT SLEEP(60)')), { deadline: 200 }));
    await sleeping!.catch(() => undefined);
    expect(countsOf(registry)).toEqual({});
  });
});

it('MongoDB', async () => {
  const { url } = await startMongo();
  await expectCounted(
    'database',
    () => url.replace('/shop', ''),
    async () => {
      const client = closing(await new MongoClient(url).connect(), (it) => it.close());
      await client.db().command({ ping: 1 });
      return () => client.db().collection('orders').insertMany([{}, {}]);
    },
  );
});

describe.runIf(hasRedis)('Redis', () => {
  const io = (port: number, enableAutoPipelining = false) =>
    closing(new Redis({ host: '127.0.0.1', port, db: 1, enableAutoPipelining }), (it) => it.disconnect());
  const node = async (port: number) =>
    closing(await createClient({ url: `redis://127.0.0.1:${port}/1` }).connect(), (it) => it.destroy());

  it.each<[string, (port: number) => any, (client: any) => unknown]>([
    ['ioredis', io, (client) => client.get('secret')],
    ['ioredis’s MULTI', io, (client) => client.multi().incr('a').incr('b').exec()],
    ['ioredis’s automatic pipelines', (port) => io(port, true), (client) => client.incr('a')],
    ['node-redis', node, (client) => client.get('secret')],
    ['node-redis’s MULTI', node, (client) => client.multi().incr('a').incr('b').exec()],
  ])('%s', async (_, open, send) => {
    const { port } = await startRedis();
    await expectCounted(
      'database',
      () => `redis://127.0.0.1:${port}`,
      async () => {
        const client = await open(port);
        await client.ping();
        return () => send(client);
      },
    );
  });

  it('leaves out the store’s own commands, but not the user’s on the same client', async () => {
    const { primary } = await startReplicated(1);
    const client = primary.connect();
    @Controller()
    class Orders {
      @Post() @Idempotent({ scope: () => 'ann' }) place() {
        return client.incr('orders');
      }
    }
    const { url, registry, app } = await serve({ controllers: [Orders] }, { store: new RedisStore(client) });
    const place = async () => (await fetch(url, { method: 'POST', headers: { 'idempotency-key': 'order-1' } })).text();
    expect([await place(), await place()]).toEqual(['1', '1']);
    await app.close();
    expect(countsOf(registry)).toEqual({ [`redis://127.0.0.1:${primary.port}`]: [1, 0] });
  });

  it('leaves out a BullMQ worker’s polling, and gives a job’s calls to its application', async () => {
    const [{ port }, { url }] = [await startRedis(), await startServer(answer(200))];
    const [{ registry }, other] = [await boot({}), await boot({})];
    const connection = { host: '127.0.0.1', port };
    const queue = closing(new Queue('mail', { connection }), (it) => it.close());
    const work = async () => (await fetch(url)).text();
    const worker: Worker = new Worker('mail', (job) => runJob(job, { registry, worker }, work), { connection });
    closing(worker, (it) => it.close(true));
    const job = await queue.add('welcome', {});
    await until(async () => expect(await uncounted(() => job.getState())).toBe('completed'));
    const added = { [`redis://127.0.0.1:${port}`]: [1, 0] };
    expect([countsOf(registry), countsOf(other.registry)]).toEqual([{ ...added, [url]: [1, 0] }, added]);
  });

  it('counts a blocking read that a call makes', async () => {
    const [{ port }, { registry }] = [await startRedis(), await boot({})];
    const client = io(port);
    await client.blpop('empty', 0.01);
    await registry.execute('redis', () => client.blpop('empty', 0.01), { retry: true });
    expect(countsOf(registry)).toEqual({ [`redis://127.0.0.1:${port}`]: [0, 1] });
  });
});
