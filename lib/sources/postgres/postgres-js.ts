import { currentSender, type Effect, noteCall, refusalOfWrite, type Sender, Transaction } from '../../effects/index.js';
import { dig } from '../../support/shapes.js';
import type { ChannelListeners, ClientSpotter, PatchedDriver } from '../drivers/driver.js';
import { type AnyFunction, isFirstPatchOf, safely, wrapMethods } from '../drivers/wrap.js';
import { sqlCallee } from '../sql/callee.js';
import { whenCancelled } from '../sql/cancel.js';
import type { Statement } from '../sql/grammar.js';
import { LOST, type Reply, type Settle } from '../sql/reply.js';
import { beginStatement, Session } from '../sql/session.js';
import { mayControlTransaction, statementOf } from '../sql/statement.js';
import { replyOfError } from './errors.js';
import { type Options, type Query, rollBackBeside, textOf } from './postgres-js-query.js';

const sessions = new WeakMap<object, { readonly pid: number | undefined; readonly session: Session }>();
/** Tells the channel's listener that the query which is starting has been reported. */
let isDispatching = false;

const callee = sqlCallee<Options>('postgres', ({ host, port, path }) =>
  path ? undefined : { host: host[0], port: port[0] },
);

const CLOSED = new Set<unknown>(['CONNECTION_CLOSED', 'CONNECTION_DESTROYED', 'ECONNRESET']);
const majors = [3, 4] as const;

export const POSTGRES_JS_BUILDS: readonly PatchedDriver[] = [
  {
    name: 'postgres',
    majors,
    isInUse: (isLoaded) => isLoaded('cjs/src/query.js'),
    patch: (copy) => patchQueries(dig(copy.load('cjs/src/query.js'), 'Query')),
  },
  {
    name: 'postgres',
    majors,
    // Nothing shows whether an ES module has been imported, and this one file is quick to load.
    isInUse: () => true,
    patch(copy) {
      const exported = copy.loadIfAble('src/query.js');
      if (exported) patchQueries(dig(exported, 'Query'));
    },
  },
];

export const spotPostgresJs: ClientSpotter = (value) => {
  const { unsafe, begin, PostgresError } = value as Record<string, AnyFunction | undefined>;
  // A query is not sent until it is awaited.
  const query: unknown = typeof value === 'function' && begin && PostgresError && unsafe?.('');
  if (query instanceof Promise) patchQueries(query.constructor);
};

const published = new WeakMap<object, Settle>();

/** For a copy of version 4 that was not found, as in a bundle. It shows no transactions, and can stop nothing. */
export const POSTGRES_JS_CHANNELS: ChannelListeners = {
  'tracing:postgres:query:start'(message: { query: unknown }) {
    if (isDispatching) return;
    noteCall(callee, undefined, message.query);
    const sender = currentSender();
    if (!sender) return;
    published.set(message, new Session().begin({ ...statementOf(message.query, 'postgres'), begins: false }, sender));
  },
  'tracing:postgres:query:asyncStart'(message: { error?: unknown }) {
    published.get(message)?.(message.error ? replyOfError(message.error) : { kind: 'ok' });
  },
};

/** Version 4 dispatches a query in `run`, once. Version 3 does so in `handle`, which every `then` calls. */
function patchQueries(Query: unknown): void {
  const prototype = (Query as AnyFunction).prototype as object;
  if (!isFirstPatchOf(prototype)) return;
  const runs = 'run' in prototype;
  wrapMethods(prototype, {
    [runs ? 'run' : 'handle']: (dispatch: AnyFunction) =>
      function (this: Query): unknown {
        if ((runs || !this.executed) && isRefused(this)) return undefined;
        isDispatching = true;
        try {
          return dispatch.call(this);
        } finally {
          isDispatching = false;
        }
      },
  });
}

const isRefused = safely((query: Query): boolean => {
  if (query.onlyDescribe) return false;
  noteCall(callee, query.handler.options, query.strings[0]);
  const sender = currentSender();
  if (!sender && !mayControlTransaction(query.strings[0])) return false;
  const statement = statementOf(textOf(query), 'postgres');
  const error = sender && refusalOf(statement, sender);
  if (!error) {
    follow(query, statement, sender);
    return false;
  }
  query.executed = true;
  const fail = (): void => query.reject(error);
  if (statement.ends) rollBackBeside(query).then(fail, fail);
  else fail();
  return true;
});

/** A query's connection is not known yet. But `sql.begin` commits in the context in which it began. */
function refusalOf(statement: Statement, sender: Sender): Error | undefined {
  if (statement.ends !== 'commit') return statement.write ? refusalOfWrite(sender, statement) : undefined;
  const transaction = new Transaction(sender);
  const { refusal } = transaction;
  transaction.end('undone');
  return refusal;
}

/** A write counts from now. Its connection's session hears of it when it ends, which is in the order that it ran. */
function follow(query: Query, statement: Statement, sender: Sender | undefined): void {
  const effect = beginStatement(statement, sender);
  const stopListening = whenCancelled(statement, sender, async () => isAlone(query) && query.cancel());
  const { resolve, reject } = query;
  let isSettled = false;
  const settle = (reply: Reply): void => {
    if (!isSettled) report(query, statement, sender, effect, reply);
    isSettled = true;
    stopListening?.();
  };
  query.resolve = (result) => {
    settle({ kind: 'ok', rolledBack: dig(result, 'command') === 'ROLLBACK' });
    resolve.call(query, result);
  };
  query.reject = (error) => {
    settle(CLOSED.has(dig(error, 'code')) ? LOST : replyOfError(error));
    reject.call(query, error);
  };
}

const report = safely(
  (query: Query, statement: Statement, sender: Sender | undefined, effect: Effect | undefined, reply: Reply) => {
    const backend = query.connection?.backend ?? query.state;
    if (backend) sessionOf(backend).begin(statement, sender, effect)(reply);
    else effect?.end(reply.kind === 'ok' ? 'done' : 'undone');
  },
);

/** Version 3 keeps the object when it reconnects. */
function sessionOf(backend: { readonly pid?: number }): Session {
  const known = sessions.get(backend);
  if (known && known.pid === backend.pid) return known.session;
  known?.session.discard();
  const session = new Session();
  sessions.set(backend, { pid: backend.pid, session });
  return session;
}

/** Only a version that counts its requests to cancel holds a connection back until the server has dealt with them. */
function isAlone({ connection }: Query): boolean {
  return connection?.cancelling !== undefined && connection.sent.length === 1;
}
