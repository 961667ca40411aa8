import { setTimeout as sleep } from 'node:timers/promises';
import { Deadline } from 'nestjs-breakwater';
import { assertProtected, registryOf, uncounted, withPolicies } from 'nestjs-breakwater/testing';
import { describe, expect, it } from 'vitest';
import { boot } from '../support/app.js';
import { answer, startServer } from '../support/server.js';
import { countsOf } from './support.js';

async function start() {
  const [{ url }, { registry }] = [await startServer(answer(200)), await boot({})];
  return { url, registry, send: async () => (await fetch(`${url}/secret`)).text() };
}

describe('assertProtected', () => {
  it('passes until a call is unprotected, and then names its target, its counts and the remedies', async () => {
    const { url, registry, send } = await start();
    await registry.execute('dep', send, { deadline: 9000 });
    assertProtected(registry);
    await Promise.all([send(), send(), registry.execute('dep', send, { retry: true })]);
    const message = [
      'Unprotected calls:',
      `  origin ${url}: 2 outside any protected call, 1 with no deadline`,
      'Make the calls that are outside from a method with @Resilient or @Deadline. Wrap the test’s own in uncounted().',
      'Give the methods that have no deadline a @Deadline.',
      'To accept a target as it is, list it in "allow", where * stands for anything, such as a port.',
    ];
    expect(() => assertProtected(registry)).toThrow(new Error(message.join('\n')));
  });

  it('allows a whole target, one with a wildcard, or a RegExp', async () => {
    const { url, registry, send } = await start();
    await send();
    const global = /127/g;
    for (const pattern of [url, 'http://127.0.0.1:*', global, global]) assertProtected(registry, { allow: [pattern] });
    for (const pattern of [url.slice(0, -1), 'http://127.0.0..:*', '127.0.0.1:*', 'http://[::1]:*', /^https/])
      expect(() => assertProtected(registry, { allow: [pattern] })).toThrow(url);
  });

  it('leaves out the calls before `since`', async () => {
    const { registry, send } = await start();
    await Promise.all([send(), send()]);
    const since = registry.describe();
    assertProtected(registry, { since });
    await send();
    expect(() => assertProtected(registry, { since })).toThrow(': 1 outside any protected call\n');
  });

  it('works with withPolicies', async () => {
    const { url, send } = await start();
    class Client {
      @Deadline(9000) async covered() {
        return send();
      }
      async forgotten() {
        return send();
      }
    }
    const client = withPolicies(new Client());
    await client.covered();
    assertProtected(registryOf(client));
    await client.forgotten();
    expect(() => assertProtected(registryOf(client))).toThrow(url);
  });

  it('refuses bad arguments', async () => {
    const { app, registry } = await boot({});
    expect(() => assertProtected(app as never)).toThrow('app.get(DependencyRegistry)');
    expect(() => assertProtected(registry, { allow: 'redis' as never })).toThrow('a list of targets');
    expect(() => assertProtected(registry, { since: 0 as never })).toThrow('registry.describe()');
    expect(() => assertProtected(registry, { allowed: [] } as never)).toThrow('unknown option "allowed"');
  });
});

describe('uncounted', () => {
  it('hides its own calls, but not the protected ones that it makes', async () => {
    const { url, registry, send } = await start();
    expect(await uncounted(async () => (await send(), registry.execute('dep', send, { retry: true })))).toBe('body');
    expect(countsOf(registry)).toEqual({ [url]: [0, 1] });
  });

  it('does not hide the work that outlasts it', async () => {
    const { url, registry, send } = await start();
    const [later] = await uncounted(() => [sleep(5).then(send)]);
    await later;
    expect(countsOf(registry)).toEqual({ [url]: [1, 0] });
  });
});
