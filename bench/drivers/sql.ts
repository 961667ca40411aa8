/* eslint-disable @typescript-eslint/no-explicit-any -- it reaches into the drivers */
import { Duplex } from 'node:stream';
import type { DriverCase, Hook } from './case.js';
import { load } from './load.js';

const ignore = (): void => undefined;

/** As an ORM writes them. */
function workloadsFor(quote: string): DriverCase['workloads'] {
  const name = (...parts: string[]): string => parts.map((part) => quote + part + quote).join('.');
  const columns = ['id', 'customer', 'total', 'status', 'created'];
  const list = columns.map((column) => `${name('Order', column)} AS ${name(`Order_${column}`)}`).join(', ');
  const select = `SELECT ${list} FROM ${name('orders')} ${name('Order')} WHERE (${name('Order', 'id')} = `;
  const insert = `INSERT INTO ${name('orders')} (${columns.map((column) => name(column)).join(', ')}) VALUES (`;
  const [sameSelect, sameInsert] = [`${select}$1) LIMIT 1`, `${insert}$1, $2, $3, $4, $5)`];
  return {
    'the same SELECT': () => sameSelect,
    'a new SELECT': (n) => [select, n, ') LIMIT 1'].join(''),
    'the same INSERT': () => sameInsert,
    'a new INSERT': (n) => [insert, n, ", 7, 19.5, 'open', NOW())"].join(''),
  };
}

/** Puts an answer in place of the method that would write to the socket. */
function answering(owner: any, method: string, plain: unknown, send: Hook['send']): Hook {
  owner[method] = plain;
  return { owner, method, plain, send };
}

export const SQL_CASES: readonly DriverCase[] = [
  {
    label: 'pg',
    workloads: workloadsFor('"'),
    prepare() {
      const Client = load('pg').Client;
      const client = new Client();
      const answer = (): void => client._queryQueue.shift().handleReadyForQuery(client.connection);
      return answering(Client.prototype, '_pulseQueryQueue', answer, (text) => client.query(text, ignore));
    },
  },
  {
    label: 'postgres.js',
    workloads: workloadsFor('"'),
    prepare() {
      const { Query } = load('postgres/src/query.js');
      const connection = { backend: { pid: 1 } };
      const answer = (query: any): void => {
        query.build();
        query.connection = connection;
        query.resolve({ command: 'SELECT' });
      };
      const handler = Object.assign(answer, { options: load('postgres/src/index.js').default().options });
      // The real method stays, since it publishes on a channel once the library listens.
      function plain(this: any): void {
        this.handler(this);
      }
      return { owner: Query.prototype, method: 'run', plain, send: (text) => new Query([text], [], handler).run() };
    },
  },
  {
    label: 'mysql2',
    workloads: workloadsFor('`'),
    prepare() {
      const stream = new Duplex({ read: ignore, write: ignore });
      const connection = load('mysql2').createConnection({ stream, connectTimeout: 0 });
      const answer = (command: any): void => {
        command.emit('end');
        command.onResult(null);
      };
      const { prototype } = load('mysql2/lib/base/connection.js');
      return answering(prototype, 'addCommand', answer, (text) => connection.query(text, ignore));
    },
  },
  {
    label: 'mariadb',
    workloads: workloadsFor('`'),
    prepare() {
      const Connection = load('mariadb/lib/connection.js').default;
      const connection = new Connection(load('mariadb/promise.js').defaultOptions());
      const answer = (command: any): void => command.resolve({});
      connection.addCommand = (command: unknown) => connection.addCommandEnablePipeline(command);
      const send = (sql: string): void => connection.query({ sql }, ignore, ignore);
      return answering(Connection.prototype, 'addCommandEnablePipeline', answer, send);
    },
  },
];
