import { currentSender, refusalOfWrite, type Sender } from '../../effects/index.js';
import { safely } from '../drivers/wrap.js';
import { whenCancelled } from './cancel.js';
import type { Statement } from './grammar.js';
import type { Reply, Settle } from './reply.js';
import { Session } from './session.js';
import { mayControlTransaction, statementOf } from './statement.js';
import type { Dialect } from './tokens.js';

/** How to use one driver's connections, and the commands that it queues on them. */
export interface SqlDriver<Connection, Command> {
  readonly dialect: Dialect;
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

  constructor(private readonly driver: SqlDriver<Connection, Command>) {}

  readonly admit = safely((connection: Connection, command: Command, sql: unknown): Admission => {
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
    // Rollbacks and unlocks must get through, since they are how a failed attempt cleans up.
    if (statement.isChore && !commits && !statement.mayCommit) return false;
    const abandoned = session.refusal;
    const error = abandoned ?? (sender && statement.write ? refusalOfWrite(sender) : undefined);
    if (!error) return false;
    const fail = (): void => this.driver.fail(connection, command, error);
    // Were a COMMIT only refused, its connection would go back to the pool, whose next user would commit the transaction.
    if (abandoned && commits) this.driver.rollBack(connection, () => process.nextTick(fail));
    else process.nextTick(fail);
    return true;
  }
}

const settleSafely = safely((settle: Settle, reply: Reply) => settle(reply));
