import { type EventEmitter, once } from 'node:events';
import type { Socket } from 'node:net';
import { bindToSender } from '../../effects/index.js';
import { watchCheckout } from '../checkout.js';
import type { PatchedDriver } from '../drivers/driver.js';
import { prototypeIn, wrapMethods } from '../drivers/wrap.js';
import { cancelAlone, type SideConnection } from '../sql/cancel.js';
import { knowingStatement } from '../sql/pools.js';
import { LOST, type Settle } from '../sql/reply.js';
import { StatementWatcher } from '../sql/watcher.js';
import { replyOfError } from './errors.js';

interface Wire extends EventEmitter {
  readonly stream: Socket;
  readonly parsedStatements: Record<string, string>;
  connect(port: number | string, host?: string): void;
  requestSsl(): void;
  cancel(processID: number, secretKey: number): void;
}

/** A query of pg's own, or a cursor, a stream or a COPY from another package. */
interface Query {
  readonly text?: string;
  readonly name?: string;
  readonly cursor?: { readonly text?: string };
  readonly _result?: { readonly command?: string };
  handleError(error: unknown, wire: Wire): void;
  handleReadyForQuery(wire: Wire): void;
}

/** Newer versions put an underscore before two of the names. */
interface Client {
  readonly connection: Wire;
  readonly host: string;
  readonly port: number;
  readonly ssl: unknown;
  readonly sslNegotiation?: string;
  readonly processID: number;
  readonly secretKey: number;
  readonly _queryable: boolean;
  readonly _queryQueue?: Query[];
  readonly queryQueue: Query[];
  readonly _activeQuery?: Query | null;
  readonly activeQuery?: Query | null;
  readonly _sentQueryQueue?: Query[];
  query(text: string, done: () => void): void;
}

const seenQueries = new WeakSet<Query>();
const inTransaction = new WeakMap<Client, boolean>();

const watcher = new StatementWatcher<Client, Query>({
  dialect: 'postgres',
  addressOf: (client) => client,
  watch(client, onClosed) {
    client.connection.prependListener('end', onClosed).prependListener('error', onClosed);
    client.connection.prependListener('readyForQuery', ({ status }: { status: string }) =>
      inTransaction.set(client, status !== 'I'),
    );
  },
  rollBack: (client, done) => client.query('ROLLBACK', done),
  fail: (client, query, error) => query.handleError(error, client.connection),
  cancel: (client, query) =>
    cancelAlone(
      client.connection.stream,
      () =>
        ('_activeQuery' in client ? client._activeQuery : client.activeQuery) === query &&
        !client._sentQueryQueue?.length,
      () => openSide(client),
    ),
});

/**
 * `query` ends by pulsing the queue, with its arguments made into one object. Hooking that leaves `query` itself to
 * tracers, which remove and replace their own wrappers of it.
 */
export const pg: PatchedDriver = {
  name: 'pg',
  majors: [8, 8],
  patch: (copy) =>
    wrapMethods(prototypeIn(copy, 'lib/client.js'), {
      _pulseQueryQueue: (pulse) =>
        function (this: Client): unknown {
          admitNewest(this, this._queryQueue ?? this.queryQueue);
          return pulse.call(this);
        },
    }),
};

export const pgPool: PatchedDriver = {
  name: 'pg-pool',
  majors: [3, 3],
  patch: (copy) =>
    wrapMethods(prototypeIn(copy, 'index.js'), {
      connect: watchCheckout,
      query: (query) => knowingStatement('postgres', query),
    }),
};

function admitNewest(client: Client, queue: Query[]): void {
  const query = queue.at(-1);
  if (!query || seenQueries.has(query)) return;
  seenQueries.add(query);
  // It leaves the queue meanwhile, so that a ROLLBACK can take its place.
  queue.pop();
  const text = query.text ?? query.cursor?.text ?? client.connection.parsedStatements[query.name as string];
  const admission = watcher.admit(client, query, text);
  if (admission === 'refused') return;
  queue.push(query);
  follow(client, query, admission);
}

/** Callbacks run in the context of whoever opened the socket, unless they are bound. */
function follow(client: Client, query: Query, settle: Settle | undefined): void {
  const { handleError, handleReadyForQuery } = query;
  query.handleError = bindToSender((error, wire) => {
    settle?.(client._queryable ? replyOfError(error) : LOST);
    handleError.call(query, error, wire);
  });
  query.handleReadyForQuery = bindToSender((wire) => {
    const rolledBack = query._result?.command === 'ROLLBACK';
    settle?.({ kind: 'ok', inTransaction: inTransaction.get(client), rolledBack });
    handleReadyForQuery.call(query, wire);
  });
}

function openSide({ connection, host, port, ssl, sslNegotiation, processID, secretKey }: Client): SideConnection {
  const wire = new (connection.constructor as new (options: object) => Wire)({ ssl, sslNegotiation });
  wire.on('error', () => undefined);
  if (ssl && sslNegotiation !== 'direct') wire.once('connect', () => wire.requestSsl());
  if (host.startsWith('/')) wire.connect(`${host}/.s.PGSQL.${port}`);
  else wire.connect(port, host);
  return {
    opened: once(wire, ssl ? 'sslconnect' : 'connect'),
    // The server answers by hanging up.
    cancel: () => new Promise((resolve) => wire.once('end', resolve).cancel(processID, secretKey)),
    close: () => wire.stream.destroy(),
  };
}
