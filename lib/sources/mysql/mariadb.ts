import { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import { bindToSender } from '../../effects/index.js';
import { dig } from '../../support/shapes.js';
import type { ServerAddress } from '../callee.js';
import { watchCheckout } from '../checkout.js';
import type { PatchedDriver } from '../drivers/driver.js';
import { type AnyFunction, wrapAll, type Wrappers } from '../drivers/wrap.js';
import { cancelAlone, type SideConnection } from '../sql/cancel.js';
import { knowingStatement } from '../sql/pools.js';
import type { Settle } from '../sql/reply.js';
import { StatementWatcher } from '../sql/watcher.js';
import { type Prototypes, prototypesInBundle, prototypesInSource } from './mariadb-classes.js';
import { killQuery, replyOfError, replyOfStatus, rethrowIfUnanswered, sameServerAs } from './protocol.js';

interface Command extends EventEmitter {
  readonly sql?: string;
  /** A stream's rows. */
  readonly inStream?: unknown;
  readonly onPacketReceive?: unknown;
  resolve?: (value: unknown) => void;
  reject?: (error: unknown) => void;
}

interface Connection extends EventEmitter {
  readonly socket: Socket;
  readonly opts: ServerAddress & { readonly stream?: unknown; readonly socketPath?: string };
  readonly info: { readonly status: number; readonly threadId: number };
  readonly receiveQueue: { toArray(): Command[] };
  addCommand: AnyFunction;
  connect(): Promise<unknown>;
  query(request: { sql: string }, resolve: (value: unknown) => void, reject: (error: unknown) => void): void;
}

const watcher = new StatementWatcher<Connection, Command>({
  dialect: 'mysql',
  addressOf: ({ opts }) => (opts.socketPath ? undefined : opts),
  // A batch may go in several packets, of which the first can succeed alone.
  amend: (statement, command) => ('sendComStmtBulkExecute' in command ? { ...statement, isAtomic: false } : statement),
  watch(connection, onClosed) {
    connection.socket?.prependOnceListener('close', onClosed);
    connection.prependOnceListener('end', onClosed);
  },
  rollBack: (connection, done) => connection.query({ sql: 'ROLLBACK' }, done, done),
  fail: (_connection, command, error) => (command.inStream ? command.emit('end', error) : command.reject?.(error)),
  cancel: (connection, command) =>
    cancelAlone(
      connection.socket,
      () => isAlone(connection, command),
      () => openSide(connection),
    ),
});

const build = (files: string[], find: (load: (file: string) => unknown) => Prototypes): PatchedDriver => ({
  name: 'mariadb',
  majors: [3, 3],
  isInUse: (isLoaded) => files.some(isLoaded),
  patch: (copy) => patch(find((file) => copy.load(file))),
});

/** From 3.5 its source is made of ES modules, which import its package.json, and `require` gets bundles of their own. */
export const MARIADB_BUILDS: readonly PatchedDriver[] = [
  build(['lib/connection.js', 'package.json'], prototypesInSource),
  ...['dist/promise.cjs', 'dist/callback.cjs'].map((file) => build([file], (load) => prototypesInBundle(load(file)))),
];

function patch({ connection, pool }: Prototypes): void {
  const watched = new Map<AnyFunction, AnyFunction>();
  const watchQueue = (add: AnyFunction): AnyFunction => watched.set(add, watchCommands(add)).get(add) as AnyFunction;
  // A connection keeps its own reference to one of the two, so one that was open before the patch has the old method.
  const adopting = (method: AnyFunction): AnyFunction =>
    function (this: Connection, ...args: unknown[]): unknown {
      this.addCommand = watched.get(this.addCommand) ?? this.addCommand;
      return method.apply(this, args);
    };
  const entries = ['query', 'prepare', 'prepareExecute', 'executePromise', 'batch', 'changeTransaction'];
  const wrappers: Wrappers = {
    ...Object.fromEntries(entries.filter((name) => name in connection).map((name) => [name, adopting])),
    addCommandEnable: watchQueue,
    addCommandEnablePipeline: watchQueue,
    reset: discarding,
    changeUser: discarding,
  };
  wrapAll([connection, wrappers], [pool, { getConnection: (take) => knowingStatement('mysql', watchCheckout(take)) }]);
}

function discarding(reset: AnyFunction): AnyFunction {
  return function (this: Connection, ...args: unknown[]): unknown {
    watcher.discard(this);
    return reset.apply(this, args);
  };
}

function watchCommands(addCommand: AnyFunction): AnyFunction {
  return function (this: Connection, command: Command, expectsReply?: boolean): unknown {
    // A bundle has no class names, so a PREPARE is known by a method.
    const runsSql = command.sql !== undefined && !('successPrepare' in command);
    const admission = runsSql ? watcher.admit(this, command, command.sql) : undefined;
    if (admission === 'refused') return undefined;
    follow(this, command, admission);
    return addCommand.call(this, command, expectsReply);
  };
}

/** Callbacks run in the context of whoever opened the socket, unless they are bound. */
function follow({ info }: Connection, command: Command, settle: Settle | undefined): void {
  const { resolve, reject } = command;
  if (!resolve || !reject) return;
  command.resolve = bindToSender((result) => {
    settle?.(replyOfStatus(info.status, dig(result, 'warningStatus') ?? dig(result, '0', 'warningStatus')));
    resolve(result);
  });
  command.reject = bindToSender((error) => {
    settle?.(replyOfError(error));
    reject(error);
  });
}

function isAlone({ receiveQueue }: Connection, command: Command): boolean {
  return Boolean(command.onPacketReceive) && receiveQueue.toArray().at(-1) === command;
}

function openSide(connection: Connection): SideConnection {
  const { socket, opts, info } = connection;
  const Connection = connection.constructor as new (options: object) => Connection;
  // The options are an emitter too, whose listeners belong to the first connection.
  const side = new Connection({ ...opts, ...new EventEmitter(), initSql: undefined, ...sameServerAs(socket, opts) });
  side.on('error', () => undefined);
  const sql = killQuery(info.threadId);
  return {
    opened: side.connect(),
    cancel: () => new Promise((resolve, reject) => side.query({ sql }, resolve, reject)).catch(rethrowIfUnanswered),
    close: () => side.socket?.destroy(),
  };
}
