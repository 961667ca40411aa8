import { tableOf } from '../reading.js';

/** ioredis and node-redis. */
export const readRedis = tableOf([
  [{ message: /^(LOADING|CLUSTERDOWN|TRYAGAIN|MASTERDOWN|READONLY|BUSY|OOM|NOREPLICAS|MISCONF) / }, 'refused'],
  [{ message: /^(NOAUTH |WRONGPASS |ERR max number of clients|Stream isn't writeable)/ }, 'refused'],
  [{ message: /^The client is (offline|closed)$/ }, 'refused'],
  [{ message: /^One \(or more\) of the watched keys has been changed$/ }, 'conflict'],
  [{ message: /^Socket closed unexpectedly$/ }, 'unknown'],
  [{ name: /^MaxRetriesPerRequestError$/ }, 'unknown'],
  // Nest's transports say the first of these too.
  [{ message: /^(Connection (closed|is closed)|Command timed out)/ }, 'unknown'],
  [{ name: /^ReplyError$/ }, 'answered'],
  [{ message: /^(ERR|WRONGTYPE|EXECABORT|CROSSSLOT|NOSCRIPT|NOPERM|NOGROUP|BUSYGROUP|BUSYKEY) / }, 'answered'],
  [{ replies: true, errorIndexes: true }, 'answered'],
]);

const MONGO_SERVER = { name: /^Mongo(Server|BulkWrite)Error$/ };

export const readMongo = tableOf([
  // The driver ends on these after a retry of its own, whose first try may have been applied.
  [{ name: /^Mongo(ose)?(ServerSelection|Network(Timeout)?|PoolCleared|WriteConcern)Error$/ }, 'unknown'],
  [{ name: /^MongoWaitQueueTimeoutError$/ }, 'refused'],
  [{ name: /^MongooseError$/, message: /buffering timed out/ }, 'refused'],
  [{ ...MONGO_SERVER, code: [112, 251] }, 'conflict'],
  // A bad value, a wrong type, an immutable field, a failed validation, a duplicate key.
  [{ ...MONGO_SERVER, code: [2, 9, 14, 40, 66, 121, 11000] }, 'answered'],
  [{ message: /^E11000 / }, 'answered'],
  [MONGO_SERVER, 'unknown'],
  [{ name: /^(BSON|Cast|Version|StrictMode)Error$/ }, 'answered'],
]);
