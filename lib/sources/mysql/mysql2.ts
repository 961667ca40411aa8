import { errorMonitor, type EventEmitter, once } from 'node:events';
import type { Socket } from 'node:net';
import { promisify } from 'node:util';
import { bindToSender } from '../../effects/index.js';
import type { ServerAddress } from '../callee.js';
import { watchCheckout } from '../checkout.js';
import type { PatchedDriver } from '../drivers/driver.js';
import { type AnyFunction, definerOf, prototypeIn, wrapAll } from '../drivers/wrap.js';
import { cancelAlone, type SideConnection } from '../sql/cancel.js';
import { knowingStatement } from '../sql/pools.js';
import { REJECTED, type Reply, type Settle } from '../sql/reply.js';
import { StatementWatcher } from '../sql/watcher.js';
import { killQuery, replyOfError, replyOfStatus, rethrowIfUnanswered, sameServerAs } from './protocol.js';

interface Command extends EventEmitter {
  readonly sql?: string;
  /** Only an execute has this member, and it is empty until the statement has been prepared. */
  readonly statement?: { readonly query: string };
  readonly _rows?: { readonly serverStatus?: number; readonly warningStatus?: number }[];
  onResult?: AnyFunction;
}

interface Connection extends EventEmitter {
  readonly stream: Socket;
  readonly config: ServerAddress & { readonly stream?: unknown; readonly socketPath?: string };
  readonly threadId: number;
  readonly serverStatus?: number;
  readonly _command?: Command;
  readonly _pipelinedCount?: number;
  query(sql: string, done: (error: Error | null) => void): void;
  destroy(): void;
}

type ConnectionClass = new (options: { config: object }) => Connection;

const RESETS = new Set(['ResetConnection', 'ChangeUser']);

/** Its diagnostics channels cannot stop a statement, and a pool publishes on them in the context of another caller. */
export const mysql2: PatchedDriver = {
  name: 'mysql2',
  majors: [2, 3],
  patch(copy) {
    const Connection = copy.load('lib/connection.js') as ConnectionClass;
    const knowing = (run: AnyFunction): AnyFunction => knowingStatement('mysql', run);
    // Newer versions keep their methods in base classes, which the pool's connections extend directly.
    wrapAll(
      [definerOf('addCommand', Connection.prototype), { addCommand: (add) => watchCommands(add, Connection) }],
      [
        definerOf('getConnection', prototypeIn(copy, 'lib/pool.js')),
        { getConnection: watchCheckout, query: knowing, execute: knowing },
      ],
    );
  },
};

function watchCommands(addCommand: AnyFunction, Connection: ConnectionClass): AnyFunction {
  const watcher = new StatementWatcher<Connection, Command>({
    dialect: 'mysql',
    addressOf: ({ config }) => (config.socketPath ? undefined : config),
    watch: (connection, onClosed) => connection.stream.prependOnceListener('close', onClosed),
    rollBack: (connection, done) => connection.query('ROLLBACK', done),
    fail(_connection, command, error) {
      if (command.onResult) command.onResult(error);
      else command.emit('error', error);
      // A pool takes its connection back on this event.
      command.emit('end');
    },
    cancel: (connection, command) =>
      cancelAlone(
        connection.stream,
        () => connection._command === command && !connection._pipelinedCount,
        () => openSide(connection, Connection),
      ),
  });
  return function (this: Connection, command: Command): unknown {
    const sql = command.sql ?? command.statement?.query;
    if (sql === undefined && RESETS.has(command.constructor.name)) watcher.discard(this);
    const admission = sql === undefined ? undefined : watcher.admit(this, command, sql);
    if (admission === 'refused') return command;
    follow(this, command, admission);
    return addCommand.call(this, command);
  };
}

/** Callbacks run in the context of whoever opened the socket, unless they are bound. */
function follow(connection: Connection, command: Command, settle: Settle | undefined): void {
  const { onResult } = command;
  if (onResult) {
    command.onResult = bindToSender((...result: unknown[]): unknown => {
      if (result[0]) settle?.(replyOfError(result[0]));
      return onResult.apply(command, result);
    });
  }
  if (!settle) return;
  if (!onResult) command.on(errorMonitor, (error) => settle(replyOfError(error)));
  command.on('end', () => settle(replyAtEnd(connection, command)));
}

function replyAtEnd({ serverStatus }: Connection, command: Command): Reply {
  if ('statement' in command && !command.statement) return REJECTED;
  const header = command._rows?.at(-1);
  return replyOfStatus(header?.serverStatus ?? serverStatus, header?.warningStatus);
}

function openSide({ stream, config, threadId }: Connection, Connection: ConnectionClass): SideConnection {
  const side = new Connection({ config: Object.assign(Object.create(config) as object, sameServerAs(stream, config)) });
  side.on('error', () => undefined);
  return {
    opened: once(side, 'connect'),
    cancel: () => promisify(side.query.bind(side))(killQuery(threadId)).catch(rethrowIfUnanswered),
    close: () => side.destroy(),
  };
}
