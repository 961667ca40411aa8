import { dig, type Shape } from '../../support/shapes.js';
import { type Reading, tableOf } from '../reading.js';
import { readMysql, readSqlState } from './sql.js';

const byAdapterKind = tableOf([
  [{ kind: /^(DatabaseNotReachable|TooManyConnections|TlsConnectionError)$/ }, 'refused'],
  [{ kind: /^(AuthenticationFailed|DatabaseAccessDenied|DatabaseDoesNotExist)$/ }, 'refused'],
  [{ kind: /^(ConnectionClosed|SocketTimeout)$/ }, 'unknown'],
  [{ kind: /^TransactionWriteConflict$/ }, 'conflict'],
]);

const byPrismaCode = tableOf([
  [{ code: /^P2028$/, message: /Unable to start a transaction/ }, 'refused'],
  [{ code: /^P(1000|1001|1003|1010|1011|2024|2037)$/ }, 'refused'],
  [{ code: /^P2034$/ }, 'conflict'],
  [{ code: /^(P1\d{3}|P2028|P2039)$/ }, 'unknown'],
  [{ code: /^P2\d{3}$/ }, 'answered'],
]);

/** Prisma gives every failure of a raw query one code, so the driver's own account comes first. */
export function readPrisma(error: Shape): Reading | undefined {
  const adapterError = error.name === 'DriverAdapterError' ? error : dig(error, 'meta', 'driverAdapterError');
  const cause = (dig(adapterError, 'cause') ?? {}) as Shape;
  return (
    byAdapterKind(cause) ??
    readMysql({ errno: cause.code, sqlMessage: cause.originalMessage }) ??
    readSqlState(cause, cause.state ?? cause.originalCode ?? (error.code === 'P2010' && dig(error, 'meta', 'code'))) ??
    byPrismaCode({ code: error.code ?? error.errorCode, message: error.message })
  );
}

/** TypeORM, Sequelize, Knex and Drizzle. An error that wraps the driver's is read through it. */
export const readOrm = tableOf([
  [{ name: /^SequelizeConnectionAcquireTimeoutError$/ }, 'refused'],
  [{ name: /^KnexTimeoutError$/, message: /Timeout acquiring a connection/ }, 'refused'],
  [{ name: /^KnexTimeoutError$/ }, 'unknown'],
  [{ name: /^(Sequelize(EmptyResult|OptimisticLock)|OptimisticLock(VersionMismatch)?)Error$/ }, 'answered'],
  // TypeORM takes each error's name from its class.
  [{ message: /^(Could not find any entity of type|The optimistic lock on entity) / }, 'answered'],
  [
    { message: /^(Cannot perform (update|insert) query because|(Undefined|Null) value encountered|Empty criteria)/ },
    'answered',
  ],
  [{ name: /^DrizzleError$/, message: /^Rollback$/ }, 'answered'],
]);
