import { describe, expect, it } from 'vitest';
import { advance, sleep, times } from '../support/time.js';
import { fail, keyed, refusedFor, start, succeed } from './support.js';

describe('the events', () => {
  it('are kept from boot, and like ones merge until an outage starts or ends', async () => {
    const { view, call, calls, registry } = await start();
    await call('db');
    const { breaker } = registry.get('db');
    for (const count of [50, 2]) {
      breaker.forceOpen();
      await calls(count, 'db', fail, { breaker: true });
      breaker.reset();
    }
    expect((await view()).events.map(({ text, count, isOngoing }) => [text, count, isOngoing])).toEqual([
      ['Circuit went from open to closed', 1, false],
      ['Refused a call: circuit open', 2, false],
      ['Circuit went from closed to open', 1, false],
      ['Circuit went from open to closed', 1, false],
      ['Refused a call: circuit open', 50, false],
      ['Circuit went from closed to open', 1, false],
    ]);
  });

  it('stay under their own key, which the filter finds, and never hold an error’s message', async () => {
    const { view, call } = await start();
    const callAs = (key: string) => call('db', fail, keyed(key, { fallback: () => 0 }));
    for (const key of ['x', 'y', 'x']) await callAs(key);
    await advance(60_000);
    await callAs('x');
    expect((await view()).events.map(({ key, count }) => `${key} ${count}`)).toEqual(['x 1', 'y 1', 'x 2']);
    expect((await view('Y')).events).toMatchObject([{ key: 'y' }]);
    expect(JSON.stringify(await view('', ['db']))).not.toContain('hunter2');
  });

  it('tell a long outage in a few lines, with its start', async () => {
    const { view, call } = await start();
    const at = Date.now();
    for (let probe = 0; probe <= 100; probe++) {
      await advance(probe && 90_000);
      await call('db', fail, { breaker: { minCalls: 1, openMs: 1000, maxOpenMs: 1000 } });
    }
    const { events, rows } = await view();
    expect(events).toMatchObject([
      { text: 'Circuit went from half-open to open', count: 100, lastAt: Date.now() },
      { text: 'Circuit went from open to half-open', count: 100 },
      { text: 'Circuit went from closed to open', at, isOngoing: true },
    ]);
    expect(rows[0].since).toEqual({ at });
  });

  it.each([undefined, 'acme'])('keep the start of an outage of the key %s, whatever comes after it', async (key) => {
    const { view, call } = await start();
    await call('db', fail, keyed(key!, { breaker: { minCalls: 1, openMs: 600_000 } }));
    for (let n = 0; n < 60; n++) {
      await advance(10);
      for (const name of ['db', `d${n}`]) await call(name, succeed, keyed(key!, refusedFor(`reason ${n}`)));
    }
    const { events } = await view();
    expect(events).toHaveLength(50);
    expect(events.at(-1)).toMatchObject({ dependency: 'db', text: expect.stringMatching(/closed to open/) });
  });

  it('do not call an outage ongoing once its key has been evicted', async () => {
    const { view, call } = await start({ defaults: { partitions: { max: 1 } } });
    await call('db', fail, keyed('acme', { breaker: { minCalls: 1 } }));
    expect((await view()).events).toMatchObject([{ isOngoing: true }]);
    await call('db', succeed, keyed('globex'));
    expect((await view()).events).toMatchObject([{ isOngoing: false }]);
  });

  it('are bounded for each dependency, for its keys, and in dependencies', async () => {
    const { view, call } = await start();
    const refuse = (dependency: string, n = 0) => call(dependency, undefined, refusedFor(`reason ${n}`));
    const kept = async (name: string) => (await view(name)).events.length;
    await refuse('quiet');
    await Promise.all(times(100, (n) => refuse('loud', n)));
    await Promise.all(times(100, (n) => call('loud', fail, keyed(`${n}`, { breaker: { minCalls: 1 } }))));
    expect([await kept('quiet'), await kept('loud')]).toEqual([1, 40]);
    await Promise.all(times(999, (index) => refuse(`d${index}`)));
    expect([await kept('quiet'), await kept('loud')]).toEqual([0, 40]);
  });

  it('say what was only observed', async () => {
    const { view, call, registry } = await start({ defaults: { mode: 'observe' } });
    void call('db', () => sleep(100), { deadline: { attemptMs: 50 } });
    await advance(100);
    await call('db', fail, { retry: { idempotent: true } });
    registry.get('db').breaker.forceOpen();
    await call('db', undefined, { breaker: true });
    expect((await view()).events.map(({ text, observed }) => observed && text)).toEqual([
      'Would have refused a call: circuit open',
      'Would have moved the circuit from closed to open',
      'Would have retried',
      'Would have cut work at its attempt deadline of 50 ms',
    ]);
  });
});
