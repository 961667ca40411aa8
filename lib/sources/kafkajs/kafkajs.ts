import { currentSender, type EffectSpec, noteCall, Transaction } from '../../effects/index.js';
import { dig } from '../../support/shapes.js';
import { driverCallee, isReplyRoute, type ServerAddress } from '../callee.js';
import type { PatchedDriver } from '../drivers/driver.js';
import { type AnyFunction, prototypeIn, wrapAll, wrapMethods } from '../drivers/wrap.js';
import { follow, holdWrite, type Refusals, sendWrite, writeOn } from '../sending.js';

interface ProduceRequest {
  readonly transactionalId?: string;
  readonly topicData: { readonly topic: string; readonly partitions: unknown[] }[];
}

interface KafkaTransaction {
  isActive(): boolean;
  abort(): Promise<unknown>;
}

/** The errors that a broker gives before it appends to a partition. */
const REJECTIONS = new Set<unknown>([
  'CORRUPT_MESSAGE',
  'INVALID_RECORD',
  'INVALID_TOPIC_EXCEPTION',
  'MESSAGE_TOO_LARGE',
  'NOT_ENOUGH_REPLICAS',
  'RECORD_LIST_TOO_LARGE',
  'TOPIC_AUTHORIZATION_FAILED',
]);
const ONE_PARTITION: Refusals = { inError: (error) => REJECTIONS.has(dig(error, 'type')) };
const NEVER: Refusals = { inError: () => false };

/** By transactional id, of which each has one at a time. It is forgotten when it ends. */
const openTransactions = new Map<unknown, Transaction>();

const callee = driverCallee<{ readonly connectionPool?: ServerAddress }, ProduceRequest>({
  kind: 'broker',
  scheme: 'kafka',
  addressOf: (broker) => broker.connectionPool,
  isHousekeeping: ({ topicData }) => topicData.every(({ topic }) => isReplyRoute(topic)),
});

/** Messages are seen as they go to a broker, since a producer that was made before the patch keeps its own methods. */
export const kafkajs: PatchedDriver = {
  name: 'kafkajs',
  majors: [2, 2],
  patch(copy) {
    wrapAll(
      [prototypeIn(copy, 'src/broker/index.js'), { produce: reportMessages }],
      [prototypeIn(copy, 'src/index.js'), { producer: watchProducer }],
    );
  },
};

function reportMessages(produce: AnyFunction): AnyFunction {
  return function (request: ProduceRequest): unknown {
    noteCall(callee, this, request);
    const send = (): Promise<unknown> => produce.call(this, request) as Promise<unknown>;
    const sender = currentSender();
    if (!sender) return send();
    const [first, second] = request.topicData;
    // One partition's error fails the request, whatever became of the others.
    const refusals = first?.partitions.length === 1 && !second ? ONE_PARTITION : NEVER;
    const transaction = openTransactions.get(request.transactionalId);
    return sendWrite({ sender, write: writeOfTopic(first?.topic), refusals, transaction }, send);
  };
}

function watchProducer(create: AnyFunction): AnyFunction {
  return function (...args): unknown {
    const producer: unknown = create.apply(this, args);
    const id = dig(args[0], 'transactionalId');
    wrapMethods(producer, {
      send: holdMessages,
      sendBatch: holdMessages,
      transaction: (begin) => async (): Promise<unknown> => watchTransaction((await begin()) as KafkaTransaction, id),
    });
    return producer;
  };
}

/** Messages that wait for a broker are sent even after their caller has given up. */
function holdMessages(send: AnyFunction): AnyFunction {
  return (record: unknown): unknown => {
    const sendIt = (): Promise<unknown> => send(record) as Promise<unknown>;
    const sender = currentSender();
    if (!sender) return sendIt();
    return holdWrite(sender, writeOfTopic(dig(record, 'topic') ?? dig(record, 'topicMessages', '0', 'topic')), sendIt);
  };
}

function watchTransaction(handle: KafkaTransaction, id: unknown): KafkaTransaction {
  const transaction = new Transaction(currentSender());
  openTransactions.set(id, transaction);
  wrapMethods(handle, {
    commit: (commit) => (): unknown => {
      if (!handle.isActive()) return commit();
      const { refusal } = transaction;
      if (refusal) return handle.abort().then(() => Promise.reject(refusal));
      openTransactions.delete(id);
      return follow(transaction, NEVER, commit);
    },
    abort: (abort) => (): unknown => {
      if (!handle.isActive()) return abort();
      openTransactions.delete(id);
      transaction.end('undone');
      return abort();
    },
  });
  return handle;
}

function writeOfTopic(topic: unknown): EffectSpec {
  return writeOn('Kafka', 'publish', topic);
}
