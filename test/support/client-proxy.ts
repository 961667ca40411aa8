import { type ClientOptions, type ClientProxy, ClientProxyFactory } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { boot } from './app.js';
import { afterTest } from './cleanup.js';
import { expectCount, itSeesWrites, retrying, type Store, uniqueName } from './store-writes.js';

/** How to reach a transport, and to count what arrives under a name that is its pattern, queue or topic. */
export type Transport = (name: string) => Promise<{ options: ClientOptions } & Pick<Store, 'count' | 'logged'>>;

/** What holds for Nest's `ClientProxy` on every transport. It connects when it is first used. */
export function describeClientProxy(transport: Transport) {
  async function open() {
    const name = uniqueName();
    const { options, ...store } = await transport(name);
    const client: ClientProxy & { subscribeToResponseOf?(name: string): void } = ClientProxyFactory.create(
      options as never,
    );
    afterTest(() => client.close());
    await boot({ providers: [{ provide: 'client', useValue: client }] });
    return { ...store, name, client, write: () => lastValueFrom(client.emit(name, {}), { defaultValue: undefined }) };
  }

  describe('ClientProxy', () => {
    itSeesWrites(open);

    it('emits once, though nothing waits for the event', async () => {
      const { attemptsOf } = await retrying();
      const { client, name, ...store } = await open();
      await client.connect();
      expect(await attemptsOf(() => void client.emit(name, {}))).toBe(1);
      await expectCount(store, 1);
    });

    it('emits once, though the attempts are over before it has connected', async () => {
      const { attemptsOf } = await retrying();
      const { client, name, write, ...store } = await open();
      await attemptsOf(() => void client.emit(name, {}));
      await expectCount(store, 1);
      await write();
      await expectCount(store, 2);
    });

    it('sends a message once', async () => {
      const { attemptsOf } = await retrying();
      const { client, name, ...store } = await open();
      client.subscribeToResponseOf?.(name);
      const send = async () => {
        const subscription = client.send(name, {}).subscribe({ error: () => undefined });
        await expectCount(store, 1).finally(() => subscription.unsubscribe());
      };
      expect(await attemptsOf(send)).toBe(1);
      await expectCount(store, 1);
    });
  });
}
