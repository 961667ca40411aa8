import type { Callee } from '../../effects/index.js';
import { driverCallee, type ServerAddress } from '../callee.js';
import { statementOf } from './statement.js';
import type { Dialect } from './tokens.js';

/** A glance, which spares most statements from being read. */
const MAY_BE_CHORE =
  /^\s*(begin|start|commit|end|rollback|abort|savepoint|release|set|reset|discard|deallocate|use|(un)?listen)\b/i;
/** What drivers ask of a new connection. */
const HANDSHAKE = /^SELECT @@/;

/** A statement that only controls a transaction or sets up a connection is no call of its own. */
export function sqlCallee<Client extends object>(
  dialect: Dialect,
  addressOf: (client: Client) => ServerAddress | undefined,
): Callee<Client | undefined, unknown> {
  return driverCallee<Client, unknown>({
    kind: 'database',
    scheme: dialect,
    addressOf,
    isHousekeeping: (sql) =>
      typeof sql === 'string' && (MAY_BE_CHORE.test(sql) ? statementOf(sql, dialect).isChore : HANDSHAKE.test(sql)),
  });
}
