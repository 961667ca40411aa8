import { connect as connect3 } from '@nats-io/transport-node';
import { Controller } from '@nestjs/common';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import manager from 'amqp-connection-manager';
import amqp from 'amqplib';
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { connect as connect2 } from 'nats';
import { uncounted } from 'nestjs-breakwater/testing';
import { lastValueFrom } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { closing } from '../sources/sql-subject.js';
import { boot, compile } from '../support/app.js';
import { hasBroker, useKafka, useNats, useRabbitmq } from '../support/brokers.js';
import { hasRedis, startRedis } from '../support/redis.js';
import { freePort } from '../support/server.js';
import { countsOf, expectCounted } from './support.js';

const BODY = Buffer.from('order');

/** The microservice's answers are no calls, in its own application or in the client's. */
async function expectProxyCounted(kind: string, target: string, settings: any) {
  @Controller()
  class Orders {
    @MessagePattern('place') place() {
      return 1;
    }
  }
  await expectCounted(
    kind,
    () => target,
    async () => {
      const server = (await compile({ controllers: [Orders] })).createNestMicroservice(settings);
      await closing(server, (it) => it.close()).listen();
      const client = closing(ClientProxyFactory.create(settings), (it) => it.close());
      await boot({ providers: [{ provide: 'client', useValue: client }] });
      return () => lastValueFrom(client.send('place', {}));
    },
  );
}

it('ClientProxy over TCP', async () => {
  const options = { host: '127.0.0.1', port: await freePort() };
  await expectProxyCounted('broker', `tcp://127.0.0.1:${options.port}`, { options });
});

it.runIf(hasRedis)('ClientProxy over Redis', async () => {
  const options = { host: '127.0.0.1', port: (await startRedis()).port };
  await expectProxyCounted('database', `redis://127.0.0.1:${options.port}`, { transport: Transport.REDIS, options });
});

describe.runIf(hasBroker('nats-server'))('NATS', () => {
  const server = useNats();
  const target = () => `nats://127.0.0.1:${server.port}`;
  const open = async (connect: any) => closing(await connect({ servers: target() }), (it) => it.close());

  describe.each([
    ['nats 2', connect2],
    ['@nats-io 3', connect3],
  ])('%s', (_, connect) => {
    it.each(['publish', 'request'])('%s', (verb) =>
      expectCounted('broker', target, async () => {
        const connection = await open(connect);
        connection.subscribe('orders', { callback: (_error: unknown, message: any) => message.respond(BODY) });
        return () => connection[verb]('orders', BODY, verb === 'request' ? { timeout: 20_000 } : undefined);
      }),
    );
  });

  it('counts a key’s read, but not JetStream’s own requests', async () => {
    const [{ registry }, connection] = [await boot({}), await open(connect2)];
    const store = await uncounted<any>(() => connection.jetstream().views.kv('prices'));
    await store.status();
    await store.get('secret');
    expect(countsOf(registry)).toEqual({ [target()]: [1, 0] });
  });

  it('ClientProxy', () =>
    expectProxyCounted('broker', target(), { transport: Transport.NATS, options: { servers: [target()] } }));
});

describe.runIf(hasBroker('rabbitmq-server'))('RabbitMQ', () => {
  const server = useRabbitmq();
  const target = () => `amqp://127.0.0.1:${server.port}`;
  const url = () => `amqp://guest:guest@127.0.0.1:${server.port}`;

  it('amqplib', () =>
    expectCounted('broker', target, async () => {
      const channel = await closing(await amqp.connect(url()), (it) => it.close()).createChannel();
      return () => channel.sendToQueue('orders', BODY);
    }));

  it('amqp-connection-manager', () =>
    expectCounted('broker', target, async () => {
      const channel = closing(manager.connect(url()), (it) => it.close()).createChannel();
      await channel.waitForConnect();
      return () => channel.sendToQueue('orders', BODY);
    }));

  it('ClientProxy', () =>
    expectProxyCounted('broker', target(), { transport: Transport.RMQ, options: { urls: [url()], queue: 'shop' } }));
});

describe.runIf(hasBroker('kcat'))('Kafka', () => {
  const server = useKafka();

  it('kafkajs', () =>
    expectCounted(
      'broker',
      () => `kafka://127.0.0.1:${server.port}`,
      async () => {
        const kafka = new Kafka({ brokers: [`127.0.0.1:${server.port}`], logLevel: logLevel.NOTHING });
        const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
        await closing(producer, (it) => it.disconnect()).connect();
        const send = (topic: string) => producer.send({ topic, messages: [{ value: 'a' }, { value: 'b' }] });
        await send('orders.reply');
        return () => send('orders');
      },
    ));
});
