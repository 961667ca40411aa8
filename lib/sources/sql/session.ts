import { beginEffect, type Effect, type Ending, type Sender, type Transaction } from '../../effects/index.js';
import type { Statement } from './grammar.js';
import { OpenTransaction } from './open-transaction.js';
import type { Reply, Settle } from './reply.js';

/**
 * Follows the transactions of one connection. Its statements are given to it in the order in which they will run,
 * which may be before the earlier ones have replies.
 */
export class Session {
  /** One that was rolled back under its owner, whose further statements must not commit alone. */
  givenUp: { readonly transaction: Transaction; readonly at: number } | undefined;

  private open: OpenTransaction | undefined;
  /** Counts the statements that begin or end a transaction. A reply says nothing of those that came after it. */
  private turn = 0;

  get isInTransaction(): boolean {
    return this.open !== undefined;
  }

  get transaction(): Transaction | undefined {
    return this.open?.transaction;
  }

  /** `reported` is the statement's effect, if it had to be begun before its connection was known. */
  begin(statement: Statement, sender: Sender | undefined, reported?: Effect): Settle {
    const within = this.open;
    const effect = within ? within.add(statement, sender, reported) : (reported ?? beginStatement(statement, sender));
    if (statement.ends) this.open = undefined;
    const begun = statement.begins && !this.open ? (this.open = new OpenTransaction(sender)) : undefined;
    const turn = statement.ends || statement.begins ? ++this.turn : this.turn;
    return (reply) => {
      // Inside a transaction, a statement without an answer shares the transaction's fate.
      if (!within || reply.kind === 'ok' || reply.kind === 'rejected') effect?.end(endingOf(statement, reply));
      if (statement.ends) within?.endBy(statement, reply);
      if (reply.kind === 'lost') this.discard();
      // The transaction did not begin, or was committed by a statement that does not say so.
      if (begun && (reply.kind !== 'ok' || reply.inTransaction === false)) this.close(begun, 'done');
      if (within && !statement.ends && reply.inTransaction === false) this.close(within, 'done');
      if (reply.inTransaction && effect && statement.write && !within && !this.open && turn === this.turn) {
        // With autocommit off, a write begins a transaction.
        (this.open = new OpenTransaction(sender)).add(statement, sender, effect);
      }
    };
  }

  /** The connection was closed or reset, so the server rolls back what no one has asked it to commit. */
  discard(): void {
    if (this.open) this.close(this.open, 'undone');
  }

  private close(transaction: OpenTransaction, ending: Ending): void {
    transaction.end(ending);
    if (this.open === transaction) this.open = undefined;
  }
}

export function beginStatement(statement: Statement, sender: Sender | undefined): Effect | undefined {
  return sender && (statement.write || !statement.isChore) ? beginEffect(sender, statement) : undefined;
}

function endingOf({ isAtomic }: Statement, { kind }: Reply): Ending {
  if (kind === 'ok') return 'done';
  return kind === 'rejected' && isAtomic ? 'undone' : 'in-doubt';
}
