import { dig } from '../../support/shapes.js';
import { LOST, REJECTED, type Reply, UNKNOWN } from '../sql/reply.js';

/** The server closes the connection after these, perhaps with a commit already on its disk. */
const FATAL = /^(57P0[1-5]|25P0[34])/;
/** A pooler's lost connection, an unknown completion, a system error and an internal one. */
const UNSURE = /^(08|40003|58|XX)/;

export function replyOfError(error: unknown): Reply {
  const code = dig(error, 'code');
  // Only an error that the server sent has a severity.
  if (typeof code !== 'string' || !(dig(error, 'severity') ?? dig(error, 'severity_local'))) return UNKNOWN;
  if (FATAL.test(code)) return LOST;
  return UNSURE.test(code) ? UNKNOWN : REJECTED;
}
