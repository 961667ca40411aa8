import { Socket } from 'node:net';
import { PrismaPg } from '@prisma/adapter-pg';
import { drizzle } from 'drizzle-orm/node-postgres';
import knex from 'knex';
import pg from 'pg';
import postgres from 'postgres';
import { DataTypes, Sequelize } from 'sequelize';
import { DataSource, EntitySchema } from 'typeorm';
import { beforeAll, describe, expect, it } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { hasPostgres, usePostgres } from '../support/databases.js';
import { kindOf } from '../support/outcomes.js';
import { usePrisma } from '../support/prisma.js';
import { freePort } from '../support/server.js';
import { cutAfter, startTcp } from '../support/tcp.js';

describe.runIf(hasPostgres)('PostgreSQL', () => {
  const server = usePostgres();
  const url = (port = server.port, user = 'postgres', database = 'postgres') =>
    `postgres://${user}@127.0.0.1:${port}/${database}`;
  const closing = <T>(client: T, close: (client: T) => unknown) => (afterTest(() => close(client)), client);
  const generated = usePrisma('postgresql');

  const pool = (connectionString = url(), more = {}) =>
    closing(new pg.Pool({ connectionString, ...more }), (it) => it.end()).on('error', () => undefined);
  const sequelize = (at = url(), more = {}) =>
    closing(new Sequelize(at, { logging: false, ...more }), (it) => it.close());
  const prisma = (connectionString = url(), more = {}) =>
    closing(new generated.PrismaClient({ adapter: new PrismaPg({ connectionString, ...more }) }), (it) =>
      it.$disconnect(),
    );
  const knexOn = (connection = url(), more = {}) =>
    closing(knex({ client: 'pg', connection, log: { warn() {} }, ...more }), (it) => it.destroy());
  const Item = new EntitySchema<any>({
    name: 'item',
    columns: { id: { type: Number, primary: true }, n: { type: Number, version: true } },
  });
  const typeorm = async (at = url()) =>
    closing(await new DataSource({ type: 'postgres', url: at, entities: [Item] }).initialize(), (it) => it.destroy());

  beforeAll(async () => {
    const admin = new pg.Client(url());
    await admin.connect();
    await admin.query(`create table item (id int primary key, n int); insert into item values (1, 1), (2, 1);
      create role nologin; create role limited login connection limit 0`);
    await admin.end();
  });

  const CLIENTS: Record<string, (at: string, sql: string) => Promise<unknown>> = {
    pg: (at, sql) => pool(at).query(sql),
    TypeORM: async (at, sql) => (await typeorm(at)).query(sql),
    Sequelize: (at, sql) => sequelize(at).query(sql),
    Prisma: (at, sql) => prisma(at).$queryRawUnsafe(sql),
    Knex: (at, sql) => knexOn(at).raw(sql),
    Drizzle: (at, sql) => drizzle(pool(at)).execute(sql),
    'postgres.js': (at, sql) => closing(postgres(at), (it) => it.end({ timeout: 0 })).unsafe(sql),
  };
  const raise = (code: string) => `do $$ begin raise exception 'no' using errcode = '${code}'; end $$`;

  describe.each(Object.entries(CLIENTS))('through %s', (_, query) => {
    it.each([
      ['a duplicate key', 'insert into item values (1, 0)', 'answered'],
      ['bad input', "select 'x'::uuid", 'answered'],
      ['a code of the application’s own', raise('U0001'), 'answered'],
      ['a serialization failure', raise('40001'), 'conflict'],
      ['a deadlock', raise('40P01'), 'conflict'],
      [
        'a read-only server',
        'do $$ begin set transaction read only; insert into item values (9, 0); end $$',
        'refused',
      ],
      ['a cancelled statement', 'select pg_cancel_backend(pg_backend_pid()), pg_sleep(5)::text', 'unknown'],
    ])('%s', async (_, sql, kind) => expect(await kindOf(() => query(url(), sql))).toBe(kind));

    it.each([
      ['a dead port', async () => url(await freePort()), 'refused'],
      ['a role that may not log in', () => url(server.port, 'nologin'), 'refused'],
      ['a database that is gone', () => url(server.port, 'postgres', 'gone'), 'refused'],
      ['a connection that is cut after the statement', async () => url(await cutAfter(server.port, '4242')), 'unknown'],
    ])('%s', async (_, address, kind) => {
      const at = await address();
      expect(await kindOf(() => query(at, 'select 4242'))).toBe(kind);
    });
  });

  const silent = async () => url((await startTcp(() => undefined)).port);
  const model = (client: Sequelize) =>
    client.define('item', { n: DataTypes.INTEGER }, { tableName: 'item', timestamps: false });
  const items = async () => (await typeorm()).getRepository(Item);
  const failingLookup = (_host: string, _options: unknown, done: any) =>
    setImmediate(
      done,
      Object.assign(new Error('getaddrinfo ENOTFOUND'), { code: 'ENOTFOUND', syscall: 'getaddrinfo' }),
    );

  async function conflictAtCommit() {
    const client = prisma();
    await client.$transaction(
      async (tx: any) => {
        await tx.item.findMany();
        await tx.item.update({ where: { id: 1 }, data: { n: 1 } });
        await pool().query(
          'begin isolation level serializable; select * from item; update item set n = 1 where id = 2; commit',
        );
      },
      { isolationLevel: 'Serializable' },
    );
  }

  const CASES: [string, string, () => Promise<unknown>][] = [
    ['pg: too many connections', 'refused', () => pool(url(server.port, 'limited')).query('select 1')],
    ['Prisma: too many connections', 'refused', () => prisma(url(server.port, 'limited')).item.findMany()],
    ['pg: too few parameters', 'answered', () => pool().query('select $1::int, $2::int', [1])],
    [
      'pg: a wait for the pool',
      'refused',
      async () => {
        const one = pool(url(), { max: 1, connectionTimeoutMillis: 1000 });
        const held = await one.connect();
        await one.query('select 1').finally(() => held.release());
      },
    ],
    [
      'postgres.js: a connect timeout',
      'refused',
      async () => postgres(await silent(), { connect_timeout: 0.05 })`select 1`,
    ],
    [
      'Knex: a wait for the pool',
      'refused',
      () => {
        const one = knexOn(url(), { pool: { min: 0, max: 1 }, acquireConnectionTimeout: 500 });
        return one.transaction(() => one.raw('select 1'));
      },
    ],
    [
      'Sequelize: a wait for the pool',
      'refused',
      () => {
        const one = sequelize(url(), { pool: { max: 1, acquire: 500 } });
        return one.transaction(() => one.query('select 1'));
      },
    ],
    ['Sequelize: no row', 'answered', () => model(sequelize()).findByPk(99, { rejectOnEmpty: true })],
    [
      'Sequelize: a host that is not found',
      'refused',
      () => {
        const stream = () => {
          const socket = new Socket();
          const connect = socket.connect.bind(socket);
          return Object.assign(socket, {
            connect: (port: number, host: string) => connect({ port, host, lookup: failingLookup }),
          });
        };
        return sequelize('postgres://postgres@db.test/postgres', { dialectOptions: { stream } }).query('select 1');
      },
    ],
    ['TypeORM: no row', 'answered', async () => (await items()).findOneByOrFail({ id: 99 })],
    [
      'TypeORM: nothing to update',
      'answered',
      async () => (await typeorm()).createQueryBuilder().update(Item).execute(),
    ],
    ['TypeORM: an undefined where', 'answered', async () => (await items()).findOneBy({ id: undefined })],
    [
      'TypeORM: an optimistic lock',
      'answered',
      async () => (await items()).findOne({ where: { id: 1 }, lock: { mode: 'optimistic', version: 7 } }),
    ],
    ['Drizzle: a rollback', 'answered', () => drizzle(pool()).transaction(async (tx) => tx.rollback())],
    ['Prisma: no row', 'answered', () => prisma().item.findUniqueOrThrow({ where: { id: 99 } })],
    ['Prisma: a model on a dead port', 'refused', async () => prisma(url(await freePort())).item.findMany()],
    [
      'Prisma: a wait for a transaction',
      'refused',
      () => {
        const one = prisma(url(), { max: 1 });
        return one.$transaction(() => one.$transaction(async () => undefined, { maxWait: 50 }), { maxWait: 10_000 });
      },
    ],
    ['Prisma: a conflict at COMMIT', 'conflict', conflictAtCommit],
  ];

  it.each(CASES)('%s is %s', async (_, kind, work) => expect(await kindOf(work)).toBe(kind));
});
