/** How a statement ended, as far as its driver can tell. */
export interface Reply {
  /**
   * `rejected`: the server refused it, or it was never sent. `lost`: the connection is gone.
   * `unknown`: the client gave up on it, and the connection may live on.
   */
  readonly kind: 'ok' | 'rejected' | 'lost' | 'unknown';
  /** Whether the server says that a transaction is open after it. */
  readonly inTransaction?: boolean | undefined;
  /** The server rolled back where it was asked to commit. */
  readonly rolledBack?: boolean;
  /** After a rollback, this means that some table could not be restored. */
  readonly hasWarnings?: boolean;
}

export type Settle = (reply: Reply) => void;

export const REJECTED: Reply = { kind: 'rejected' };
export const LOST: Reply = { kind: 'lost' };
export const UNKNOWN: Reply = { kind: 'unknown' };
