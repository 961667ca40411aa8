import { breakwaterFetch, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { ourLogs } from '../support/logs.js';
import { until } from '../support/redis.js';
import { answer, hang, startServer } from '../support/server.js';
import { liveSubject } from '../support/subject.js';
import { deferred, errorOf, never, sleep, times } from '../support/time.js';
import { ignore, retrying } from './sql-subject.js';

/** A table `item (id, n)`, through a pool or a transaction. */
export interface Items {
  insert(id: number): PromiseLike<unknown>;
  read(id: number): PromiseLike<unknown>;
  raw(sql: string): PromiseLike<unknown>;
}

export interface SqlClient extends Items {
  transaction(work: (items: Items) => Promise<unknown>): Promise<unknown>;
}

export interface Database {
  /** Each opens a pool of this size, for one test. */
  clients: Record<string, (size: number) => SqlClient | Promise<SqlClient>>;
  /** Runs SQL on a connection of its own, and gives the rows. */
  admin(sql: string): Promise<any[]>;
  sleep(seconds: number): string;
  /** Counts the statements that are sleeping. */
  sleepers: string;
}

export const rawItems = (raw: Items['raw']): Items => ({
  raw,
  insert: (id) => raw(`insert into item values (${id}, 1)`),
  read: (id) => raw(`select * from item where id = ${id}`),
});

/** A client that writes its own BEGIN, COMMIT and ROLLBACK. */
export const overPool = (pool: any, take: () => Promise<any>, method = 'query'): SqlClient => ({
  ...rawItems((sql) => pool[method](sql)),
  async transaction(work) {
    const connection = await take();
    try {
      await connection.query('begin');
      await work(rawItems((sql) => connection[method](sql))).catch(async (error) => {
        await connection.query('rollback');
        throw error;
      });
      // Many ORMs do not roll back after a COMMIT that fails.
      await connection.query('commit');
    } finally {
      await connection.release();
    }
  },
});

export const idsIn = async ({ admin }: Database) =>
  (await admin('select id from item order by id')).map(({ id }) => id);

const giveUp = () => Promise.reject(new Error('given up'));

/** What holds for every driver and ORM. */
export function describeClients(database: Database) {
  const ids = () => idsIn(database);

  describe.each(Object.entries(database.clients))('through %s', (_, open) => {
    it('an insert is not repeated, and the log names its verb and table', async () => {
      const [{ runsOf, eventsOf }, db] = [await retrying(), await open(2)];
      await runsOf((run) => db.insert(4240 + run));
      expect(await ids()).toEqual([4241]);
      expect(eventsOf('retry-withheld')).toMatchObject([{ reason: 'unkeyed-write' }]);
      expect(ourLogs()).toEqual([expect.stringMatching(/INSERT (public\.)?item/)]);
      expect(ourLogs()[0]).not.toContain('4241');
    });

    it('a read, a rejected insert and a rolled-back transaction are repeated, and a committed one is not', async () => {
      const [{ runsOf }, db] = [await retrying(), await open(2)];
      expect(await runsOf((run) => db.transaction(async (tx) => tx.insert(run)))).toBe(1);
      expect(await runsOf(() => db.read(1))).toBe(3);
      expect(await runsOf(() => db.transaction(async (tx) => tx.read(1)))).toBe(3);
      expect(await runsOf(() => errorOf(db.insert(1)))).toBe(3);
      expect(await runsOf(() => errorOf(db.transaction(async (tx) => (await tx.insert(2), giveUp()))))).toBe(3);
      expect(await ids()).toEqual([1]);
    });

    it('an insert that is waiting for a connection at the deadline gets no fallback', async () => {
      const [{ call }, db] = [await liveSubject('promise', { deadline: 20, fallback: () => 'backup' }), await open(1)];
      const [taken, freed] = [deferred(), deferred()];
      const holder = db.transaction(async (tx) => (await tx.read(1), taken.resolve(), freed.promise));
      await taken.promise;
      let insert!: Promise<unknown>;
      const ending = await call(() => (insert = Promise.resolve(db.insert(1)))).catch(({ code }) => code);
      freed.resolve();
      await Promise.allSettled([holder, insert]);
      expect([ending, await ids()]).toEqual(['DEADLINE_EXCEEDED', [1]]);
    });

    it('200 calls on a pool of 2, among unprotected callers, are each judged by their own statements', async () => {
      const [{ runsOf }, db] = [await retrying(), await open(2)];
      const kinds: [runs: number, work: (id: number) => PromiseLike<unknown>][] = [
        [1, (id) => db.insert(id)],
        [3, (id) => db.read(id)],
        [1, (id) => db.transaction(async (tx) => tx.insert(id))],
        [3, (id) => errorOf(db.transaction(async (tx) => (await tx.insert(id), giveUp())))],
        [3, (id) => db.read(id)],
      ];
      const outsiders: PromiseLike<unknown>[] = [];
      const runs = times(200, (i) => {
        if (i % 4 === 0) outsiders.push(db.insert(i).then(ignore));
        return runsOf((run) => kinds[i % 5]![1](1000 * run + i));
      });
      expect(await Promise.all(runs)).toEqual(times(200, (i) => kinds[i % 5]![0]));
      await Promise.all(outsiders);
      expect(await ids()).toHaveLength(80 + 50);
    });

    it.each(['its COMMIT', 'another statement'])(
      'a transaction that has timed out before %s does not commit, and its connection serves the next caller',
      async (next) => {
        const [{ call }, db] = [await liveSubject('promise', { deadline: 50 }), await open(1)];
        await db.read(1);
        const late = deferred();
        const work = () =>
          db.transaction(async (tx) => {
            await tx.insert(1);
            await sleep(100);
            if (next !== 'its COMMIT') await tx.insert(2);
          });
        expect((await errorOf(call(() => work().then(late.resolve, late.resolve)))).code).toBe('DEADLINE_EXCEEDED');
        const error: any = await late.promise;
        expect(`${error} ${error?.cause}`).toContain('transaction');
        await db.transaction(async (tx) => tx.insert(3));
        await db.insert(4);
        expect(await ids()).toEqual([3, 4]);
      },
    );

    it('a method that runs inside a transaction begun outside every call is not repeated alone', async () => {
      const [{ call, eventsOf }, db] = [
        await retrying({ retry: { idempotent: true, when: () => true } }),
        await open(1),
      ];
      await errorOf(db.transaction((tx) => call(async () => (await tx.read(1), giveUp()))));
      expect(eventsOf('retry-withheld')).toMatchObject([{ reason: 'transaction' }]);
      await errorOf(call(async () => (await db.read(1), giveUp())));
      expect(eventsOf('retry')).toHaveLength(2);
    });

    it('of the like writes of a branch that was left behind and of the retry, only the first is sent', async () => {
      const [{ runsOf }, db] = [await retrying(), await open(1)];
      const retried = deferred();
      let straggler!: Promise<unknown>;
      const work = async (run: number) => {
        if (run === 1) straggler = retried.promise.then(() => db.insert(1));
        else await (retried.resolve(), straggler).then(() => db.insert(2));
      };
      await errorOf(runsOf(work));
      expect([await ids(), ourLogs()[0]]).toEqual([[1], expect.stringMatching(/INSERT.*had been retried.*detached/)]);
    });

    it('a retry waits for a branch that reads, and so for its write', async () => {
      const [{ call, url }, db] = [await retrying(), await open(1)];
      await db.read(1);
      const fail = () => fetch(url).then(() => giveUp());
      let [runs, branch] = [0, Promise.resolve<unknown>(undefined)];
      const readAndWrite = async (run: number) => (await db.raw(database.sleep(0.15)), db.insert(run));
      await errorOf(call(() => Promise.all([fail(), (branch = readAndWrite(++runs))])));
      await branch;
      expect([runs, await ids()]).toEqual([1, [1]]);
    });

    it('reads that wait for a connection cost no retry', async () => {
      const [db, stock] = [await open(1), await startServer(answer(503), answer(200))];
      const { call } = await retrying();
      await db.read(1);
      const get = () => fetch(stock.url).then(({ ok }) => ok || giveUp());
      const [ok] = await call(() => Promise.all([get(), ...times(3, async () => db.raw(database.sleep(0.02)))]));
      expect(ok).toBe(true);
    });

    it('no branch of a transaction that has timed out commits alone, and clean-up goes through', async () => {
      const [{ call }, db] = [await liveSubject('promise', { deadline: 100 }), await open(1)];
      await db.read(1);
      const branches: Promise<unknown>[] = [];
      const transfer = async (tx: Items) => {
        await tx.insert(1);
        branches.push(...[150, 220].map((ms) => sleep(ms).then(() => tx.insert(ms))));
        await Promise.all(branches);
      };
      const work = async () => {
        await db.transaction(transfer).catch(() => Promise.allSettled(branches));
        await db.raw('insert into item values (9, 1)');
      };
      let body!: Promise<unknown>;
      await errorOf(call(() => (body = work())));
      await body;
      expect(await ids()).toEqual([9]);
    });

    it('background work that a retried attempt started loses no write and no transaction', async () => {
      const [{ runsOf }, db] = [await retrying(), await open(1)];
      const later = deferred();
      let worker: Promise<unknown> | undefined;
      const drain = async () => (await db.insert(1), db.transaction(async (tx) => tx.insert(2)));
      await runsOf(() => void (worker ??= later.promise.then(drain)));
      later.resolve();
      await worker;
      expect(await ids()).toEqual([1, 2]);
    });

    it('a transaction that an attempt’s timeout undoes is retried', async () => {
      const [db, slow] = [await open(1), await startServer(hang, answer(200))];
      await db.read(1);
      const retry = { transaction: true, delayMs: 300, jitter: 'none' as const };
      const { call } = await liveSubject('promise', { retry, deadline: { attemptMs: 400 } });
      await call(() => db.transaction(async (tx) => (await tx.insert(1), breakwaterFetch(slow.url))));
      expect([await ids(), slow.hits.length]).toEqual([[1], 2]);
    });

    it('another branch’s transaction holds a deadline back only until it ends', async () => {
      const [{ call }, db] = [await liveSubject('promise', { deadline: 20 }), await open(1)];
      const error = await withCallContext({}, async () => {
        const begun = deferred();
        const other = db.transaction(async (tx) => (await tx.read(1), begun.resolve(), sleep(80)));
        await begun.promise;
        return (await Promise.all([errorOf(call(never)), other]))[0];
      });
      expect(error.code).toBe('DEADLINE_EXCEEDED');
    });
  });
}

/** For a pool of one, and a way to take its connection. */
export function describeRawPool(database: Database, open: () => { pool: any; take: () => Promise<any> }) {
  it.each([true, false])(
    'a transaction that timed out, and is given back with no ROLLBACK, harms no one (a further statement: %s)',
    async (goesOn) => {
      const [{ call }, { pool, take }] = [await liveSubject('promise', { deadline: 100 }), open()];
      await pool.query('select 1');
      let body!: Promise<unknown>;
      const work = async () => {
        const connection = await take();
        try {
          await connection.query('begin');
          await connection.query('insert into item values (1, 1)');
          await sleep(150);
          for (const id of goesOn ? [2, 3] : []) await errorOf(connection.query(`insert into item values (${id}, 1)`));
        } finally {
          connection.release();
        }
      };
      await errorOf(call(() => (body = work())));
      await body;
      await pool.query('insert into item values (4, 1)');
      expect(await idsIn(database)).toEqual([4]);
      if (goesOn) expect(ourLogs()).toContainEqual(expect.stringContaining('was given up'));
    },
  );

  it('a read that the pool was given, and that waits for a connection, gets its fallback', async () => {
    const [{ call }, { pool, take }] = [
      await liveSubject('promise', { deadline: 20, fallback: () => 'backup' }),
      open(),
    ];
    const connection = await take();
    let read!: Promise<unknown>;
    expect(await call(() => (read = pool.query('select 1')))).toBe('backup');
    connection.release();
    await read;
  });
}

/** For the clients that can cancel. */
export function describeCancelling(database: Database, names: string[]) {
  const sleepers = async () => Number((await database.admin(database.sleepers))[0].n);
  const cancelling = (deadline: number) =>
    liveSubject('promise', { deadline }, { drivers: { cancelStatements: true } });

  describe.each(names)('cancelStatements through %s', (name) => {
    it('stops a statement whose attempt has timed out', async () => {
      const [{ call }, db] = [await cancelling(100), await database.clients[name]!(1)];
      await db.read(1);
      await errorOf(call(() => db.raw(database.sleep(60))));
      await db.insert(1);
      expect([await sleepers(), await idsIn(database)]).toEqual([0, [1]]);
    });

    it('never hits the next user of the connection', async () => {
      const [{ call }, db] = [await cancelling(10), await database.clients[name]!(1)];
      await db.read(1);
      for (let round = 0; round < 30; round++) {
        await call(() => db.raw(database.sleep(0.008 + round / 3000))).catch(ignore);
        await db.raw(`insert into item select ${round}, 1 from (${database.sleep(0.015)}) slept where slept.n = 0`);
      }
      expect(await idsIn(database)).toHaveLength(30);
    });

    it('is off unless it is asked for', async () => {
      const [{ call }, db] = [await liveSubject('promise', { deadline: 20 }), await database.clients[name]!(1)];
      await db.read(1);
      await errorOf(call(() => db.raw(`insert into item select 1, n from (${database.sleep(0.15)}) slept`)));
      await until(async () => expect(await idsIn(database)).toEqual([1]));
    });
  });
}
