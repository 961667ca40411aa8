import { currentSender, Transaction } from '../../effects/index.js';
import type { Wrappers } from '../drivers/wrap.js';
import { follow, type Refusals } from '../sending.js';
import { hasLabel } from './commands.js';

export interface Session {
  /** A new object for each transaction. */
  readonly transaction: object;
  inTransaction(): boolean;
  abortTransaction(): Promise<unknown>;
}

export type MongoErrorClass = new (message: string, options: { cause: Error }) => Error;

const transactions = new WeakMap<object, Transaction>();

const ABORTED: Refusals = {
  inError: (error) =>
    hasLabel(error, 'TransientTransactionError') && !hasLabel(error, 'UnknownTransactionCommitResult'),
};

/** The transaction that is open on a session. One that was not seen to start began outside every call. */
export function transactionOf(session: Session | undefined): Transaction | undefined {
  if (!session?.inTransaction()) return undefined;
  const transaction = transactions.get(session.transaction) ?? new Transaction(undefined);
  transactions.set(session.transaction, transaction);
  return transaction;
}

export function sessionWrappers(MongoError: MongoErrorClass): Wrappers {
  const seenOn = (session: Session): Transaction | undefined =>
    session.inTransaction() ? transactions.get(session.transaction) : undefined;
  return {
    startTransaction: (start) =>
      function (this: Session, ...args): void {
        start.apply(this, args);
        const owner = currentSender();
        if (owner) transactions.set(this.transaction, new Transaction(owner));
      },
    commitTransaction: (commit) =>
      function (this: Session, ...args): unknown {
        const commitIt = (): Promise<unknown> => commit.apply(this, args) as Promise<unknown>;
        const transaction = seenOn(this);
        if (!transaction) return commitIt();
        const { refusal } = transaction;
        if (!refusal) return follow(transaction, ABORTED, commitIt);
        // `withTransaction` asks a commit's error for its labels, which only the driver's own errors have.
        return this.abortTransaction().then(() => Promise.reject(new MongoError(refusal.message, { cause: refusal })));
      },
    abortTransaction: (abort) =>
      function (this: Session, ...args): unknown {
        // Even if the server never hears of this, the session will not commit.
        seenOn(this)?.end('undone');
        return abort.apply(this, args);
      },
  };
}
