/* eslint-disable @typescript-eslint/no-explicit-any -- it reaches into the drivers */
import type { DriverCase, Hook } from './case.js';
import { load } from './load.js';

const BODY = Buffer.from('order');
const OPTIONS = { host: 'localhost', port: 6379 };
const REDIS = { GET: () => 'get', SET: () => 'set', INCR: () => 'incr' };
const PUBLISH = { publish: () => 'orders' };

/** Puts an answer in place of the method that the library wraps. */
function answering(
  owner: any,
  method: string,
  plain: (...args: any[]) => unknown,
  argsOf: (text: string) => unknown[],
): Hook {
  owner[method] = plain;
  const client = Object.assign(Object.create(owner, { options: { value: OPTIONS } }), { isClosed: () => false });
  return { owner, method, plain, send: (text) => client[method](...argsOf(text)) };
}

const replying = (reply: unknown) => (): Promise<unknown> => Promise.resolve(reply);
const natsMethods = (): unknown => load('@nats-io/nats-core/lib/nats.js').NatsConnectionImpl.prototype;

/** A client of MongoDB runs an operation, which sends a command. The library wraps both. */
const MONGO_CASES: DriverCase[] = [
  {
    label: 'mongodb, command',
    workloads: { find: () => 'find', insert: () => 'insert' },
    prepare() {
      const { Connection } = load('mongodb/lib/cmap/connection.js');
      const argsOf = (verb: string): unknown[] => [{}, { [verb]: 'orders', documents: [{}], ordered: true }, {}];
      return answering(Connection.prototype, 'command', replying({ ok: 1, n: 1 }), argsOf);
    },
  },
  {
    label: 'mongodb, operation',
    workloads: { insert: () => 'insert' },
    prepare() {
      const { InsertOperation } = load('mongodb/lib/operations/insert.js');
      const operation = new InsertOperation({ db: 'shop', collection: 'orders' }, [{}], {});
      const operations = load('mongodb/lib/operations/execute_operation.js');
      return answering(operations, 'executeOperation', replying({}), () => [{}, operation]);
    },
  },
];

export const STORE_CASES: readonly DriverCase[] = [
  {
    label: 'ioredis',
    workloads: REDIS,
    prepare() {
      const { Redis, Command } = load('ioredis');
      const argsOf = (verb: string): unknown[] => [new Command(verb, ['key', 'value', 'EX', 60])];
      return answering(Redis.prototype, 'sendCommand', (command) => command.resolve(1), argsOf);
    },
  },
  {
    label: 'node-redis',
    workloads: REDIS,
    prepare() {
      load('@redis/client');
      const Client = load('@redis/client/dist/lib/client/index.js').default;
      return answering(Client.prototype, 'sendCommand', replying(1), (verb) => [[verb, 'key', 'value', 'EX', '60']]);
    },
  },
  ...MONGO_CASES,
  {
    label: 'amqplib',
    workloads: PUBLISH,
    prepare() {
      const { Channel } = load('amqplib/lib/channel.js');
      return answering(Channel.prototype, 'sendMessage', Boolean, (exchange) => [{ exchange }, {}, BODY]);
    },
  },
  {
    label: 'kafkajs',
    workloads: PUBLISH,
    prepare() {
      const argsOf = (topic: string): unknown[] => [{ topicData: [{ topic, partitions: [{}] }] }];
      return answering(load('kafkajs/src/broker/index.js').prototype, 'produce', replying({}), argsOf);
    },
  },
  {
    label: 'nats',
    workloads: PUBLISH,
    prepare: () => answering(natsMethods(), 'publish', Boolean, (subject) => [subject, BODY]),
  },
  {
    label: 'nats',
    workloads: { request: () => 'orders' },
    prepare: () => answering(natsMethods(), 'request', replying({ data: BODY }), (subject) => [subject, BODY]),
  },
];
