import { createRequire } from 'node:module';
import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import { int, mysqlTable } from 'drizzle-orm/mysql-core';
import { drizzle } from 'drizzle-orm/mysql2';
import { MysqlDialect } from 'kysely';
import mariadb from 'mariadb';
import mysql from 'mysql2/promise';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { hasMariadb, useMariadb } from '../support/databases.js';
import { usePrisma } from '../support/prisma.js';
import { liveSubject } from '../support/subject.js';
import { cutAfter } from '../support/tcp.js';
import { deferred, errorOf, sleep } from '../support/time.js';
import {
  type Database,
  describeCancelling,
  describeClients,
  describeRawPool,
  idsIn,
  overPool,
} from './sql-contract.js';
import { drizzleOn, knexOn, kysely, prismaOn, sequelize, typeorm } from './sql-orms.js';
import { closing, ignore, retrying } from './sql-subject.js';

const require = createRequire(import.meta.url);

describe.runIf(hasMariadb)('MariaDB', () => {
  const server = useMariadb();
  const generated = usePrisma('mysql');
  const url = (scheme = 'mysql') => `${scheme}://root@127.0.0.1:${server.port}/test`;
  const at = (more = {}) => ({ host: '127.0.0.1', port: server.port, user: 'root', database: 'test', ...more });
  let admin: mysql.Connection;

  const pool = (connectionLimit: number, driver: any = mysql) =>
    closing(driver.createPool(at({ connectionLimit })), (it) => it.end());
  const bare = (made: any, method?: string) => overPool(made, () => made.getConnection(), method);

  const database: Database = {
    clients: {
      mysql2: (size) => bare(pool(size)),
      'mysql2, prepared': (size) => bare(pool(size), 'execute'),
      mariadb: (size) => bare(pool(size, mariadb)),
      'mariadb’s CommonJS bundle, prepared': (size) => bare(pool(size, require('mariadb')), 'execute'),
      TypeORM: (poolSize) => typeorm({ type: 'mysql', url: url(), poolSize }),
      Prisma: (connectionLimit) =>
        prismaOn(generated.PrismaClient, new PrismaMariaDb(at({ connectionLimit, acquireTimeout: 30_000 }))),
      Drizzle: (size) => drizzleOn(drizzle(pool(size)), mysqlTable('item', { id: int(), n: int() })),
      Knex: (size) => knexOn('mysql2', url(), size),
      Kysely: (size) => kysely(new MysqlDialect({ pool: pool(size).pool })),
      Sequelize: (size) => sequelize(url(), size),
    },
    admin: async (sql) => (await admin.query(sql))[0] as any[],
    sleep: (seconds) => `select sleep(${seconds}) as n`,
    sleepers: "select count(*) as n from information_schema.processlist where state = 'User sleep'",
  };
  const ids = () => idsIn(database);

  beforeAll(async () => {
    admin = await mysql.createConnection(at({ multipleStatements: true }));
    await admin.query(`set global innodb_flush_log_at_trx_commit = 0;
      create table item (id int primary key, n int);
      create table plain (id int) engine = MyISAM;
      create procedure commits() begin commit; start transaction; end`);
  });
  beforeEach(() => admin.query('delete from item'));
  afterAll(() => admin.end());

  describeClients(database);
  describe.each([
    ['mysql2', mysql],
    ['mariadb', mariadb],
  ])('a pool of %s', (_, driver) =>
    describeRawPool(database, (made = pool(1, driver)) => ({ pool: made, take: () => made.getConnection() })),
  );
  describeCancelling(database, ['mysql2', 'mysql2, prepared', 'mariadb', 'Prisma']);

  describe.each([
    ['mysql2', mysql],
    ['mariadb', mariadb],
  ])('how a write ends, through %s', (_, driver: any) => {
    const INSERT = 'insert into item values (1, 1)';
    async function connected(more = {}) {
      const connection = closing(await driver.createConnection(at(more)), (it) => it.destroy());
      connection.on('error', ignore);
      async function all(...texts: string[]) {
        for (const text of texts) await connection.query(text).catch(ignore);
      }
      return { connection, all };
    }

    it.each([
      ['DDL commits', ['begin', INSERT, 'drop table if exists absent', 'rollback']],
      ['DDL that fails commits', ['begin', INSERT, 'drop table absent', 'rollback']],
      ['a second BEGIN commits', ['begin', INSERT, 'begin', 'rollback']],
      ['a procedure may commit', ['begin', INSERT, 'call commits()', 'rollback']],
      ['a COMMIT after an error keeps the earlier rows', ['begin', INSERT, INSERT, 'commit']],
      ['COMMIT AND CHAIN commits', ['begin', INSERT, 'commit and chain', 'rollback']],
      ['turning autocommit on commits', ['set autocommit = 0', INSERT, 'set autocommit = 1', 'rollback']],
      ['the first of several statements stays when the second fails', [`${INSERT}; ${INSERT}`]],
    ])('%s', async (_, texts) => {
      const [{ runsOf }, { all }] = [await retrying(), await connected({ multipleStatements: true })];
      expect([await runsOf(() => all(...texts)), await ids()]).toEqual([1, [1]]);
    });

    it('a rollback does not undo a write to a MyISAM table', async () => {
      const [{ runsOf }, { all }] = [await retrying(), await connected()];
      expect(await runsOf(() => all('begin', 'insert into plain values (1)', 'rollback'))).toBe(1);
    });

    it('with autocommit off, a rollback undoes a write', async () => {
      const [{ runsOf }, { all }] = [await retrying(), await connected()];
      await all('set autocommit = 0');
      expect([await runsOf(() => all(INSERT, 'rollback')), await ids()]).toEqual([3, []]);
    });

    it('a write that follows a deadlock commits by itself', async () => {
      const [{ runsOf }, victim] = [await retrying(), await connected()];
      await admin.query('insert into item values (8, 1), (9, 1)');
      const bump = (id: number) => `update item set n = n + 1 where id = ${id}`;
      const runs = await runsOf(async () => {
        await victim.all('begin', bump(8));
        await admin.query(`begin; insert into item values (20, 1), (21, 1), (22, 1); ${bump(9)}`);
        await Promise.all([victim.all(bump(9), INSERT, 'rollback'), admin.query(`${bump(8)}; rollback`)]);
      });
      expect([runs, await ids()]).toEqual([1, [1, 8, 9]]);
    });

    it.each([
      ['an insert', '4242', ['insert into item values (4242, 1)'], 1],
      ['a COMMIT', 'commit work', ['begin', INSERT, 'commit work'], 1],
      ['a statement before the COMMIT', '4242', ['begin', INSERT, 'select 4242'], 3],
    ])('the reply to %s is lost', async (_, cut, texts, runs) => {
      const [{ runsOf }, port] = [await retrying(), await cutAfter(server.port, cut)];
      const work = async () => (await connected({ port })).all(...texts);
      expect([await runsOf(work), (await ids()).length]).toEqual([runs, runs === 1 ? 1 : 0]);
    });

    it('a statement that cannot be prepared is undone, and one that was prepared by hand is seen', async () => {
      const [{ runsOf }, { connection }] = [await retrying(), await connected()];
      // mariadb sends the statement behind its PREPARE, and tells its caller before the statement too is rejected.
      const absent = () => errorOf(connection.execute('insert into absent values (?)', [1]));
      expect(await runsOf(() => absent().then(() => connection.query('select 1')))).toBe(3);
      const prepared = await connection.prepare('insert into item values (?, 1)');
      expect(await runsOf((run) => prepared.execute([run]))).toBe(1);
    });

    it.each([
      ['DDL', (connection: any) => connection.query('drop table if exists absent')],
      ['a second BEGIN', (connection: any) => connection.beginTransaction()],
      ['commit()', (connection: any) => connection.commit()],
      ['a reset', (connection: any) => connection.reset()],
    ])('%s does not commit a transaction that has timed out', async (name, next) => {
      const [{ call }, { connection, all }] = [await liveSubject('promise', { deadline: 50 }), await connected()];
      const ended = deferred();
      const work = () =>
        all('begin', INSERT)
          .then(() => sleep(100))
          .then(() => next(connection));
      await errorOf(call(() => work().then(ended.resolve, ended.resolve)));
      await ended.promise;
      await all(...(name === 'DDL' ? ['rollback'] : []), 'insert into item values (2, 1)');
      expect(await ids()).toEqual([2]);
    });
  });

  it('sees streams, batches and callbacks', async () => {
    const [{ runsOf }, two, maria] = [await retrying(), pool(1).pool, await mariadb.createConnection(at())];
    const callbacks = closing(require('mariadb/callback').createPool(at({ connectionLimit: 1 })), (it) =>
      it.end(ignore),
    );
    closing(maria, (it) => it.end());
    const insert = (id: number) => `insert into item values (${id}, 1)`;
    const drain = (stream: any) => stream.toArray().catch(ignore);
    const works = [
      (run: number) => drain(two.query(insert(run)).stream()),
      (run: number) => drain(maria.queryStream(insert(10 + run))),
      (run: number) => maria.batch('insert into item values (?, 1)', [[20 + run], [30 + run]]),
      (run: number) => new Promise((end) => two.query('select 1', () => two.query(insert(40 + run), end))),
      (run: number) => new Promise((end) => callbacks.query('select 1', () => callbacks.query(insert(50 + run), end))),
    ];
    for (const work of works) await runsOf(work);
    expect(await ids()).toEqual([1, 11, 21, 31, 41, 51]);
    expect(await runsOf(() => drain(two.query(insert(1)).stream()))).toBe(3);
    expect(await runsOf(() => drain(maria.queryStream(insert(1))))).toBe(3);
  });
});
