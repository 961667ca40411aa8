import { Duplex } from 'node:stream';
import mysql from 'mysql2';
import pg from 'pg';
import { describe, expect, it } from 'vitest';
import { ourLogs } from '../support/logs.js';
import { times } from '../support/time.js';
import { ignore, retrying } from './sql-subject.js';

// No server answers these clients, so each statement is judged by its words alone.
const SEND = {
  postgres: (sql: string) => new pg.Client().query(sql, ignore),
  mysql: (sql: string) =>
    mysql
      .createConnection({ stream: new Duplex({ read: ignore, write: ignore }), connectTimeout: 0 })
      .query(sql, ignore),
};

const BOTH_READS = [
  'SELECT 1',
  '  (select 1) union all (select 2);',
  'values (1), (2)',
  'show tables',
  "select 'insert into a; delete from b', 'it''s' -- update c\n from t /* drop table d */",
  'select count(*), coalesce(max(n), 0), cast(n as char(3)) from t where id in (1) and not exists (select 1) for update',
  'select t.update, replace(name, 1, 2), row_number() over (partition by a order by (b)) from t join u using (id)',
  'with recursive a(n) as (select 1), b(n) as (select 2) select * from a, b',
  'explain insert into t values (f())',
  'explain analyze select 1',
  'begin; select 1; commit',
  'savepoint a; release savepoint a; rollback to savepoint a',
  'set transaction isolation level serializable',
  '',
];

const BOTH_WRITES = [
  ["insert into orders (card) values ('secret')", 'INSERT orders'],
  ["/* why */ UPDATE shop.Orders SET card = 'secret'", 'UPDATE shop.Orders'],
  ["select 1; delete from orders where card = 'secret'", 'DELETE orders'],
  ["with old as (select 1) delete from orders where card = 'secret'", 'DELETE orders'],
  ["select charge('secret')", 'SELECT charge'],
  ['select * from t where id = 1 and shop.count(id)', 'SELECT count'],
  ['with a as (select 1) select charge(1)', 'SELECT charge'],
  ['with a as (select 1) (select 1) order by charge(1)', 'SELECT charge'],
  ['explain analyze update orders set n = 1', 'UPDATE orders'],
  ["call charge('secret')", 'CALL charge'],
  ['execute plan', 'EXECUTE'],
  ['truncate table orders', 'TRUNCATE orders'],
  ['create table if not exists orders (id int)', 'CREATE orders'],
  ["create user secret password 'secret'", 'CREATE user'],
  ["insert into 'secret' values (1)", 'INSERT'],
  ["select 'secret", 'SQL'],
  ['select 1 /* secret', 'SQL'],
  ["'secret'", 'SQL'],
];

const CASES = {
  postgres: {
    reads: [
      'select $$; delete from t$$, $a$ $$ ; update $a$, a$b$ from t where id = any($1)',
      "select E'\\'; delete from t', '\\', 1",
      'select /* a /* b */ ; delete from t */ "delete", "lower"(a), pg_catalog.now(), a::numeric(9, 2) from t',
      'select * from t for no key update skip locked',
      `select "u"."id", "p"."data" from "u" left join lateral (select coalesce(json_agg(json_build_array("p"."id")), '[]'::json) as "data" from "p") "p" on true`,
      'SELECT "t"."id", JSONB_BUILD_OBJECT($1, "t"."n") FROM "public"."t" WHERE ("t"."id") IN (SELECT 1) OFFSET $2',
      "select pg_advisory_xact_lock(hashtext('a')), set_config('role', 'b', true)",
      'declare c cursor with hold for select * from t; fetch 10 from c; close c',
      'prepare plan as insert into t values (1)',
      'copy t (a, b) to stdout with (format csv)',
      'copy (select * from t) to stdout',
      'listen jobs',
    ],
    writes: [
      ['with gone as (delete from "Orders" returning *) select * from gone', 'DELETE Orders'],
      ['select * into archive from orders', 'SELECT archive'],
      ['merge into orders using t on true when matched then delete', 'MERGE orders'],
      ['explain (analyze, buffers) insert into orders default values', 'INSERT orders'],
      ["select '\\'; delete from only orders --'", 'DELETE orders'],
      ['select 1 # 2; delete from orders', 'DELETE orders'],
      ['select 1 -- a\r; delete from orders', 'DELETE orders'],
      ['copy orders (id) from stdin', 'COPY orders'],
      ["copy orders to '/secret'", 'COPY orders'],
      ['copy (delete from orders returning *) to stdout', 'DELETE orders'],
      ['declare c cursor for select "Charge"(1)', 'SELECT charge'],
      ["select pg_notify('a', 'secret')", 'SELECT pg_notify'],
      ["notify jobs, 'secret'", 'NOTIFY'],
      ['do $$ secret $$', 'DO'],
      ["commit prepared 'secret'", 'COMMIT'],
      ['select $a$ secret $b$', 'SQL'],
    ],
  },
  mysql: {
    reads: [
      "select '\\'; delete from t', \"\\\"; delete from t\", `delete`, '\\\\' # ; delete from t",
      'select /*+ max_execution_time(1) */ /*!40001 sql_no_cache */ ifnull(a, 1) from t force index (i) lock in share mode',
      "select * from t where match (a) against ('b' in boolean mode)",
      "select get_lock('a', 1)",
      'set names utf8mb4; set @a = 1, autocommit = 0',
      'set statement max_statement_time = 1 for select 1',
      'describe t',
    ],
    writes: [
      ['insert ignore into `shop`.`orders` set card = "secret"', 'INSERT shop.orders'],
      ['replace low_priority orders values (1)', 'REPLACE orders'],
      ['select 1 /*!50000 , charge(1) */', 'SELECT charge'],
      ['/*M!100000 delete from orders */', 'DELETE orders'],
      ['select /* /* */ charge(1) -- */', 'SELECT charge'],
      ['select 1--charge(1)', 'SELECT charge'],
      ["select 1 into outfile '/secret'", 'SELECT outfile'],
      ['set @a = charge(1)', 'SELECT charge'],
      ['set statement max_statement_time = 1 for delete from orders', 'DELETE orders'],
      ["set password = 'secret'", 'SET'],
      ["load data infile '/secret' into table orders", 'LOAD'],
      ['begin not atomic select 1; end', 'BEGIN'],
      ['insert into "secret" values (1)', 'INSERT'],
    ],
  },
};

describe.each(['postgres', 'mysql'] as const)('the words of %s', (dialect) => {
  const runsOf = async (sql: string) => (await retrying()).runsOf(() => void SEND[dialect](sql));
  // A retry would wait for the read's answer, and a fallback does not.
  async function fallsBackAfter(sql: string) {
    const { call, url } = await retrying({ retry: false, fallback: () => 'backup' });
    return (await call(() => (SEND[dialect](sql), fetch(url)))) === 'backup';
  }

  it.each([...BOTH_READS, ...CASES[dialect].reads])('%j writes nothing', async (sql) =>
    expect(await fallsBackAfter(sql)).toBe(true),
  );

  it.each([...BOTH_WRITES, ...CASES[dialect].writes])('%j is the write %j', async (sql, named) => {
    expect([await runsOf(sql!), ourLogs()]).toEqual([1, [expect.stringContaining(named!)]]);
    expect(ourLogs()[0]).not.toContain('secret');
  });

  it('a query with 60,000 parameters is a read, and one that is too long to read is a write', async () => {
    const select = (count: number) => `select * from t where id in (${times(count, () => 1).join()})`;
    expect([await fallsBackAfter(select(60_000)), await fallsBackAfter(select(100_000))]).toEqual([true, false]);
  });

  it('a long name is cut short', async () => {
    await runsOf(`delete from ${'t'.repeat(10_000)}`);
    expect(ourLogs()[0]).toMatch(/DELETE t{128}(?!t)/);
  });
});
