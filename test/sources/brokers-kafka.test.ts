import { connect } from 'node:net';
import { Transport } from '@nestjs/microservices';
import { Kafka, logLevel, Partitioners, type ProducerConfig } from 'kafkajs';
import { describe, expect, it } from 'vitest';
import { countInKafka, hasBroker, useKafka } from '../support/brokers.js';
import { afterTest } from '../support/cleanup.js';
import { describeClientProxy } from '../support/client-proxy.js';
import { ATTEMPTS, expectCount, itSeesWrites, retrying, uniqueName } from '../support/store-writes.js';
import { startTcp } from '../support/tcp.js';
import { errorOf } from '../support/time.js';

const [PRODUCE, METADATA, END_TRANSACTION] = [0, 3, 26];
const MESSAGES = [{ value: 'order' }];

describe.runIf(hasBroker('kcat'))('kafkajs', () => {
  const server = useKafka();
  const settings = () => ({ brokers: [`127.0.0.1:${server.port}`], logLevel: logLevel.NOTHING });
  const topicOf = (topic = uniqueName()) => ({
    topic,
    count: () => countInKafka(server.port, topic),
    logged: `publish ${topic}`,
  });

  /** The stand-in neither fails nor tells how a transaction ended, so a proxy shows each request, and may edit its reply. */
  async function open(config?: ProducerConfig, onReply?: (api: number, reply: Buffer) => unknown) {
    const endings: string[] = [];
    const proxy = await startTcp((client) => {
      const broker = connect(server.port, '127.0.0.1').on('error', () => undefined);
      let api = -1;
      client.on('close', () => broker.destroy()).pipe(broker);
      client.on('data', (request) => {
        api = request.length > 6 ? request.readInt16BE(4) : -1;
        if (api === END_TRANSACTION) endings.push(request.at(-1) ? 'commit' : 'abort');
      });
      broker.on('data', async (reply) => (await onReply?.(api, reply), client.write(reply)));
    });
    const socketFactory = ({ onConnect }: any) => connect(proxy.port, '127.0.0.1', onConnect);
    const kafka = new Kafka({ ...settings(), socketFactory });
    const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, ...config });
    afterTest(() => producer.disconnect());
    await producer.connect();
    return { producer, endings, ...topicOf() };
  }

  describe.each(['send', 'sendBatch'] as const)('%s', (verb) =>
    itSeesWrites(async () => {
      const { producer, topic, ...store } = await open();
      const record = { topic, messages: MESSAGES };
      return { ...store, write: () => producer[verb]({ ...record, topicMessages: [record] }) };
    }),
  );

  it('retries a message that a disconnected producer never sent', async () => {
    const { attemptsOf } = await retrying();
    const { producer, topic } = await open();
    await producer.disconnect();
    expect(await attemptsOf(() => producer.send({ topic, messages: MESSAGES }))).toBe(ATTEMPTS);
  });

  it.each([
    ['too large', 10, [0], ATTEMPTS],
    ['too large for one of two partitions', 10, [0, 1], 1],
    ['not replicated in time', 7, [0], 1],
  ])('a batch that is %s (code %i, partitions %j) runs %i times', async (_, code, partitions, times) => {
    const { attemptsOf } = await retrying();
    const fail = (api: number, reply: Buffer) =>
      api === PRODUCE && reply.writeInt16BE(code, reply.indexOf(topic) + topic.length + 8);
    const { producer, topic }: any = await open({ retry: { retries: 0 } }, fail);
    const messages = partitions.map((partition) => ({ value: 'order', partition }));
    expect(await attemptsOf(() => producer.send({ topic, messages }))).toBe(times);
  });

  it('gives no fallback for a message that waits for a broker, since it is still sent', async () => {
    const { call } = await retrying({ deadline: { ms: 50 }, fallback: () => 'fallback' });
    const waits: Promise<unknown>[] = [];
    const { producer, topic, ...store } = await open({}, (api) => api === METADATA && waits[0]);
    const outcome = errorOf(call(() => producer.send({ topic, messages: MESSAGES })));
    waits.push(outcome);
    expect((await outcome).name).toBe('DeadlineExceededError');
    await expectCount(store, 1);
  });

  describe('a transaction', () => {
    async function openTransactional() {
      const { producer, topic, endings } = await open({ transactionalId: uniqueName() });
      async function run(ending: 'commit' | 'abort', before?: () => unknown) {
        const transaction = await producer.transaction();
        await transaction.send({ topic, messages: MESSAGES });
        await before?.();
        await transaction[ending]();
      }
      return { run, endings };
    }

    it.each([
      ['commit', 1],
      ['abort', ATTEMPTS],
    ] as const)('that ends with %s runs %i times', async (ending, times) => {
      const { attemptsOf } = await retrying();
      const { run, endings } = await openTransactional();
      expect(await attemptsOf(() => run(ending))).toBe(times);
      expect(endings).toEqual(Array(times).fill(ending));
    });

    it('is aborted if its attempt has timed out, and its producer goes on working', async () => {
      const { call } = await retrying({ retry: undefined, deadline: { ms: 500 } });
      const { run, endings } = await openTransactional();
      await run('commit');
      let transaction!: Promise<unknown>;
      const answered: Promise<unknown> = errorOf(call(() => (transaction = run('commit', () => answered))));
      await answered;
      expect((await errorOf(transaction)).message).toContain('its transaction was given up');
      await run('commit');
      expect(endings).toEqual(['commit', 'abort', 'commit']);
    });
  });

  describeClientProxy(async (topic) => ({
    ...topicOf(topic),
    options: {
      transport: Transport.KAFKA,
      options: {
        client: settings(),
        consumer: { groupId: topic, maxWaitTimeInMs: 50 },
        producer: { createPartitioner: Partitioners.DefaultPartitioner },
      },
    },
  }));
});
