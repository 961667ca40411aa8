import { jetstream, jetstreamManager } from '@nats-io/jetstream';
import { connect as connect3 } from '@nats-io/transport-node';
import { Transport } from '@nestjs/microservices';
import { connect as connect2 } from 'nats';
import { describe, expect, it } from 'vitest';
import { hasBroker, useNats } from '../support/brokers.js';
import { afterTest } from '../support/cleanup.js';
import { describeClientProxy } from '../support/client-proxy.js';
import { ATTEMPTS, expectCount, itSeesWrites, retrying, uniqueName } from '../support/store-writes.js';

const BODY = Buffer.from('order');

describe.runIf(hasBroker('nats-server'))('NATS', () => {
  const server = useNats();
  const servers = () => `127.0.0.1:${server.port}`;

  async function open(connect: (options: object) => Promise<any>) {
    const connection = await connect({ servers: servers() });
    afterTest(() => connection.close());
    return connection;
  }

  /** A subscriber that counts what it gets, and answers. */
  async function listen(subject = uniqueName(), answers = true) {
    const connection = await open(connect3);
    const callback = (_: unknown, message: any) => void (answers && message.respond('{}'));
    const subscription = connection.subscribe(subject, { callback });
    await connection.flush();
    return { subject, count: async () => subscription.getReceived() };
  }

  describe.each([
    ['nats 2', connect2, (nc: any) => nc.jetstream(), (nc: any) => nc.jetstreamManager()],
    ['@nats-io 3', connect3, jetstream, jetstreamManager],
  ])('%s', (_, connect, clientOf, managerOf) => {
    async function openStream(limits: object = {}) {
      const [connection, name] = [await open(connect), uniqueName()];
      const manager = await managerOf(connection);
      await manager.streams.add({ name, subjects: [name], storage: 'memory', ...limits });
      const count = async () => (await manager.streams.info(name)).state.messages;
      const client = clientOf(connection);
      return { name, manager, client, count, write: () => client.publish(name, BODY) };
    }

    describe.each(['publish', 'request'])('%s', (verb) =>
      itSeesWrites(async () => {
        const [connection, { subject, count }] = [await open(connect), await listen()];
        const write = () => connection[verb](subject, BODY, { timeout: 20_000 });
        return { write, read: () => connection.flush(), count, logged: `${verb} NATS` };
      }),
    );

    describe('JetStream', () =>
      itSeesWrites(async () => {
        const stream = await openStream();
        return { ...stream, read: stream.count, logged: 'request NATS' };
      }));

    it('retries after consuming and acknowledging', async () => {
      const { attemptsOf } = await retrying();
      const { name, manager, client, write } = await openStream();
      for (let sent = 0; sent < ATTEMPTS; sent++) await write();
      const consume = async () => {
        await manager.consumers.add(name, { durable_name: 'worker', ack_policy: 'explicit' });
        await manager.streams.getMessage(name, { seq: 1 });
        await (await (await client.consumers.get(name, 'worker')).next()).ackAck();
      };
      expect(await attemptsOf(consume)).toBe(ATTEMPTS);
      expect((await manager.consumers.info(name, 'worker')).ack_floor.stream_seq).toBe(ATTEMPTS);
      expect(await attemptsOf(() => manager.streams.purge(name))).toBe(1);
    });

    it('retries a message that its stream refused', async () => {
      const { attemptsOf } = await retrying();
      const stream = await openStream({ max_msgs: 1, discard: 'new' });
      await stream.write();
      expect(await attemptsOf(stream.write)).toBe(ATTEMPTS);
      await expectCount(stream, 1);
    });

    it('retries a request that no one received, but not one that no one answered', async () => {
      const { attemptsOf } = await retrying();
      const [connection, silent] = [await open(connect), await listen(uniqueName(), false)];
      expect(await attemptsOf(() => connection.request('nobody', BODY, { timeout: 20_000 }))).toBe(ATTEMPTS);
      expect(await attemptsOf(() => connection.request(silent.subject, BODY, { timeout: 20 }))).toBe(1);
      await expectCount(silent, 1);
      await connection.close();
      for (const verb of ['publish', 'request']) {
        expect(await attemptsOf(() => connection[verb](silent.subject, BODY))).toBe(ATTEMPTS);
      }
    });
  });

  describeClientProxy(async (subject) => ({
    ...(await listen(subject)),
    logged: 'publish NATS',
    options: { transport: Transport.NATS, options: { servers: servers() } },
  }));
});
