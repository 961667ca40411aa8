import { BSON } from 'mongodb';
import { startTcp } from './tcp.js';

const [OP_REPLY, OP_QUERY, OP_MSG] = [1, 2004, 2013];
const HELLO = /^(hello|ismaster)$/i;

type Document = Record<string, any>;

/** Gives a reply in place of the usual one, or `null` for none. */
export type Intercept = (command: Document, stop: () => void) => Document | null | void | Promise<Document | void>;

/**
 * Speaks just enough of MongoDB's protocol to pass for a primary, so the errors are the real driver's.
 * It keeps the names of the writes that took effect: those of a transaction, from when it commits.
 */
export async function startMongo(intercept: Intercept = () => undefined) {
  const received: string[] = [];
  const applied: string[] = [];
  const uncommitted = new Map<string, string[]>();

  function run(name: string, command: Document): Document {
    const transaction = command.autocommit === false && JSON.stringify([command.lsid, command.txnNumber]);
    if (command.startTransaction) uncommitted.set(transaction as string, []);
    const writes = transaction ? (uncommitted.get(transaction) ?? []) : applied;
    const isWrite = /^(insert|update|delete|findAndModify|bulkWrite)$/.test(name);
    if (isWrite || /"\$(out|merge)"/.test(JSON.stringify(command.pipeline ?? []))) writes.push(name);
    if (name === 'commitTransaction') applied.push(...writes.splice(0));
    const cursor = { id: BSON.Long.ZERO, ns: 'shop.orders', firstBatch: [] };
    const counts = { nErrors: 0, nInserted: 1, nUpserted: 0, nMatched: 0, nModified: 0, nDeleted: 0 };
    return { ok: 1, n: 1, value: null, values: [], cursor, ...counts };
  }

  async function answer(command: Document) {
    const name = Object.keys(command)[0]!;
    const host = `127.0.0.1:${server.port}`;
    const primary = { ismaster: true, isWritablePrimary: true, setName: 'rs', hosts: [host], me: host };
    const limits = { maxBsonObjectSize: 2 ** 24, maxMessageSizeBytes: 48e6, maxWriteBatchSize: 1e5 };
    if (HELLO.test(name)) {
      return { ok: 1, ...primary, ...limits, minWireVersion: 0, maxWireVersion: 25, logicalSessionTimeoutMinutes: 30 };
    }
    received.push(name);
    const reply = await intercept(command, server.stop);
    return reply === undefined ? run(name, command) : reply;
  }

  const server = await startTcp((socket) => {
    let unread = Buffer.alloc(0);
    socket.on('data', async (bytes) => {
      unread = Buffer.concat([unread, bytes]);
      if (unread.length < 4 || unread.length < unread.readInt32LE(0)) return;
      const request = unread;
      unread = Buffer.alloc(0);
      const isLegacy = request.readInt32LE(12) === OP_QUERY;
      const at = isLegacy ? request.indexOf(0, 20) + 9 : 21;
      const document = await answer(BSON.deserialize(request.subarray(at, at + request.readInt32LE(at))));
      if (!document) return void socket.destroy();
      const reply = Buffer.concat([Buffer.alloc(isLegacy ? 36 : 21), BSON.serialize(document)]);
      const header = [reply.length, 0, request.readInt32LE(4), isLegacy ? OP_REPLY : OP_MSG];
      header.forEach((field, index) => reply.writeInt32LE(field, index * 4));
      if (isLegacy) reply.writeInt32LE(1, 32);
      socket.write(reply);
    });
  });
  return { url: `mongodb://127.0.0.1:${server.port}/shop`, received, applied };
}
