import { setTimeout as sleep } from 'node:timers/promises';
import { type ClientSession, type Collection, MongoClient, type MongoClientOptions } from 'mongodb';
import mongoose from 'mongoose';
import { describe, expect, it } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { ourLogs } from '../support/logs.js';
import { type Intercept, startMongo } from '../support/mongo.js';
import { until } from '../support/redis.js';
import { freePort } from '../support/server.js';
import { ATTEMPTS, itSeesWrites, retrying } from '../support/store-writes.js';
import { errorOf } from '../support/time.js';

function clientOf(url: string, options?: MongoClientOptions) {
  const client = new MongoClient(url, { maxPoolSize: 2, retryWrites: false, ...options });
  afterTest(() => client.close());
  return { client, orders: client.db().collection('orders') };
}

async function start(intercept?: Intercept, options?: MongoClientOptions) {
  const server = await startMongo(intercept);
  return { ...server, ...clientOf(server.url, options), count: async () => server.applied.length };
}

const replyTo =
  (name: string, reply: object | null): Intercept =>
  (command) =>
    name in command ? reply : undefined;

describe('mongodb, with a pool of 2', () =>
  itSeesWrites(async () => {
    const { orders, count } = await start();
    return { write: () => orders.insertOne({}), read: () => orders.findOne(), count, logged: 'insert orders' };
  }));

describe('Mongoose, with a pool of 2', () =>
  itSeesWrites(async () => {
    const { url, count } = await start();
    const connection = mongoose.createConnection(url, { maxPoolSize: 2 });
    afterTest(() => connection.destroy());
    // The first call makes the model, and so its collection and its index.
    const schema = new mongoose.Schema({ total: { type: Number, index: true } });
    const Order = () => connection.models.Order ?? connection.model('Order', schema);
    return { write: () => Order().create({ total: 1 }), read: () => Order().findOne(), count, logged: 'insert orders' };
  }));

describe('a MongoDB command', () => {
  type Work = (orders: Collection, client: MongoClient) => unknown;
  const insertOne = { insertOne: { document: {} } };

  it.each<[string, Work]>([
    ['update orders', (orders) => orders.updateOne({}, { $inc: { total: 1 } })],
    ['delete orders', (orders) => orders.deleteMany({})],
    ['findAndModify orders', (orders) => orders.findOneAndDelete({})],
    ['insert orders', (orders) => orders.bulkWrite([insertOne, insertOne])],
    ['bulkWrite MongoDB', (_, client) => client.bulkWrite([{ name: 'insertOne', namespace: 'a.b', document: {} }])],
    ['aggregate totals', (orders) => orders.aggregate([{ $match: {} }, { $out: 'totals' }]).toArray()],
    ['aggregate sums', (orders) => orders.aggregate([{ $merge: { into: { db: 'a', coll: 'sums' } } }]).toArray()],
    ['insert raw', (_, client) => client.db().command({ insert: 'raw', documents: [{}] })],
  ])('%s is done once', async (logged, work) => {
    const { attemptsOf } = await retrying();
    const { orders, client, applied } = await start();
    expect(await attemptsOf(() => work(orders, client))).toBe(1);
    expect(applied).toHaveLength(1);
    expect(ourLogs().join('\n')).toContain(logged);
  });

  it('is retried if it reads', async () => {
    const { attemptsOf } = await retrying();
    const { orders, received } = await start();
    const read = () => Promise.all([orders.aggregate([{ $match: {} }]).toArray(), orders.distinct('total')]);
    expect(await attemptsOf(read)).toBe(ATTEMPTS);
    expect(received).toHaveLength(2 * ATTEMPTS);
  });

  const duplicate = (n: number) => ({ ok: 1, n, nModified: 0, writeErrors: [{ index: n, code: 11000, errmsg: 'no' }] });
  const failure = (code: number, ...errorLabels: string[]) => ({ ok: 0, code, errmsg: 'no', errorLabels });
  const updateMany = { filter: {}, update: { $inc: { total: 1 } } };
  const one: Work = (orders) => orders.insertOne({});
  const two: Work = (orders) => orders.insertMany([{}, {}]);

  it.each<[string, number, string, object | null, Work]>([
    ['a duplicate key', ATTEMPTS, 'insert', duplicate(0), one],
    ['a duplicate key in the first of two', ATTEMPTS, 'insert', duplicate(0), two],
    ['a server that is no primary', ATTEMPTS, 'insert', failure(10107), one],
    ['the label NoWritesPerformed', ATTEMPTS, 'insert', failure(91, 'NoWritesPerformed'), two],
    ['a duplicate key in the second of two', 1, 'insert', duplicate(1), two],
    ['a duplicate key in updateMany', 1, 'update', duplicate(0), (orders) => orders.updateMany({}, { $set: { a: 1 } })],
    ['the same in a bulk write', 1, 'update', duplicate(0), (orders) => orders.bulkWrite([{ updateMany }])],
    ['a primary that steps down amid two', 1, 'insert', failure(10107), two],
    ['too few replicas', 1, 'insert', { ok: 1, n: 1, writeConcernError: { code: 64, errmsg: 'no' } }, one],
    ['a lost reply', 1, 'insert', null, one],
  ])('after %s, is sent %i times', async (_, times, name, reply, work) => {
    const { attemptsOf } = await retrying();
    const { orders, client, received } = await start(replyTo(name, reply));
    expect(await attemptsOf(() => work(orders, client))).toBe(times);
    expect(received).toEqual(Array(times).fill(name));
  });

  it('is retried if it found no server', async () => {
    const { attemptsOf } = await retrying();
    const { orders } = clientOf(`mongodb://127.0.0.1:${await freePort()}/shop`, { serverSelectionTimeoutMS: 20 });
    expect(await attemptsOf(() => orders.insertOne({}))).toBe(ATTEMPTS);
  });

  it('gets no fallback while it waits for the pool, since it is still sent', async () => {
    const { call } = await retrying({ deadline: { ms: 100 }, fallback: () => 'fallback' });
    let release!: () => void;
    const released = new Promise<void>((resolve) => (release = resolve));
    const { orders, applied, received } = await start((command) => command.find && released, { maxPoolSize: 1 });
    const busy = orders.findOne();
    await until(() => expect(received).toEqual(['find']));
    const outcome = await call(() => orders.insertOne({})).catch((error) => error);
    release();
    await busy;
    expect(outcome.name).toBe('DeadlineExceededError');
    await until(() => expect(applied).toEqual(['insert']));
  });
});

describe('a MongoDB transaction', () => {
  const inTransaction = (client: MongoClient, work: (session: ClientSession) => Promise<unknown>) =>
    client.withSession((session) => session.withTransaction(work));

  it('is not retried once it has committed', async () => {
    const { attemptsOf } = await retrying();
    const { client, orders, applied } = await start();
    expect(await attemptsOf(() => inTransaction(client, (session) => orders.insertOne({}, { session })))).toBe(1);
    expect(applied).toEqual(['insert']);
  });

  it('is retried once it is aborted, whatever other sessions commit', async () => {
    const { attemptsOf } = await retrying();
    const { client, orders, applied } = await start();
    const commits = Array.from({ length: 200 }, (_, index) => index % 2 === 1);
    const run = (shouldCommit: boolean) =>
      inTransaction(client, async (session) => {
        await orders.insertOne({}, { session });
        if (!shouldCommit) throw new Error('out of stock');
      });
    const attempts = await Promise.all(commits.map((shouldCommit) => attemptsOf(() => run(shouldCommit))));
    expect(attempts).toEqual(commits.map((shouldCommit) => (shouldCommit ? 1 : ATTEMPTS)));
    expect(applied).toHaveLength(100);
  });

  it('does not undo a write that left out its session', async () => {
    const { attemptsOf } = await retrying();
    const { client, orders, applied } = await start();
    const run = () => inTransaction(client, () => orders.insertOne({}).then(() => Promise.reject(new Error('no'))));
    expect(await attemptsOf(run)).toBe(1);
    expect(applied).toEqual(['insert']);
  });

  it.each([
    ['is refused', ATTEMPTS, { ok: 0, code: 251, errmsg: 'no', errorLabels: ['TransientTransactionError'] }],
    ['loses its reply', 1, null],
  ])('whose commit %s runs %i times', async (_, times, reply) => {
    const { attemptsOf } = await retrying();
    const { client, orders } = await start(replyTo('commitTransaction', reply));
    const run = async (session: ClientSession) => {
      session.startTransaction();
      await orders.insertOne({}, { session });
      await session.commitTransaction();
    };
    expect(await attemptsOf(() => client.withSession(run))).toBe(times);
  });

  it.each(['commit', 'next write'])('is aborted at its %s, if its attempt has timed out', async (step) => {
    const { call } = await retrying({ retry: undefined, deadline: { ms: 300 } });
    const { client, orders, applied, received } = await start();
    await orders.findOne();
    let transaction!: Promise<unknown>;
    const answered: Promise<unknown> = errorOf(call(() => (transaction = inTransaction(client, work))));
    async function work(session: ClientSession) {
      await orders.insertOne({}, { session });
      await sleep(0).then(() => answered);
      if (step === 'next write') await orders.insertOne({}, { session });
    }
    await answered;
    expect((await errorOf(transaction)).message).toContain('its transaction was given up');
    expect(received).toEqual(['find', 'insert', 'abortTransaction']);
    await inTransaction(client, (session) => orders.deleteOne({}, { session }));
    expect(applied).toEqual(['delete']);
  });

  it('that began outside the method keeps even a read from being retried', async () => {
    const { call, eventsOf } = await retrying({ retry: { idempotent: true } });
    const { client, orders, received } = await start(replyTo('find', null));
    await client.withSession(async (session) => {
      session.startTransaction();
      await errorOf(call(() => orders.findOne({}, { session })));
    });
    expect(eventsOf('retry-withheld')).toMatchObject([{ reason: 'transaction' }]);
    expect(received.filter((name) => name === 'find')).toHaveLength(1);
  });
});
