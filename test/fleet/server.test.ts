import { readdirSync, readFileSync } from 'node:fs';
import type { Redis } from 'ioredis';
import { CircuitHealthIndicator, DependencyRegistry } from 'nestjs-breakwater';
import { RedisStore } from 'nestjs-breakwater/redis';
import { describe, expect, it, vi } from 'vitest';
import { DURABLE, hold, patientStore, payments, post, postWhenFree } from '../idempotency/support.js';
import { boot } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { logs, ourLogs } from '../support/logs.js';
import { hasRedis, startCluster, startRedis, startReplicated, until } from '../support/redis.js';
import { advance } from '../support/time.js';

const manual = readFileSync('docs/replicas.md', 'utf8');
const RULES = /^ACL SETUSER orders (.*)$/m.exec(manual)![1]!.split(' ');
const COMMANDS = RULES.filter((rule) => rule.startsWith('+')).map((rule) => rule.slice(1).toUpperCase());
const BY_CATEGORY = /By category, that is `(.*)`/.exec(manual)![1]!.split(' ');
const FOR_CLUSTER = /needs `(.*)` on a cluster/.exec(manual)![1]!.split(' ');
const LOGIN = { username: 'orders', password: 'password' };

const refusals = () => ourLogs().filter((line) => line.startsWith('Redis refuses'));

/** Makes the store take every branch that has a command or a key of its own. */
async function useEverything(client: unknown) {
  const store = patientStore(client, 'orders', { maxBytes: 3000 * ('nodes' in Object(client) ? 16 : 1) });
  const { records, circuits, quotas, reports } = store;
  const { url } = await payments(store);
  expect([(await post(url)).status, (await postWhenFree(url)).replayed]).toEqual([201, true]);

  // The last of these drop their own caller's answers, and other callers'.
  for (const [n, account] of ['ann', 'bob', 'cy', 'anonymous', 'di', 'di', 'di'].entries()) {
    const held = hold('a', `00${n}`, { account });
    await records.claim(held, 60_000);
    await records.renew(held, 60_000);
    await records.finish(held, 'answer');
  }
  expect(await records.claim(hold('b', '000'), 1)).toMatchObject({ state: 'finished', answer: undefined });
  await records.finish(hold('a', '00a', { account: 'brief', ttlMs: 1 }), 'answer');
  await until(async () => expect(await records.claim(hold('b', '00a', { account: 'anonymous' }), 1)).toBeUndefined());
  await records.release(hold('b', '00a', { account: 'anonymous' }));

  reports.whenWatched(() => undefined);
  await reports.ask('a', 'question');
  await reports.post('b', 'report');
  expect(await reports.ask('a', 'question')).toMatchObject([{ replica: 'b', text: 'report' }]);
  await reports.post('b', '');

  const change = { from: '', to: 'open', lasting: false };
  await circuits.exchange('a', 2000, [{ dependency: 'bank', note: '{}', readsNotes: true, change }]);
  const ask = { key: 'bank', limit: 1, windowMs: 60_000, leaseMs: 2000, wanted: 1, least: 1, had: 0 };
  await quotas.request('a', { ...ask, id: '1', settlements: [] });
  await quotas.request('a', { ...ask, id: '2', settlements: [{ id: '1', used: 1, agoMs: 0 }] });
  await quotas.checkIn('a', 5000, [['bank', 1000]]);
}

describe.runIf(hasRedis)('the user in the manual', () => {
  // ioredis names itself to the server, and does not mind a refusal.
  const denied = async (admin: Redis) => JSON.stringify(await admin.acl('LOG')).match(/"object","(?!client)[^"]*"/g);

  it('has each command that the scripts call', () => {
    const source = readdirSync('lib/redis').map((name) => readFileSync(`lib/redis/${name}`, 'utf8'));
    const called = [...source.join().matchAll(/\.p?call\(\s*'(\w+)'/g)].map(([, command]) => command);
    expect(new Set([...called, 'EVAL', 'EVALSHA'])).toEqual(new Set(COMMANDS));
  });

  it.each([
    ['by command', RULES],
    ['by category', [...RULES, '-@all', ...BY_CATEGORY]],
  ])('may do everything on a server with a replica, %s', async (_, rules) => {
    const { primary } = await startReplicated(1);
    const admin = primary.connect();
    await admin.acl('SETUSER', 'orders', ...rules);
    await useEverything(primary.connect(LOGIN));
    expect([refusals(), await denied(admin)]).toEqual([[], null]);
    expect(await admin.info('commandstats')).toContain('cmdstat_wait');
  });

  it('may do everything on a cluster, under a keyPrefix', async () => {
    const { admin, connect } = await startCluster();
    const rules = ['resetkeys', '~app:orders:*', '-@all', ...COMMANDS.map((name) => `+${name}`), ...FOR_CLUSTER];
    await admin.acl('SETUSER', 'default', ...rules, '+acl');
    await useEverything(connect('app:'));
    expect([refusals(), await denied(admin)]).toEqual([[], null]);
  });
});

describe.runIf(hasRedis)('the boot', () => {
  async function server(...flags: string[]) {
    const redis = await startRedis(...flags);
    const admin = redis.connect();
    return async (rules: string[], options?: object) => {
      await admin.acl('SETUSER', 'orders', 'reset', ...RULES, ...rules);
      logs.length = 0;
      const client = redis.connect({ ...LOGIN, enableReadyCheck: false });
      const { app } = await boot({}, { store: patientStore(client, 'orders', options) });
      await app.close();
      return refusals();
    };
  }

  it('names whichever command is missing', async () => {
    const bootWith = await server();
    for (const command of COMMANDS) {
      const line = `Redis refuses ${command}, which the RedisStore needs. Add +${command.toLowerCase()} to`;
      expect(await bootWith([`-${command}`])).toEqual([expect.stringContaining(line)]);
    }
    expect(await bootWith(['-wait'], { waitForReplicas: false })).toEqual([]);
  });

  it('names all that is missing in one line, keys too', async () => {
    const bootWith = await server();
    const categories = ['-@all', '+@read', '+@write', '+@scripting', '+@connection', '+info'];
    expect(await bootWith(categories)).toEqual([expect.stringMatching(/^Redis refuses TIME, which/)]);
    expect(await bootWith(['-time', '-@stream', 'resetkeys', '~orders:{*', '~orders:quota:*', '%R~*'])).toEqual([
      expect.stringContaining("Add +time +xadd +xrange ~orders:idempotency:* to its user's ACL"),
    ]);
    expect(await bootWith(['resetkeys'])).toEqual([expect.stringMatching(/^Redis refuses the keys orders:/)]);
  });

  it.each(['XADD', 'EVAL'])('names %s if the host has taken it away', async (command) => {
    const redis = await startRedis('--rename-command', command, '');
    await boot({}, { store: patientStore(redis.connect()) });
    expect(refusals()).toEqual([expect.stringContaining(`refuses ${command}, which`)]);
  });

  it.each(['kill', 'freeze'] as const)('goes on after a %s of Redis, and checks once it answers', async (fault) => {
    const redis = await startRedis('--user', 'default', 'on', 'nopass', '~*', '+@all', '-zscore');
    const client = redis.connect();
    await client.ping();
    await redis[fault]();
    const { app } = await boot({}, { store: new RedisStore(client, { timeoutMs: 300 }) });
    expect(refusals()).toEqual([]);
    await (fault === 'kill' ? redis.restart() : redis.thaw());
    await until(() => expect(app.get(CircuitHealthIndicator).report().store?.connected).toBe(true));
    await until(() => expect(refusals()).toEqual([expect.stringContaining('refuses ZSCORE')]));
  });
});

describe.runIf(hasRedis)('a script', () => {
  it('touches only the keys that it declares', async () => {
    const { primary } = await startReplicated(1);
    const admin = primary.connect();
    const monitor = await admin.monitor();
    afterTest(() => monitor.disconnect());
    const [called, undeclared] = [new Set<string>(), new Set<string>()];
    let declared: string[] = [];
    monitor.on('monitor', (_time: string, [name, ...args]: string[], source: string) => {
      const command = name!.toUpperCase();
      called.add(command);
      if (command.startsWith('EVAL')) declared = args.slice(2, 2 + Number(args[1]));
      if (source !== 'lua' || command === 'INFO') return;
      for (const key of ['DEL', 'EXISTS', 'MGET'].includes(command) ? args : args.slice(0, 1))
        if (!declared.includes(key)) undeclared.add(`${command} ${key}`);
    });
    await useEverything(primary.connect({ keyPrefix: 'app:' }));
    await admin.echo('done');
    await until(() => expect(called).toContain('ECHO'));
    expect([...undeclared]).toEqual([]);
    expect(COMMANDS.filter((command) => !called.has(command))).toEqual([]);
  });
});

describe.runIf(hasRedis)('an idle replica with circuits, a rate limit and @Idempotent', () => {
  const rateLimit = { limit: 1000, maxWaitMs: 0 };

  /** Steps the fake clock, and lets Redis answer between the steps. */
  async function pass(seconds: number, client: { ping(): Promise<unknown> }) {
    for (let step = 0; step < seconds * 4; step++) {
      await advance(250);
      for (let trip = 0; trip < 3; trip++) await client.ping();
    }
  }

  it.each(['server', 'cluster'])('runs under one script a second on a %s', async (kind) => {
    const client = kind === 'server' ? (await startRedis(...DURABLE)).connect() : (await startCluster()).connect();
    await client.ping();
    const scripts = [vi.spyOn(client, 'evalsha'), vi.spyOn(client, 'eval')];
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'performance'] });
    const { app, url, health } = await payments(patientStore(client));
    await post(url);
    await app.get(DependencyRegistry).execute('bank', async () => 'paid', { breaker: true, rateLimit });
    await pass(15, client);
    scripts.forEach((spy) => spy.mockClear());
    for (let probe = 0; probe < 12; probe++) {
      expect(health().store).toEqual({ connected: true });
      await pass(5, client);
    }
    const count = scripts[0]!.mock.calls.length + scripts[1]!.mock.calls.length;
    expect(count).toBeGreaterThan(30);
    expect(count).toBeLessThan(60);
  });

  it('hears of a Retry-After and a forced circuit within 3 s, or on the tick after a call', async () => {
    const client = (await startRedis()).connect();
    await client.ping();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
    const start = async () => {
      const dependencies = { bank: { rateLimit }, other: {} };
      const { registry } = await boot({}, { store: patientStore(client), dependencies });
      const call = (name: string, work: () => unknown) =>
        registry.execute(name, async () => work(), { rateLimit: true });
      await call('bank', () => 'paid');
      return { call, bank: registry.get('bank') };
    };
    const [operator, called, idle] = [await start(), await start(), await start()];
    const heard = ({ bank }: typeof idle) => [bank.breaker.state === 'open', bank.rateLimit.pausedForMs > 0];
    // They begin to rest after 10 s.
    await pass(10.5, client);
    const throttled = { status: 429, headers: { 'retry-after': '600' } };
    await expect(operator.call('bank', () => Promise.reject(throttled))).rejects.toBeDefined();
    operator.bank.breaker.forceOpen();
    await pass(0.5, client);
    await called.call('other', () => 'done');
    await pass(0.25, client);
    expect([...heard(called), ...heard(idle)]).toEqual([true, true, false, false]);
    await pass(2.75, client);
    expect(heard(idle)).toEqual([true, true]);
  });
});
