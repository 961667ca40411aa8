import type { ExecuteOptions } from 'nestjs-breakwater';
import { BreakwaterDashboardModule } from 'nestjs-breakwater/dashboard';
import { describe, expect, it, vi } from 'vitest';
import { describeDependency } from '../../lib/dashboard/describe-dependency.js';
import { describeEvent } from '../../lib/dashboard/describe-event.js';
import { Histogram } from '../../lib/dashboard/histogram.js';
import { EventLog, MAX_ENTRIES, MAX_LOGGED } from '../../lib/dashboard/event-log.js';
import { MAX_ROWS, Monitor } from '../../lib/dashboard/monitor.js';
import { MAX_HISTORIES } from '../../lib/dashboard/timeline.js';
import { Rank, rankOf } from '../../lib/dashboard/trouble.js';
import { MAX_OPEN } from '../../lib/dashboard/view.js';
import { boot } from '../support/app.js';
import { collectGarbage } from '../support/memory.js';
import { advance, fakeClock, never, sleep, times } from '../support/time.js';

async function start() {
  const { app, registry } = await boot({ imports: [BreakwaterDashboardModule.forRoot({ public: true })] });
  fakeClock();
  return {
    app,
    registry,
    view: (filter = '', open: string[] = []) => app.get(Monitor).view({ filter, open }),
    call: (name: string, work: () => Promise<unknown> = async () => 1, options?: ExecuteOptions) =>
      registry.execute(name, work, options).catch(() => undefined),
  };
}

const fail = () => Promise.reject(new Error('password=hunter2'));

describe('traffic', () => {
  it('is counted frame by frame, with the peak of slots that were freed within one', async () => {
    const { view, call } = await start();
    view();
    const policies = { bulkhead: { limit: 2, queue: 1 } };
    await Promise.all(times(4, () => call('db', async () => 1, policies)));
    await call('db', fail, policies);
    await call('db', fail, { fallback: () => 0 });
    await advance(1000);
    void call('db', never, policies);
    await advance(1000);

    const [row] = view('', ['db']).rows;
    expect(row?.frames).toMatchObject([
      { answered: 3, refused: 1, failed: 1, fallback: 1, attempts: 5, active: 2, queued: 1, limit: 2 },
      { answered: 0, refused: 0, failed: 0, fallback: 0, attempts: 0, active: 1, queued: 0, p50: undefined },
    ]);
    expect(row).toMatchObject({ bulkhead: '1 of 2', troubled: true, traffic: { seconds: 2, answered: 3, failed: 1 } });
  });

  it('has the latency of attempts, which refusals do not lower, and forgets it after a minute', async () => {
    const { view, call, registry } = await start();
    view();
    times(100, (index) => call('db', () => sleep(index < 98 ? 20 : 800)));
    await advance(900);
    registry.get('db').breaker.forceOpen();
    await Promise.all(times(500, () => call('db', fail, { breaker: true })));
    await advance(50_000);
    const { p50, p99 } = view().rows[0]!.traffic!;
    expect([p50! / 20, p99! / 800]).toEqual([expect.closeTo(1, 1), expect.closeTo(1, 1)]);

    await advance(20_000);
    const [row] = view('', ['db']).rows;
    expect(row?.frames).toHaveLength(60);
    expect(row?.traffic).toMatchObject({ seconds: 60, refused: 0 });
    expect(row?.traffic?.p99).toBeUndefined();
  });

  it('is listened to only from a look until five minutes after the last, or the shutdown', async () => {
    const { app, view, call, registry } = await start();
    const state = () => [registry.table.runtime.traffic.hasListeners, vi.getTimerCount()];
    await call('db');
    expect(state()).toEqual([false, 0]);
    view();
    await call('db');
    await advance(299_000);
    view();
    await advance(299_000);
    expect(state()).toEqual([true, 1]);
    await advance(1000);
    expect(state()).toEqual([false, 0]);

    expect(view().rows[0]?.traffic).toBeUndefined();
    expect(state()).toEqual([true, 1]);
    await app.close();
    view();
    expect(state()).toEqual([false, 0]);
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
});

describe('the rows', () => {
  it('put trouble first, then what is critical, then go by name', async () => {
    const { view, call, registry } = await start();
    await call('a-idle');
    view();
    for (const name of ['b10', 'b9', 'critical', 'z-open', '__proto__']) await call(name);
    await call('x-failing', fail);
    await call('y-keys', undefined, { breaker: true, partitionBy: () => 'acme' });
    await Promise.all(times(200, (index) => call('rare', index ? undefined : fail)));
    registry.configure('critical', { critical: true });
    registry.get('z-open').breaker.forceOpen();
    registry.get('y-keys').partition('acme')!.breaker.forceOpen();
    await advance(1000);

    const { rows, troubled, health } = view();
    expect(rows.map(({ name }) => name).join(' ')).toBe(
      'z-open y-keys x-failing critical __proto__ b9 b10 rare a-idle',
    );
    expect([troubled, health]).toEqual([3, 'degraded']);
    expect(view(' B1 ')).toMatchObject({ total: 9, matching: 1, rows: [{ name: 'b10' }], events: [] });
  });

  it('are bounded, as are the histories and the charts, and the filter reaches the rest', async () => {
    const { view, call } = await start();
    view();
    const names = times(MAX_HISTORIES + 1, (index) => `d${index}`);
    for (const name of names) await call(name);
    await advance(1000);

    const { rows, matching } = view('', ['unknown', ...names]);
    expect([rows.length, matching]).toEqual([MAX_ROWS, names.length]);
    expect(rows.filter(({ frames }) => frames)).toHaveLength(MAX_OPEN - 1);
    expect(view(names.at(-2)).rows[0]?.traffic?.answered).toBe(1);
    expect(view(names.at(-1)).rows).toMatchObject([{ name: names.at(-1), traffic: undefined }]);
  });

  it('show a circuit and a limit only where one applies', async () => {
    const { view, call, registry } = await start();
    const shown = async () => {
      view('', ['db']);
      await advance(1000);
      const { state, bulkhead, frames } = view('', ['db']).rows[0]!;
      return [state, bulkhead, frames?.at(-1)?.limit];
    };
    await call('db', undefined, { bulkhead: false });
    expect(await shown()).toEqual(['none', '', undefined]);
    await call('db', undefined, { breaker: true, bulkhead: { limit: 3 } });
    expect(await shown()).toEqual(['closed', '0 of 3', 3]);
    registry.configure('db', { bulkhead: false });
    expect(await shown()).toEqual(['closed', '', undefined]);
    registry.configure('db', { mode: 'off' });
    expect(await shown()).toEqual(['none', '', undefined]);
  });

  it('tell what an observed circuit would do, and why, while counting the real calls once', async () => {
    const { view, call, registry } = await start();
    await call('db');
    registry.configure('db', { mode: 'observe', breaker: { minCalls: 5 } });
    view();
    for (let made = 0; made < 30; made++) await call('db', fail, { breaker: true }).then(() => advance(1));
    await advance(1000);

    const { rows, events } = view();
    expect(rows).toMatchObject([{ tags: ['observing'], traffic: { failed: 30, refused: 0 } }]);
    expect(rows[0]?.notes.join(' ')).toMatch(
      /^Calls still go.+calls failed.+Last error.+if enforced: \d+ circuit-open/,
    );
    expect(events.map(({ text }) => text)).toContain('Would have refused a call: circuit-open');
    expect(JSON.stringify(view())).not.toContain('hunter2');
  });

  const quiet: any = { name: 'db', breaker: { state: 'closed' }, bulkhead: { active: 1, queued: 2, limit: 9 } };
  const opened = (opened: object) => ({ breaker: { state: 'open', opened } });
  const lastError = { kind: 'unavailable', name: 'AxiosError', code: 'E_BAD', status: 503, message: 'hunter2' };

  it.each([
    [{}, { tags: [], notes: [], bulkhead: '1 of 9, 2 queued', rateLimit: '' }],
    [
      opened({ by: 'failures', agoMs: 12_000, calls: 20, failures: 14, lastError, probeInMs: 2500 }),
      {
        notes: [
          'Opened 12 s ago, after 14 of 20 calls failed. Last error: AxiosError E_BAD 503 (unavailable). Probes in 3 s.',
        ],
      },
    ],
    [opened({ by: 'operator', agoMs: 600_000 }), { notes: ['Forced open 10 min ago.'] }],
    [
      opened({ by: 'fleet', agoMs: 1e7, probeInMs: 0 }),
      { notes: ['Opened by the fleet 3 h ago. The next call probes.'] },
    ],
    [{ mode: 'off', critical: true, off: ['retry'] }, { tags: ['critical', 'off', 'retry off'] }],
    [
      { mode: 'enforce', recent: { timeout: 3, 'no-budget': 0 } },
      { tags: [], notes: ['Last minute: 3 timeout.'] },
    ],
    [
      { mode: 'observe', breaker: { state: 'open' }, recent: { 'circuit-open': 7 } },
      { tags: ['observing'], notes: ['Calls still go through.', 'Last minute, if enforced: 7 circuit-open.'] },
    ],
    [
      { partitions: { keys: 40, open: 1, halfOpen: 2, active: 5, queued: 1 }, waiting: { calls: 4 } },
      {
        tags: ['40 keys'],
        notes: ['Open for 1 key.', 'Half-open for 2 keys.', '4 calls waiting.'],
        bulkhead: '6 in use, 3 queued',
      },
    ],
    [{ rateLimit: { limit: 5, remaining: 0, queued: 2, pausedForMs: 0 } }, { rateLimit: '0 of 5 left, 2 queued' }],
    [{ rateLimit: { learnedRate: 12.34, queued: 0, pausedForMs: 900 } }, { rateLimit: 'learned 12/s, paused 1 s' }],
  ])('put %j in words', (state, words) => {
    expect(describeDependency({ ...quiet, ...state }, () => true)).toMatchObject(words);
  });

  it('know of trouble from before the first look', () => {
    expect(rankOf({ ...quiet, recent: { timeout: 3 } })).toBe(Rank.LosingCalls);
    expect(rankOf({ ...quiet, rateLimit: { pausedForMs: 5 } })).toBe(Rank.LosingCalls);
    expect(rankOf({ ...quiet, breaker: { state: 'half-open' } })).toBe(Rank.HalfOpen);
  });
});

describe('the events', () => {
  it('are kept from boot, and like ones merge until the state changes', async () => {
    const { view, call, registry } = await start();
    await call('db');
    const { breaker } = registry.get('db');
    for (const calls of [50, 2]) {
      breaker.forceOpen();
      await Promise.all(times(calls, () => call('db', fail, { breaker: true })));
      breaker.reset();
    }
    expect(view().events.map(({ text, count }) => [text, count])).toEqual([
      ['Circuit went from open to closed', 1],
      ['Refused a call: circuit-open', 2],
      ['Circuit went from closed to open', 1],
      ['Circuit went from open to closed', 1],
      ['Refused a call: circuit-open', 50],
      ['Circuit went from closed to open', 1],
    ]);
  });

  it('merge across keys for a minute, and never hold an error’s message', async () => {
    const { view, call } = await start();
    const callAs = (key: string) => call('db', fail, { fallback: () => 0, partitionBy: () => key });
    for (const key of ['a', 'b', 'c']) await callAs(key);
    await advance(60_000);
    await callAs('d');
    expect(view().events.map(({ key, otherKeys, count }) => [key, otherKeys, count])).toEqual([
      ['d', undefined, 1],
      ['a', true, 3],
    ]);
    expect(JSON.stringify(view('', ['db']))).not.toContain('hunter2');
  });

  it('are bounded for each dependency, and in dependencies', () => {
    const log = new EventLog();
    const write = (dependency: string, ms = 1) =>
      log.write({ type: 'deadline', limit: 'call', method: 'm', dependency, ms });
    const kept = (name: string) => log.latest([name], Infinity).length;
    write('quiet');
    times(100, (ms) => write('loud', ms));
    expect([kept('quiet'), kept('loud')]).toEqual([1, MAX_ENTRIES]);
    times(MAX_LOGGED - 1, (index) => write(`d${index}`));
    expect([kept('quiet'), kept('loud')]).toEqual([0, MAX_ENTRIES]);
  });

  it.each([
    [{ type: 'refused', reason: 'bulkhead-full' }, 'Would have refused a call: bulkhead-full'],
    [{ type: 'retry' }, 'Would have retried'],
    [{ type: 'deadline', limit: 'attempt', ms: 50 }, 'Would have cut work at its attempt deadline of 50 ms'],
    [{ type: 'state-change', from: 'closed', to: 'open' }, 'Circuit went from closed to open (observed only)'],
  ])('say that %j was only observed', (event: any, text) => {
    expect(describeEvent({ ...event, observed: true })).toBe(text);
  });
});

it('takes less than 40 KB for a dependency whose frames and events are full', async () => {
  const { view, call, registry } = await start();
  const { traffic, events } = registry.table.runtime;
  const names = times(200, (index) => `service-${index}`);
  for (const name of names) await call(name);
  const before = await collectGarbage();
  view();
  for (let second = 0; second < 150; second++) {
    for (const dependency of names) {
      traffic.emit({ type: 'attempt', dependency, outcome: 'success', durationMs: 1.1 ** second } as any);
      events.emit({ type: 'retry-withheld', dependency, partition: `tenant-${second}`, reason: `${second}` } as any);
    }
    await advance(1000);
  }

  expect(((await collectGarbage()) - before) / names.length).toBeLessThan(40_000);
  expect(view('service-7').rows[0]?.traffic?.trend).toHaveLength(60);
  expect(view('service-199').events).toHaveLength(MAX_ENTRIES);
});
