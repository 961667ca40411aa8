import { Controller } from '@nestjs/common';
import { type ClientProxy, ClientsModule, EventPattern, MessagePattern, RpcException } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { boot, compile } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { freePort } from '../support/server.js';
import { ATTEMPTS, itSeesWrites, retrying } from '../support/store-writes.js';

async function open() {
  let count = 0;
  @Controller()
  class Orders {
    @EventPattern('placed') placed() {
      count++;
    }
    @MessagePattern('place') place() {
      return ++count;
    }
    @MessagePattern('busy') busy() {
      throw new RpcException({ status: 'error', statusCode: 429 });
    }
  }
  const options = { host: '127.0.0.1', port: await freePort() };
  const server = (await compile({ controllers: [Orders] })).createNestMicroservice({ options });
  await server.listen();
  afterTest(() => server.close());
  const { app } = await boot({ imports: [ClientsModule.register([{ name: 'orders', options }])] });
  return { client: app.get<ClientProxy>('orders'), count: async () => count };
}

describe.each([
  ['emit', 'placed'],
  ['send', 'place'],
] as const)('the %s of Nest’s TCP client', (verb, pattern) =>
  itSeesWrites(async () => {
    const { client, count } = await open();
    return { write: () => lastValueFrom(client[verb](pattern, {}), { defaultValue: 0 }), count, logged: `${verb} TCP` };
  }),
);

it('a message that its service turned away is retried', async () => {
  const [{ attemptsOf }, { client }] = [await retrying(), await open()];
  expect(await attemptsOf(() => lastValueFrom(client.send('busy', {})))).toBe(ATTEMPTS);
});
