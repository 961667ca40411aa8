import type { ServerResponse } from 'node:http';
import { beforeAll, describe, expect, it } from 'vitest';
import { post, postWhenFree } from '../idempotency/support.js';
import { hasRedis, until } from '../support/redis.js';
import { answer, type Reply } from '../support/server.js';
import { times } from '../support/time.js';
import { buildReplica, startFleet } from './processes.js';

const all = <T>(size: number, value: T) => times(size, () => value);
const inTurn = async (count: number, work: () => unknown) => {
  for (let n = 0; n < count; n++) await work();
};

describe.runIf(hasRedis)('replicas in processes of their own', { timeout: 120_000 }, () => {
  beforeAll(buildReplica);

  it('open together on 4 failures each, pass that to a newcomer, and obey reset and forceOpen', async () => {
    const { bank, replicas, start, states } = await startFleet(4, answer(500), { breaker: { openMs: 600_000 } });
    // All at once, so that no replica can have opened before it makes its own.
    await Promise.all(replicas.map(({ call }) => Promise.all(times(4, call))));
    await until(async () => expect(await states()).toEqual(all(4, 'open')));
    const reached = bank.hits.length;
    expect(await (await start(4)).call()).toBe(503);
    expect(bank.hits).toHaveLength(reached);

    await replicas[1].send('reset', 'POST');
    await until(async () => expect(await states()).toEqual(all(4, 'closed')));
    await replicas[2].send('force-open', 'POST');
    await until(async () => expect(await states()).toEqual(all(4, 'open')));
  });

  it('stay closed beside one whose network is broken', async () => {
    const reply: Reply = (response, { path }) => (path === '/0' ? response.socket?.resetAndDestroy() : response.end());
    const { redis, replicas, states } = await startFleet(3, reply, { breaker: { openMs: 600_000 } });
    await replicas[1].call();
    await inTurn(50, replicas[0].call);
    const admin = redis.connect();
    const exchanges = async () => Number(/cmdstat_evalsha:calls=(\d+)/.exec(await admin.info('commandstats'))?.[1]);
    const before = await exchanges();
    await until(async () => expect(await exchanges()).toBeGreaterThan(before + 15));
    expect(await states()).toEqual(['open', 'closed', 'closed']);
  });

  it('send one probe, and another when its holder dies', async () => {
    const probes: { replica: number; response: ServerResponse }[] = [];
    let reply: Reply = answer(500);
    // The turn of a probe that hangs ends after openMs, so the test must be able to act before then.
    const { replicas, states } = await startFleet(3, (...args) => reply(...args), { breaker: { openMs: 8000 } });
    await Promise.all(replicas.map(({ call }) => Promise.all(times(5, call))));
    await until(async () => expect(await states()).toEqual(all(3, 'open')));
    reply = (response, { path }) => probes.push({ replica: Number(path.slice(1)), response });

    let refused = 0;
    const knock = () =>
      replicas.forEach(({ call }) =>
        call().then(
          () => refused++,
          () => undefined,
        ),
      );
    await until(() => (knock(), expect(probes).not.toEqual([])));
    refused = 0;
    await until(() => (knock(), expect(refused).toBeGreaterThan(60)));
    expect(probes).toHaveLength(1);

    await replicas[probes[0].replica].kill();
    await until(() => (knock(), expect(probes).toHaveLength(2)));
    probes[1].response.end();
    for (const { state } of replicas.toSpliced(probes[0].replica, 1)) {
      await until(async () => expect(await state()).toBe('closed'));
    }
  });

  it('fail no protected call when Redis is killed under load, and rejoin it when it is back empty', async () => {
    const { redis, replicas, states } = await startFleet(3, answer(200));
    const connected = () => Promise.all(replicas.map(async ({ health }) => (await health()).store.connected));
    const statuses: number[] = [];
    let isLoading = true;
    const load = replicas.flatMap(({ call }) =>
      times(4, async () => {
        while (isLoading && statuses.length < 50_000) statuses.push(await call());
      }),
    );
    const moreCalls = (from = statuses.length) => until(() => expect(statuses.length).toBeGreaterThan(from + 200));
    try {
      await moreCalls();
      await redis.kill();
      await until(async () => expect(await connected()).toEqual(all(3, false)));
      await moreCalls();
      await redis.restart();
      await until(async () => expect(await connected()).toEqual(all(3, true)));
    } finally {
      isLoading = false;
      await Promise.all(load);
    }
    expect(new Set(statuses)).toEqual(new Set([200]));

    await replicas[0].send('force-open', 'POST');
    await until(async () => expect(await states()).toEqual(all(3, 'open')));
    for (const { logs } of replicas) expect(logs.filter((line) => line.includes('not being shared'))).toHaveLength(1);
  });

  it('charge once for 1,000 concurrent duplicates over 3 replicas', async () => {
    const { bank, replicas } = await startFleet(3, (response, { number }) => response.end(`receipt ${number}`));
    const responses = await Promise.all(times(1000, (n) => post(`${replicas[n % 3].url}/charges`)));
    expect(bank.hits).toHaveLength(1);
    const answered = responses.filter(({ status }) => status !== 409);
    expect(new Set(answered.map(({ status, text }) => `${status} ${text}`))).toEqual(
      new Set(['201 {"receipt":"receipt 1"}']),
    );
    expect(answered.filter(({ replayed }) => !replayed)).toHaveLength(1);
    for (const { url } of replicas) expect((await postWhenFree(`${url}/charges`)).replayed).toBe(true);
  });

  it('do not charge again after a crash in mid-handler', async () => {
    const { bank, replicas } = await startFleet(2, () => undefined, { lockMs: 3000 });
    const first = post(`${replicas[0].url}/charges`).catch(() => 'cut');
    await until(() => expect(bank.hits).toHaveLength(1));
    expect((await post(`${replicas[1].url}/charges`)).status).toBe(409);
    await replicas[0].kill();
    expect(await first).toBe('cut');
    expect(await postWhenFree(`${replicas[1].url}/charges`)).toMatchObject({
      status: 500,
      json: { code: 'IDEMPOTENCY_OUTCOME_UNKNOWN' },
      headers: { 'x-should-retry': 'false' },
    });
    expect(bank.hits).toHaveLength(1);
  });
});
