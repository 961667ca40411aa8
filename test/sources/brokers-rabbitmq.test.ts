import { createRequire } from 'node:module';
import { Transport } from '@nestjs/microservices';
import managerModule from 'amqp-connection-manager';
import amqp from 'amqplib';
import { describe, expect, it } from 'vitest';
import { hasBroker, useRabbitmq } from '../support/brokers.js';
import { afterTest } from '../support/cleanup.js';
import { describeClientProxy } from '../support/client-proxy.js';
import { ourLogs } from '../support/logs.js';
import { freePort } from '../support/server.js';
import { ATTEMPTS, expectCount, itSeesWrites, retrying, uniqueName } from '../support/store-writes.js';

const managerScript = createRequire(import.meta.url)('amqp-connection-manager');
const BODY = Buffer.from('order');

describe.runIf(hasBroker('rabbitmq-server'))('RabbitMQ', () => {
  const server = useRabbitmq();
  const urlOf = (port = server.port) => `amqp://127.0.0.1:${port}`;

  async function openQueue(queue = uniqueName()) {
    const connection = await amqp.connect(urlOf());
    afterTest(() => connection.close());
    const admin = await connection.createChannel();
    await admin.assertQueue(queue);
    const count = async () => (await admin.checkQueue(queue)).messageCount;
    return { connection, admin, queue, count, logged: `publish ${queue}` };
  }

  function managed(manager: typeof managerModule, url: string) {
    const connection = manager.connect(url);
    afterTest(() => connection.close());
    return connection
      .createChannel()
      .on('error', () => undefined)
      .setMaxListeners(0);
  }

  describe.each(['createChannel', 'createConfirmChannel'] as const)('amqplib’s %s', (create) =>
    itSeesWrites(async () => {
      const { connection, queue, ...store } = await openQueue();
      const channel = await connection[create]();
      return { ...store, write: () => channel.sendToQueue(queue, BODY), read: () => channel.checkQueue(queue) };
    }),
  );

  describe.each([
    ['imported', managerModule],
    ['required', managerScript],
  ])('amqp-connection-manager, %s', (_, manager) => {
    itSeesWrites(async () => {
      const { queue, ...store } = await openQueue();
      const channel = managed(manager, urlOf());
      return { ...store, write: () => channel.sendToQueue(queue, BODY), read: () => channel.waitForConnect() };
    });

    it('retries a message that timed out before there was a connection', async () => {
      const { attemptsOf } = await retrying();
      const channel = managed(manager, urlOf(await freePort()));
      expect(await attemptsOf(() => channel.sendToQueue('orders', BODY, { timeout: 10 }))).toBe(ATTEMPTS);
    });
  });

  it('logs an exchange, and not the routing key', async () => {
    const { attemptsOf } = await retrying();
    const { admin, queue, ...store } = await openQueue();
    await admin.bindQueue(queue, 'amq.topic', '#');
    expect(await attemptsOf(() => admin.publish('amq.topic', 'user.ada', BODY))).toBe(1);
    await expectCount(store, 1);
    expect(ourLogs().join('\n')).toContain('publish amq.topic');
    expect(ourLogs().join('\n')).not.toContain('user.ada');
  });

  it('retries a message that a closed channel never sent', async () => {
    const { attemptsOf } = await retrying();
    const { admin, queue } = await openQueue();
    await admin.close();
    expect(await attemptsOf(() => admin.sendToQueue(queue, BODY))).toBe(ATTEMPTS);
  });

  describeClientProxy(async (queue) => ({
    ...(await openQueue(queue)),
    options: { transport: Transport.RMQ, options: { urls: [urlOf()], queue } },
  }));
});
