import { connect, type Socket } from 'node:net';
import { dig } from '../../support/shapes.js';
import { LOST, REJECTED, type Reply, UNKNOWN } from '../sql/reply.js';

const IN_TRANSACTION = 1;
/** A shutdown, an error during a commit or a rollback, a killed connection, and an idle one that was closed. */
const UNSURE = new Set([1053, 1180, 1181, 1927, 4031]);
/** The mariadb package numbers its own errors from here. */
const FIRST_CLIENT_ERROR = 45_000;

export function replyOfStatus(status: number | undefined, warnings: unknown): Reply {
  const inTransaction = status === undefined ? undefined : (status & IN_TRANSACTION) !== 0;
  return { kind: 'ok', inTransaction, hasWarnings: Boolean(warnings) };
}

export function replyOfError(error: unknown): Reply {
  const [errno, sqlState, syscall] = ['errno', 'sqlState', 'syscall'].map((name) => dig(error, name));
  if (syscall === 'connect' || syscall === 'getaddrinfo') return REJECTED;
  if (dig(error, 'fatal')) return LOST;
  const isFromServer = typeof sqlState === 'string' && typeof errno === 'number' && errno < FIRST_CLIENT_ERROR;
  return isFromServer && !sqlState.startsWith('08') && !UNSURE.has(errno) ? REJECTED : UNKNOWN;
}

/** Options for a second connection to the very same server. On another one, the same thread id is someone else's. */
export function sameServerAs({ remoteAddress, remotePort }: Socket, options: { stream?: unknown }): object {
  return remotePort && !options.stream ? { stream: () => connect(remotePort, remoteAddress) } : {};
}

export const killQuery = (threadId: number): string => `KILL QUERY ${threadId}`;

/** The server's refusal to kill is an answer too. */
export function rethrowIfUnanswered(error: unknown): void {
  if (replyOfError(error) !== REJECTED) throw error;
}
