import { type Callee, currentSender, noteCall, refusalOfWrite, type Sender } from '../../effects/index.js';
import type { ServerAddress } from '../callee.js';
import { checkoutsSoFar, lastCheckoutOf } from '../checkout.js';
import { safely } from '../drivers/wrap.js';
import { sqlCallee } from './callee.js';
import { whenCancelled } from './cancel.js';
import type { Statement } from './grammar.js';
import type { Reply, Settle } from './reply.js';
import { Session } from './session.js';
import { mayControlTransaction, statementOf } from './statement.js';
import type { Dialect } from './tokens.js';

/** How to use one driver's connections, and the commands that it queues on them. */
export interface SqlDriver<Connection, Command> {
  readonly dialect: Dialect;
  addressOf(connection: Connection): ServerAddress | undefined;
  /** The command's statement, where the driver knows more than its text shows. */
  amend?(statement: Statement, command: Command): Statement;
  /** Called once for each connection. */
  watch(connection: Connection, onClosed: () => void): void;
  /** Calls back when a ROLLBACK has ended, however it did. */
  rollBack(connection: Connection, done: () => void): void;
  /** Gives an error to the caller of a command that was never queued. */
  fail(connection: Connection, command: Command, error: Error): void;
  cancel(connection: Connection, command: Command): Promise<void>;
}

/** `refused` tells the driver not to queue the command. Nothing at all means that its end is of no interest. */
type Admission = Settle | 'refused' | undefined;

/** Reports the statements of a driver that knows each one's connection when it is issued, and stops those that must not run. */
export class StatementWatcher<Connection extends object, Command> {
  private readonly sessions = new WeakMap<Connection, Session>();
  private readonly callee: Callee<Connection, unknown>;

  constructor(private readonly driver: SqlDriver<Connection, Command>) {
    this.callee = sqlCallee(driver.dialect, (connection: Connection) => driver.addressOf(connection));
  }

  readonly admit = safely((connection: Connection, command: Command, sql: unknown): Admission => {
    noteCall(this.callee, connection, sql);
    const sender = currentSender();
    const known = this.sessions.get(connection);
    if (!sender && !known?.isInTransaction && !mayControlTransaction(sql)) return undefined;
    const read = statementOf(sql, this.driver.dialect);
    const statement = this.driver.amend?.(read, command) ?? read;
    const session = known ?? this.addSession(connection);
    if (this.refuses(connection, command, statement, session, sender)) return 'refused';
    const settle = session.begin(statement, sender);
    const stopListening = whenCancelled(statement, sender, () => this.driver.cancel(connection, command));
    let isSettled = false;
    return (reply) => {
      if (isSettled) return;
      isSettled = true;
      stopListening?.();
      settleSafely(settle, reply);
    };
  });

  /** For a command that makes the server roll back, such as a reset. */
  discard(connection: Connection): void {
    this.sessions.get(connection)?.discard();
  }

  private addSession(connection: Connection): Session {
    const session = new Session();
    this.sessions.set(connection, session);
    this.driver.watch(connection, () => session.discard());
    return session;
  }

  private refuses(
    connection: Connection,
    command: Command,
    statement: Statement,
    session: Session,
    sender?: Sender,
  ): boolean {
    const commits = statement.ends === 'commit';
    if (statement.begins) session.givenUp = undefined;
    // Rollbacks and unlocks must get through, since they are how a failed attempt cleans up.
    if (statement.isChore && !commits && !statement.mayCommit) return false;
    const fail = (error: Error | undefined): boolean => {
      if (error) process.nextTick(() => this.driver.fail(connection, command, error));
      return error !== undefined;
    };
    const { givenUp } = session;
    // A branch of it may outlast the ROLLBACK. Code that has taken a connection since then is cleaning up.
    if (sender && givenUp?.transaction.isOwnedBy(sender) && lastCheckoutOf(sender) <= givenUp.at)
      return fail(givenUp.transaction.refusal);
    const { transaction } = session;
    const refusal = transaction?.refusal;
    if (!refusal) return fail(sender && statement.write ? refusalOfWrite(sender, statement) : undefined);

    const isRefused = commits || transaction.isOwnedBy(sender);
    // Another caller on a shared connection. Its write would be rolled back unnoticed.
    if (!isRefused && transaction.isOwnerAtWork) return (statement.write || statement.mayCommit) && fail(refusal);
    // The connection may go back to its pool with no ROLLBACK, and its next user would commit the transaction.
    this.driver.rollBack(connection, () => isRefused && fail(refusal));
    if (!commits) session.givenUp = { transaction, at: checkoutsSoFar() };
    return isRefused;
  }
}

const settleSafely = safely((settle: Settle, reply: Reply) => settle(reply));
