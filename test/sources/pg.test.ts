import { createRequire } from 'node:module';
import { EntitySchema, MikroORM } from '@mikro-orm/postgresql';
import { PrismaPg } from '@prisma/adapter-pg';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgTable } from 'drizzle-orm/pg-core';
import { drizzle as drizzleJs } from 'drizzle-orm/postgres-js';
import { PostgresDialect } from 'kysely';
import pg from 'pg';
import postgres from 'postgres';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { hasPostgres, usePostgres } from '../support/databases.js';
import { usePrisma } from '../support/prisma.js';
import { until } from '../support/redis.js';
import { freePort } from '../support/server.js';
import { liveSubject } from '../support/subject.js';
import { cutAfter } from '../support/tcp.js';
import { deferred, errorOf, sleep, times } from '../support/time.js';
import {
  type Database,
  describeCancelling,
  describeClients,
  describeRawPool,
  idsIn,
  overPool,
  rawItems,
} from './sql-contract.js';
import { drizzleOn, knexOn, kysely, prismaOn, sequelize, typeorm } from './sql-orms.js';
import { closing, ignore, retrying } from './sql-subject.js';

/** Prisma's command line depends on version 3. */
const postgres3 = () => createRequire(createRequire(import.meta.url).resolve('prisma/package.json'))('postgres');

describe.runIf(hasPostgres)('PostgreSQL', () => {
  const server = usePostgres();
  const generated = usePrisma('postgresql');
  const url = (port = server.port) => `postgres://postgres@127.0.0.1:${port}/postgres`;
  const item = pgTable('item', { id: integer(), n: integer() });
  let admin: pg.Client;

  const pool = (max = 1, at = url()) =>
    closing(new pg.Pool({ connectionString: at, max }), (it) => it.end())
      .on('error', ignore)
      .on('connect', (client) => client.on('error', ignore));
  const bare = (made = pool()) => overPool(made, () => made.connect());
  const js = (max = 1, at = url(), create = postgres) => closing(create(at, { max }), (it) => it.end({ timeout: 0 }));
  const jsItems = (sql: any) => ({
    raw: (text: string) => sql.unsafe(text),
    insert: (id: number) => sql`insert into ${sql('item')} ${sql({ id, n: 1 })}`,
    read: (id: number) => sql`select * from item ${sql`where id = ${id}`}`,
  });
  const overJs = (sql: any) => ({
    ...jsItems(sql),
    transaction: (work: any) => sql.begin((tx: any) => work(jsItems(tx))),
  });
  const prisma = (max: number) => prismaOn(generated.PrismaClient, new PrismaPg({ connectionString: url(), max }));

  async function mikroOrm(max: number) {
    const Item = new EntitySchema<any>({
      name: 'Item',
      properties: { id: { type: 'number', primary: true }, n: { type: 'number' } },
    });
    const orm = closing(await MikroORM.init({ clientUrl: url(), entities: [Item], pool: { min: 0, max } }), (it) =>
      it.close(),
    );
    const itemsOf = (em: any) => ({
      raw: (text: string) => em.execute(text),
      insert: (id: number) => em.insert(Item, { id, n: 1 }),
      read: (id: number) => em.findAndCount(Item, { id: { $in: [id] } }),
    });
    return {
      ...itemsOf(orm.em.fork()),
      transaction: (work: any) => orm.em.fork().transactional((em) => work(itemsOf(em))),
    };
  }

  const database: Database = {
    clients: {
      pg: (size) => bare(pool(size)),
      'postgres.js': (size) => overJs(js(size)),
      'postgres.js 3': (size) => overJs(js(size, url(), postgres3())),
      TypeORM: (poolSize) => typeorm({ type: 'postgres', url: url(), poolSize }),
      Prisma: prisma,
      Drizzle: (size) => drizzleOn(drizzle(pool(size)), item),
      'Drizzle on postgres.js': (size) => drizzleOn(drizzleJs(js(size)), item),
      Knex: (size) => knexOn('pg', url(), size),
      Kysely: (size) => kysely(new PostgresDialect({ pool: pool(size) })),
      Sequelize: (size) => sequelize(url(), size),
      MikroORM: mikroOrm,
    },
    admin: async (sql) => (await admin.query(sql)).rows,
    sleep: (seconds) => `select length(pg_sleep(${seconds})::text) as n`,
    sleepers: "select count(*) as n from pg_stat_activity where wait_event = 'PgSleep'",
  };
  const ids = () => idsIn(database);

  beforeAll(async () => {
    await (admin = new pg.Client(url()).on('error', ignore)).connect();
    await admin.query(`create table item (id int primary key, n int);
      create table checked_late (id int unique deferrable initially deferred);
      create procedure half() language plpgsql as $$ begin insert into item values (7, 1); commit; raise 'no'; end $$`);
  });
  beforeEach(() => admin.query('delete from item'));
  afterAll(() => admin.end());

  describeClients(database);
  describeRawPool(database, (made = pool()) => ({ pool: made, take: () => made.connect() }));
  describeCancelling(database, ['pg', 'postgres.js', 'Prisma']);

  describe.each([
    ['pg', (at = url()) => bare(pool(1, at))],
    ['postgres.js', (at = url()) => overJs(js(1, at))],
  ])('how a write ends, through %s', (_, open) => {
    it.each([
      ['a procedure that fails after it has committed', 'call half()'],
      ['several statements, of which the last fails', 'begin; insert into item values (7, 1); commit; select 1 / 0'],
    ])('%s is in doubt', async (_, sql) => {
      const [{ runsOf }, db] = [await retrying(), open()];
      expect([await runsOf(() => errorOf(db.raw(sql))), await ids()]).toEqual([1, [7]]);
    });

    it('an insert whose reply is lost is in doubt', async () => {
      const [{ runsOf }, db] = [await retrying(), open(await cutAfter(server.port, '4242').then(url))];
      expect([await runsOf(() => errorOf(db.raw('insert into item values (4242, 1)'))), await ids()]).toEqual([
        1,
        [4242],
      ]);
    });

    it('a COMMIT whose reply is lost is in doubt', async () => {
      const [{ runsOf }, db] = [await retrying(), open(await cutAfter(server.port, 'commit').then(url))];
      const work = (run: number) => errorOf(db.transaction(async (tx: any) => tx.insert(run)));
      expect([await runsOf(work), await ids()]).toEqual([1, [1]]);
    });

    it('a transaction that loses its connection before its COMMIT is undone', async () => {
      const [{ runsOf }, db] = [await retrying(), open(await cutAfter(server.port, '4242').then(url))];
      const work = (run: number) =>
        errorOf(db.transaction(async (tx: any) => (await tx.insert(run), tx.raw('select 4242'))));
      expect([await runsOf(work), await ids()]).toEqual([3, []]);
    });

    it('a COMMIT that the server rejects is undone', async () => {
      const [{ runsOf }, db] = [await retrying(), open()];
      const work = () => errorOf(db.transaction(async (tx: any) => tx.raw('insert into checked_late values (1), (1)')));
      expect(await runsOf(work)).toBe(3);
    });

    it('a COMMIT after an error is undone, and a rollback to a savepoint is not credited', async () => {
      const [{ runsOf }, db] = [await retrying(), open()];
      const all = async (...texts: string[]) => {
        for (const text of texts) await db.raw(text).then(ignore, ignore);
      };
      const failQuietly = async (tx: any) => (await tx.insert(1), tx.raw('select 1 / 0').then(ignore, ignore));
      expect(await runsOf(() => db.transaction(failQuietly).catch(ignore))).toBe(3);
      expect(
        await runsOf(() => all('begin', 'savepoint a', 'insert into item values (1, 1)', 'rollback to a', 'end')),
      ).toBe(1);
    });

    it('an insert that could not connect is repeated', async () => {
      const [{ call, eventsOf }, db] = [await retrying(), open(url(await freePort()))];
      await errorOf(call(() => db.insert(1)));
      expect(eventsOf('retry')).toHaveLength(2);
    });

    it('an insert that outlasts its deadline gets no fallback', async () => {
      const [{ call }, db] = [await liveSubject('promise', { deadline: 50, fallback: () => 'queued' }), open()];
      await db.read(1);
      const error = await errorOf(
        call(() => db.raw(`insert into item select 1, n from (${database.sleep(0.2)}) slept`)),
      );
      expect(error.code).toBe('DEADLINE_EXCEEDED');
      await until(async () => expect(await ids()).toEqual([1]));
    });
  });

  describe('pg', () => {
    const connected = async (options = {}) => {
      const client = closing(new pg.Client({ connectionString: url(), ...options }), (it) => it.end());
      return client.connect().then(() => client);
    };

    it('knows a prepared statement by its name alone', async () => {
      const [{ runsOf }, client] = [await retrying(), await connected()];
      await client.query({ name: 'find', text: 'select * from item' });
      await client.query({ name: 'add', text: 'insert into item values ($1, 1)', values: [0] });
      expect(await runsOf(() => client.query({ name: 'find' } as any))).toBe(3);
      expect(await runsOf((run) => client.query({ name: 'add', values: [run] } as any))).toBe(1);
    });

    it('follows a query object that reports by events', async () => {
      const [{ runsOf }, client] = [await retrying(), await connected()];
      const submit = (text: string) =>
        new Promise((end) => client.query(new pg.Query(text)).on('end', end).on('error', end));
      expect(await runsOf(() => submit('insert into item values (1, 1)'))).toBe(1);
      expect(await runsOf(() => submit('insert into item values (1, 1)'))).toBe(3);
    });

    it('gives a callback’s statement to the call that set the callback', async () => {
      const [{ runsOf }, client] = [await retrying(), await connected()];
      const work = (run: number) =>
        new Promise((end) => client.query('select 1', () => client.query(`insert into item values (${run}, 1)`, end)));
      expect(await runsOf(work)).toBe(1);
    });

    it('follows statements that are sent before the earlier ones have replies', async () => {
      const [{ runsOf }, client] = [await retrying(), await connected({ pipeline: true })];
      const all = (...texts: string[]) => Promise.all(texts.map((text) => client.query(text)));
      expect(await runsOf(() => all('begin', 'insert into item values (1, 1)', 'rollback'))).toBe(3);
      expect(await runsOf(() => all('insert into item values (1, 1)', 'begin', 'rollback'))).toBe(1);
    });

    it('leaves an insert in doubt when only the client has timed out', async () => {
      const [{ runsOf }, client] = [await retrying(), await connected({ query_timeout: 20 })];
      expect(
        await runsOf(() => errorOf(client.query(`insert into item select 1, n from (${database.sleep(0.1)}) slept`))),
      ).toBe(1);
      await until(async () => expect(await ids()).toEqual([1]));
    });

    it('lets a transaction that has timed out release its lock', async () => {
      const [{ call }, db] = [await liveSubject('promise', { deadline: 50 }), bare()];
      const ended = deferred();
      const work = async (tx: ReturnType<typeof rawItems>) => {
        await tx.raw('select pg_advisory_lock(1)');
        await sleep(100).then(() => tx.raw('select pg_advisory_unlock(1)'));
      };
      await errorOf(call(() => db.transaction(work).catch(ended.resolve)));
      await ended.promise;
      expect(await database.admin("select * from pg_locks where locktype = 'advisory'")).toEqual([]);
    });
  });

  it('postgres.js: a batch is judged by its parts', async () => {
    const [{ runsOf }, sql] = [await retrying(), js() as any];
    expect(await runsOf(() => sql.batch([sql`select 1`, sql`select 2`]))).toBe(3);
    expect(await runsOf((run) => sql.batch([sql`select 1`, sql`insert into item values (${run}, 1)`]))).toBe(1);
  });

  describe('Prisma', () => {
    it('gives each of 200 batched transactions to its own call', async () => {
      const [{ runsOf }, { db }] = [await retrying(), prisma(2)];
      const step = (i: number, run: number) =>
        i % 2 ? db.item.count() : db.item.create({ data: { id: 1000 * run + i, n: 1 } });
      const runs = times(200, (i) => runsOf((run) => db.$transaction([db.item.findMany({ take: 1 }), step(i, run)])));
      expect(await Promise.all(runs)).toEqual(times(200, (i) => (i % 2 ? 3 : 1)));
      expect(await ids()).toHaveLength(100);
    });

    it('keeps apart the calls that share one interactive transaction', async () => {
      const [{ runsOf }, { transaction }] = [await retrying(), prisma(1)];
      const work = (tx: any) => Promise.all([runsOf(() => tx.raw('select 1')), runsOf((run) => tx.insert(run))]);
      expect([await transaction(work), await ids()]).toEqual([[3, 1], [1]]);
    });
  });

  it('caches nothing that was read in a transaction which began outside every call', async () => {
    const client = await pool().connect();
    const { call } = await liveSubject('promise', { cache: { key: () => 'zone', ttlMs: 60_000 } });
    const read = () =>
      call(async () => (await client.query("SELECT current_setting('TimeZone') AS zone")).rows[0].zone);
    await client.query('BEGIN');
    await client.query("SET LOCAL TimeZone = 'Asia/Tokyo'");
    expect(await read()).toBe('Asia/Tokyo');
    await client.query('ROLLBACK');
    expect(await read().finally(() => client.release())).not.toBe('Asia/Tokyo');
  });
});
