import { describe, expect, it, vi } from 'vitest';
import { Histogram } from '../../lib/dashboard/recording/histogram.js';
import { collectGarbage } from '../support/memory.js';
import { advance, never, sleep, times } from '../support/time.js';
import { fail, refusedFor, start, succeed } from './support.js';

describe('traffic', () => {
  it('is counted frame by frame, with the peak of slots that were freed within one', async () => {
    const { view, row, call, calls } = await start();
    await view();
    const policies = { bulkhead: { limit: 2, queue: 1 } };
    await calls(4, 'db', succeed, policies);
    await call('db', fail, policies);
    await call('db', fail, { fallback: () => 0 });
    await advance(1000);
    void call('db', never, policies);
    await advance(1000);

    const db = await row('db', ['db']);
    expect(db.frames).toMatchObject([
      { answered: 3, refused: 1, failed: 1, fallback: 1, attempts: 5, active: 2, queued: 1, limit: 2 },
      { answered: 0, refused: 0, failed: 0, fallback: 0, attempts: 0, active: 1, queued: 0 },
    ]);
    expect(db.frames[1].p50).toBeUndefined();
    expect(db).toMatchObject({
      bulkhead: '1 of 2',
      share: 0.5,
      rate: 3,
      running: 1,
      trend: { answered: [3], lost: [3] },
    });
  });

  it('has the latency of attempts, which refusals do not lower, and forgets it after a minute', async () => {
    const { view, row, call, calls, registry } = await start();
    await view();
    times(100, (index) => call('db', () => sleep(index < 98 ? 20 : 800)));
    await advance(900);
    registry.get('db').breaker.forceOpen();
    await calls(500, 'db', fail, { breaker: true });
    await advance(50_000);
    const { p50, p99, refused } = await row('db');
    expect([p50 / 20, p99 / 800, refused]).toEqual([expect.closeTo(1, 1), expect.closeTo(1, 1), 500]);

    await advance(20_000);
    const db = await row('db', ['db']);
    expect([db.frames.length, db.refused, db.p99]).toEqual([60, 0, undefined]);
  });

  it('is listened to only from a look until five minutes after the last, or the shutdown', async () => {
    const { app, view, row, call, registry } = await start();
    const listening = vi.spyOn(registry.traffic, 'subscribe');
    const state = () => [
      listening.mock.results.some(({ value }) => !value.closed),
      registry.table.runtime.running.onUnenforced !== undefined,
      vi.getTimerCount(),
    ];
    await call('db');
    expect(state()).toEqual([false, false, 0]);
    await view();
    await advance(299_000);
    await view();
    await advance(299_000);
    await call('db');
    expect(state()).toEqual([true, true, 1]);
    await advance(1000);
    expect(state()).toEqual([false, false, 0]);

    expect((await row('db')).rate).toBe(0);
    await advance(1000);
    expect(state()).toEqual([true, true, 1]);
    vi.useRealTimers();
    await app.close();
    expect(listening.mock.results.map(({ value }) => value.closed)).toEqual([true, true]);
  });

  it('is timed to within 5%, from a tenth of a millisecond to an hour', () => {
    for (let ms = 0.1; ms < 3_600_000; ms *= 1.013) {
      const histogram = new Histogram();
      histogram.record(ms);
      expect(Math.abs(histogram.latency().p99! / ms - 1)).toBeLessThan(0.05);
    }
    const extremes = new Histogram();
    for (const ms of [0, Infinity]) extremes.record(ms);
    expect(extremes.latency()).toEqual({ p50: 0.1, p99: 3_660_000 });
  });

  it('has one count of refusals, split by reason, whatever was refused before the first look', async () => {
    const { view, row, call, calls, registry } = await start();
    await call('db');
    registry.get('db').breaker.forceOpen();
    await calls(40, 'db');
    registry.get('db').breaker.reset();
    expect((await row('db')).notes).toEqual(['Before the figures began, calls were refused (circuit open).']);

    await calls(4, 'db', succeed, { bulkhead: { limit: 1, queue: 0 } });
    await call('db', succeed, refusedFor('curfew'));
    expect((await view()).rows).toMatchObject([
      { refused: 4, notes: ['Refused: 3 bulkhead full, 1 a policy of your own.'] },
    ]);
  });

  it('counts a hit of the cache as neither an answer nor a failure, and a stale value as a fallback', async () => {
    const { view, row, call, calls } = await start();
    await view();
    const cached = { operation: 'price', cache: { key: () => 'tea', ttlMs: 1000, staleMs: 60_000 } };
    await call('prices', succeed, cached);
    await calls(198, 'prices', succeed, cached);
    await advance(2000);
    await call('prices', () => Promise.reject(Object.assign(new Error(), { code: 'ECONNREFUSED' })), cached);

    const prices = await row('prices', ['prices']);
    expect(prices).toMatchObject({ share: 0.5, failed: 0, fallback: 1, rate: 100 });
    expect(prices.frames[0]).toMatchObject({ answered: 1, cached: 198 });
    expect(prices.notes.join(' ')).toMatch(/^Cache: 1 kept; 198 hits.+Stale values served: 1\. The cache answered 99%/);
  });
});

describe('the rate', () => {
  it.each([7, 25])('is true after the event loop has stalled for %i s, and so is the chart', async (seconds) => {
    const { view, row, calls, during } = await start();
    await view();
    await during(12, () => calls(10, 'db'));
    // The clock moves and no timer runs. Then the calls that were held up end together.
    const now = performance.now.bind(performance);
    vi.spyOn(performance, 'now').mockImplementation(() => now() + seconds * 1000);
    await calls(10 * seconds, 'db');
    await during(1, () => calls(10, 'db'));

    const { rate, frames } = await row('db', ['db']);
    expect(rate).toBeCloseTo(10, 0);
    expect(frames.map(({ answered }) => answered)).toEqual(times(13 + seconds, () => 10));
  });

  it('leaves out the idle time before the calls, and falls to nothing after them', async () => {
    const { view, row, call, calls, during } = await start();
    await view();
    await call('db');
    await advance(47_000);
    await during(4, () => calls(10, 'db'));
    expect((await row('db')).rate).toBe(10);
    await advance(15_000);
    expect((await row('db')).rate).toBe(0);
  });

  it.each([
    [100, 5, 20],
    [1, 20, 0.05],
  ])('of %i calls every %i s is their mean', async (count, period, mean) => {
    const { view, row, calls, during } = await start();
    await view();
    await during(64, (second) => second % period === 0 && calls(count, 'db'));
    expect((await row('db')).rate / mean).toBeCloseTo(1.05, 1);
  });
});

describe('the rows', () => {
  it('are bounded, as are the histories and the charts, and the filter reaches the rest', async () => {
    const { view, call } = await start();
    await view();
    const names = times(1001, (index) => `d${index}`);
    for (const name of names) await call(name);
    await advance(1000);

    const { rows, matching } = await view('', ['unknown', ...names.slice(0, 20)]);
    expect([rows.length, matching]).toEqual([250, names.length]);
    expect(rows.filter(({ frames }) => frames)).toHaveLength(7);
    expect((await view(names.at(-2))).rows).toMatchObject([{ rate: 1 }]);
    expect((await view(names.at(-1))).rows).toMatchObject([{ name: names.at(-1), rate: 0 }]);
  });

  it('show a circuit and a limit only where one applies', async () => {
    const { view, row, call, registry } = await start();
    const shown = async () => {
      await view('', ['db']);
      await advance(1000);
      const { circuit, bulkhead, frames } = await row('db', ['db']);
      return [circuit, frames.at(-1).state, bulkhead, frames.at(-1).limit];
    };
    await call('db', undefined, { bulkhead: false });
    expect(await shown()).toEqual(['none', undefined, '', undefined]);
    await call('db', undefined, { breaker: true, bulkhead: { limit: 3 } });
    expect(await shown()).toEqual(['closed', 'closed', '0 of 3', 3]);
    registry.configure('db', { bulkhead: false });
    expect(await shown()).toEqual(['closed', 'closed', '', undefined]);
    registry.configure('db', { mode: 'off' });
    expect(await shown()).toEqual(['none', undefined, '', undefined]);
  });

  const opened = (opened: object) => ({ breaker: { state: 'open', opened } });
  const failedWith = (lastError: object) =>
    opened({ by: 'failures', agoMs: 12_000, calls: 20, failures: 14, probeInMs: 2500, lastError });
  const because = (error: string) => ({
    notes: [`Opened 12 s ago, after 14 of 20 calls failed. Last error: ${error}. Probes in 3 s.`],
  });

  it.each([
    [{}, { tags: [], notes: [], would: [], bulkhead: '1 of 9, 2 queued', rateLimit: '', level: 'well' }],
    [failedWith({ kind: 'unavailable', code: 'E_BAD', status: 503 }), because('HTTP 503 Service Unavailable')],
    [failedWith({ kind: 'refused', name: 'TypeError', code: 'ECONNREFUSED' }), because('connection refused')],
    [failedWith({ kind: 'unknown', code: 'DEADLINE_EXCEEDED' }), because('no answer within the deadline')],
    [failedWith({ kind: 'unknown', name: 'PgError', code: '57P01', message: 'x' }), because('failed (PgError 57P01)')],
    [opened({ by: 'operator', agoMs: 600_000 }), { notes: ['Forced open 10 min ago.'] }],
    [
      opened({ by: 'fleet', agoMs: 1e7, probeInMs: 0 }),
      { notes: ['Opened by the fleet 3 h ago. The next call probes.'] },
    ],
    [{ mode: 'off', critical: true, off: ['retry'] }, { tags: ['critical', 'off', 'retry off'] }],
    [
      { partitions: { keys: 40, open: 0, halfOpen: 2, active: 5, queued: 1 } },
      { tags: ['40 keys'], circuit: '2 keys half-open', bulkhead: '6 in use, 3 queued' },
    ],
    [{ rateLimit: { limit: 5, remaining: 0, queued: 2, pausedForMs: 0 } }, { rateLimit: '0 of 5 left, 2 queued' }],
    [{ rateLimit: { learnedRate: 12.34, queued: 0, pausedForMs: 900 } }, { rateLimit: 'learned 12/s, paused 1 s' }],
  ])('put %j in words', async (state, words) => {
    const { row, call, registry } = await start();
    await call('db', succeed, { breaker: true, bulkhead: true });
    const db: any = { ...registry.snapshot().db, bulkhead: { active: 1, queued: 2, limit: 9 }, ...state };
    vi.spyOn(registry, 'snapshot').mockReturnValue({ db });
    expect(await row('db')).toMatchObject(words);
  });
});

it('takes less than 40 KB for a dependency whose frames and events are full', async () => {
  const { view, call, during } = await start();
  const names = times(100, (index) => `service-${index}`);
  const act = (second: number) => {
    for (const name of names) void call(name, () => sleep(1.1 ** second));
    if (second < 25) for (const name of names) void call(name, undefined, refusedFor(`reason ${second}`));
  };
  await during(3, act);
  const before = await collectGarbage();
  await view();
  await during(65, act);

  expect(((await collectGarbage()) - before) / names.length).toBeLessThan(40_000);
  expect((await view('service-7')).rows[0].trend.answered).toHaveLength(20);
  expect((await view('service-99')).events).toHaveLength(20);
});
