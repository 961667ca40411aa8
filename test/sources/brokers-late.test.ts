import { createRequire } from 'node:module';
import { ClientProxyFactory, Transport } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { hasBroker, useKafka, useNats } from '../support/brokers.js';
import { afterTest } from '../support/cleanup.js';
import { retrying } from '../support/store-writes.js';

const loadedFiles = () => Object.keys(createRequire(import.meta.url).cache).join();

const natsAt = (servers: string) => ({ transport: Transport.NATS, options: { servers } });
const kafkaAt = (broker: string) => ({
  transport: Transport.KAFKA,
  options: { client: { brokers: [broker], logLevel: 0 }, producerOnlyMode: true },
});

// This file imports no broker's client, as an application that has only a ClientProxy does not.
for (const [driver, program, useServer, optionsAt] of [
  ['nats-core', 'nats-server', useNats, natsAt],
  ['kafkajs', 'kcat', useKafka, kafkaAt],
] as const) {
  describe.runIf(hasBroker(program))(`${driver}, which Nest loads for the first message`, () => {
    const server = useServer();

    it('reports that message', async () => {
      const { attemptsOf, eventsOf } = await retrying();
      const client = ClientProxyFactory.create(optionsAt(`127.0.0.1:${server.port}`) as never);
      afterTest(() => client.close());
      expect(loadedFiles()).not.toContain(`/${driver}/`);
      expect(await attemptsOf(() => lastValueFrom(client.emit('orders', {})))).toBe(1);
      expect(eventsOf('retry-withheld')).toMatchObject([{ reason: 'unkeyed-write' }]);
    });
  });
}
