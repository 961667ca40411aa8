import { type Effect, type Ending, type Sender, Transaction } from '../../effects/index.js';
import { READ, type Statement } from './grammar.js';
import type { Reply } from './reply.js';

/** Past this many, a late write stays counted even if its transaction is rolled back. */
const MAX_LATE_WRITES = 10_000;

/** A transaction that a connection is believed to be in, and whether a rollback would really undo its writes. */
export class OpenTransaction {
  readonly transaction: Transaction;
  private readonly lateWrites: Effect[] = [];
  private mayHaveCommitted = false;
  private hasEnded = false;

  constructor(owner: Sender | undefined) {
    this.transaction = new Transaction(owner);
  }

  /** A `late` write was reported before it was known to be in this transaction. */
  add(statement: Statement, sender: Sender | undefined, late?: Effect): Effect | undefined {
    this.mayHaveCommitted ||= statement.mayCommit;
    if (!sender) return undefined;
    if (!late) return this.transaction.begin(sender, statement);
    this.transaction.begin(sender, READ).end('done');
    if (this.lateWrites.length < MAX_LATE_WRITES) this.lateWrites.push(late);
    return late;
  }

  /** Ends it by the reply to its COMMIT or ROLLBACK. */
  endBy({ ends, isAtomic }: Statement, { kind, rolledBack, hasWarnings }: Reply): void {
    const isRollback = ends === 'rollback';
    if (kind === 'ok') this.end((isRollback ? !hasWarnings : isAtomic && rolledBack) ? 'undone' : 'done');
    else this.end((isRollback ? kind === 'lost' : isAtomic && kind === 'rejected') ? 'undone' : 'in-doubt');
  }

  end(claimed: Ending): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    const ending = claimed === 'undone' && this.mayHaveCommitted ? 'in-doubt' : claimed;
    this.transaction.end(ending);
    if (ending !== 'done') for (const effect of this.lateWrites) effect.end(ending);
  }
}
