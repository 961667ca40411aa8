import { withCallContext } from 'nestjs-breakwater';
import { NEVER, startWith } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { httpError } from '../support/errors.js';
import { advance, never, sleep } from '../support/time.js';
import { fail, keyed, namesOf, overload, start, succeed } from './support.js';

describe('the order', () => {
  it('is by the share of calls that go wrong, and then critical ones, names and idle ones', async () => {
    const { view, call, calls, registry } = await start();
    await call('a-idle');
    await view();
    for (const name of ['b10', 'b9', 'critical', '__proto__']) await call(name);
    const failing = { rare: 1, 'c-few': 5, 'd-few': 5, 'e-some': 60, 'z-all': 200 };
    for (const [name, count] of Object.entries(failing))
      await calls(count, name, fail).then(() => calls(200 - count, name));
    await calls(10, 'y-refusing', succeed, { bulkhead: { limit: 2, queue: 0 } });
    registry.configure('critical', { critical: true });

    const { rows, troubled } = await view();
    expect(namesOf(rows).join(' ')).toBe('z-all y-refusing e-some c-few d-few critical __proto__ b9 b10 rare a-idle');
    expect([troubled, ...rows.slice(0, 4).map(({ share }) => share)]).toEqual([5, 1, 0.8, 0.3, 0.025]);
    expect(await view(' B1 ')).toMatchObject({ total: 11, matching: 1, rows: [{ name: 'b10' }], events: [] });
  });

  it('does not let a good minute hide an outage that has just begun', async () => {
    const { view, calls, during } = await start();
    await view();
    await during(54, async (second) => {
      await (second < 40 ? calls(50, 'fresh') : calls(5, 'fresh', fail));
      await calls(1, 'chronic', fail).then(() => calls(9, 'chronic'));
    });
    expect((await view()).rows).toMatchObject([
      { name: 'fresh', share: 1, notes: ['Worse in the last 15 s.'] },
      { name: 'chronic', share: 0.1, notes: [] },
    ]);
  });

  it('knows of trouble from before the first look', async () => {
    const { view, call } = await start();
    await call('a-well');
    await call('half-open', fail, { breaker: { minCalls: 1, openMs: 10 } });
    await call('a-paused', () => Promise.reject(httpError(429, { 'retry-after': '9' })), { rateLimit: true });
    void call('b-late', never, { deadline: 10 });
    await advance(1000);
    expect((await view()).rows.map(({ name, level }) => `${name} ${level}`)).toEqual([
      'a-paused trouble',
      'half-open trouble',
      'b-late trouble',
      'a-well well',
    ]);
  });
});

describe('calls that hang', () => {
  it.each([
    ['enforce', 'before'],
    ['enforce', 'after'],
    ['observe', 'before'],
    ['observe', 'after'],
    ['off', 'after'],
  ] as const)('come first in %s mode with their oldest’s age, if they began %s the first look', async (mode, when) => {
    const { view, calls } = await start({ dependencies: { reports: { mode } } });
    if (when === 'after') await view();
    const at = Date.now();
    void calls(99, 'reports', never);
    await advance(50_000);
    void calls(100, 'reports', never);
    await advance(40_000);
    await view();
    await calls(1, 'flaky', fail).then(() => calls(9, 'flaky'));

    expect((await view()).rows[0]).toMatchObject({
      name: 'reports',
      share: 1,
      running: 199,
      since: { at },
      notes: ['199 calls hanging, with no deadline. The oldest has run for 90 s.'],
    });
  });

  it('still hang in observe mode after a deadline would have cut them', async () => {
    const { view, row, calls } = await start({ dependencies: { db: { mode: 'observe' } } });
    await view();
    void calls(3, 'db', never, { deadline: 100 });
    await advance(6000);
    expect(await row('db')).toMatchObject({
      level: 'trouble',
      notes: [expect.stringMatching(/^3 calls hanging, with no deadline/)],
      would: ['Would have had, in the last minute: 3 timed out.'],
    });
  });

  it('are trouble among any number of answers only if no deadline will end them', async () => {
    const { view, call, calls } = await start();
    await view();
    void call('bounded', never, { deadline: 60_000 });
    void call('endless', never);
    await advance(6000);
    for (const name of ['bounded', 'endless']) await calls(200, name);
    expect((await view()).rows).toMatchObject([
      { name: 'endless', level: 'trouble' },
      { name: 'bounded', level: 'well', notes: ['1 call hanging. The oldest has run for 6 s.'] },
    ]);
  });

  it('do not include streams that have begun, calls that were asked to wait, or a slow dependency’s usual ones', async () => {
    const { view, call, calls, registry } = await start();
    await view();
    const feed = registry.execute('feed', () => NEVER.pipe(startWith(1))).subscribe();
    void call('batch', () => sleep(20_000), { bulkhead: { limit: 1 } });
    withCallContext({ wait: true }, () => calls(5, 'batch', () => sleep(20_000), { bulkhead: { limit: 1 } }));
    void call('model', () => sleep(20_000));
    await advance(20_000);
    void call('model', () => sleep(20_000));
    await advance(15_000);

    expect((await view()).rows).toMatchObject([
      { name: 'batch', level: 'well', running: 5, notes: ['4 calls waiting.'] },
      { name: 'feed', level: 'well', running: 1, notes: [] },
      { name: 'model', level: 'well', running: 1, notes: [] },
    ]);
    feed.unsubscribe();
  });
});

describe('the start of trouble', () => {
  it('is that of the outage, and not of the odd failures before it, however long it lasts', async () => {
    const { view, row, calls, during } = await start();
    await view();
    await during(40, () => calls(1, 'db', fail).then(() => calls(49, 'db')));
    expect((await row('db')).since).toEqual({ at: Date.now() - 40_000, orEarlier: true });
    const at = Date.now();
    await during(200, () => calls(3, 'db', fail));
    expect((await row('db')).since).toEqual({ at });

    await during(20, () => calls(3, 'db'));
    expect(await row('db')).toMatchObject({ since: { at }, notes: ['None failed in the last 15 s.'] });
    await during(50, () => calls(3, 'db'));
    expect((await row('db')).since).toBeUndefined();
    await calls(100, 'db', fail);
    expect((await row('db')).since).toEqual({ at: Date.now() });
  });

  it('reaches back to before the first look, by timeouts and by an open circuit', async () => {
    const { view, call, during, registry } = await start();
    const at = Date.now();
    await call('forced');
    registry.get('forced').breaker.forceOpen();
    const timeOut = () => void call('late', never, { deadline: 10 });
    await during(100, timeOut);
    await view();
    await during(2, timeOut);
    expect((await view()).rows.map(({ since }) => since)).toEqual([{ at: at + 10 }, { at }]);
  });
});

describe('observe mode', () => {
  const observing = { defaults: { mode: 'observe' } } as const;

  it('tells what a circuit would do, and why, while counting the real calls once', async () => {
    const { view, call, registry } = await start(observing);
    await call('db');
    registry.configure('db', { breaker: { minCalls: 5 } });
    await view();
    for (let made = 0; made < 30; made++) await call('db', fail, { breaker: true }).then(() => advance(1));

    const { rows, events } = await view();
    expect(rows).toMatchObject([{ tags: ['observing'], circuit: 'would be open', failed: 30, refused: 0, notes: [] }]);
    expect(rows[0].would.join(' ')).toMatch(
      /^Would have opened.+Calls still go.+Would have had.+refused \(circuit open/,
    );
    expect(events[0]).toMatchObject({ text: 'Would have refused a call: circuit open', observed: true });
    expect(JSON.stringify(await view())).not.toContain('hunter2');
  });

  it('gives queues, pauses and timeouts as what would have been, below all real trouble', async () => {
    const { view, call, calls } = await start(observing);
    void calls(5, 'slots', () => sleep(3000), { bulkhead: { limit: 1, maxWaitMs: 9000 } });
    await view('', ['slots']);
    void calls(5, 'late', () => sleep(500), { deadline: 100 });
    await calls(7, 'quota', succeed, keyed('acme', { rateLimit: { limit: 2, windowMs: 60_000, maxWaitMs: 600_000 } }));
    await calls(300, 'paused', succeed, { rateLimit: true });
    await call('paused', () => Promise.reject(httpError(429, { 'retry-after': '9' })), { rateLimit: true });
    await calls(1, 'real', fail).then(() => calls(49, 'real'));
    await advance(1000);

    const { rows, ...totals } = await view('', ['slots']);
    const { late, slots, quota, paused } = Object.fromEntries(rows.map((row) => [row.name, row]));
    expect([rows[0].name, totals.troubled, totals.wouldBeTroubled]).toEqual(['real', 1, 4]);
    expect(rows.flatMap(({ notes, keys }) => [...notes, ...keys.flatMap((key) => key.notes)])).toEqual([]);
    expect(late).toMatchObject({ share: 0, failed: 0, would: ['Would have had, in the last minute: 5 timed out.'] });
    expect(slots).toMatchObject({ share: 0, bulkhead: 'would be 1 of 1, 4 queued', frames: [{ observed: true }] });
    expect(quota.keys).toMatchObject([{ level: 'would', share: 0, rateLimit: 'would be 0 of 2 left, 5 queued' }]);
    expect(paused.rateLimit).toMatch(/^would be .*paused \d+ s$/);
  });
});

it.each([
  [true, 'Shed 0 critical, 1 normal, 2 background. 0 queued.', 'Began to shed'],
  [
    'observe',
    'Would have shed 0 critical, 1 normal, 2 background, and queued 0. All were let in.',
    'Would have begun to shed',
  ],
] as const)('shows an overload with shed: %s, and its events', async (shed, text, first) => {
  const { app, view } = await start({ inbound: { shed } });
  const since = Date.now();
  const end = overload(app);
  await advance(3000);
  const { overloads, events } = await view();
  expect(overloads).toEqual([{ since, text, observed: shed === 'observe' }]);
  expect(events).toMatchObject([{ count: 1 }, { count: 2 }, { dependency: '(inbound)', text: first, isOngoing: true }]);
  end();
  expect((await view()).overloads).toEqual([]);
});
