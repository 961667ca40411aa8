import { currentCall, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { httpError, refused } from '../support/errors.js';
import { type Style, STYLES, subject } from '../support/subject.js';
import { advance, never, sleep, times, track } from '../support/time.js';

const fail = () => Promise.reject(refused());
const answer = (ms: number) => () => sleep(ms).then(() => 'ok');

/** A method that has been answered in `usualMs`, and whose circuit has just opened. */
async function opened(policies: object = {}, usualMs = 100, style: Style = 'promise') {
  const built = await subject(style, { breaker: {}, deadline: 1000, ...policies });
  const send = (count: number, work: () => unknown) => times(count, () => track(built.call(work)));
  for (let i = 0; i < (usualMs > 0 ? 20 : 0); i++) {
    send(1, answer(usualMs));
    await advance(usualMs);
  }
  for (let i = 0; i < 10; i++) {
    send(1, fail);
    await advance(30);
  }
  return { ...built, send };
}

function tally(calls: ReturnType<typeof track>[]) {
  const endings = calls.map(({ state, value, error }) => (state === 'pending' ? state : (error?.code ?? value)));
  return Object.fromEntries([...new Set(endings)].map((one) => [one, endings.filter((it) => it === one).length]));
}

describe.each(STYLES)('a fan-out at a circuit that is due a probe, as %s', (style) => {
  it('is served whole if the dependency is back, and is sent only once that is known', async () => {
    const { send } = await opened({}, 100, style);
    await advance(300);
    const work = vi.fn(answer(100));
    const calls = send(50, work);
    await advance(99);
    expect(work).toHaveBeenCalledTimes(1);
    await advance(101);
    expect(tally(calls)).toEqual({ ok: 50 });
  });

  it('is refused as soon as the probe fails', async () => {
    const { send } = await opened({}, 100, style);
    await advance(300);
    const calls = send(50, () => sleep(1).then(fail));
    await advance(1);
    expect(tally(calls)).toEqual({ ECONNREFUSED: 1, CIRCUIT_OPEN: 49 });
  });

  it('is refused once the probe has taken half of its spare time', async () => {
    const { send } = await opened({}, 100, style);
    await advance(300);
    const calls = send(50, never);
    await advance(400);
    expect(tally(calls)).toEqual({ pending: 50 });
    await advance(30);
    expect(tally(calls)).toEqual({ pending: 1, CIRCUIT_OPEN: 49 });
  });
});

describe('a fan-out', () => {
  it.each([1000, undefined])('is served after a slow first answer, with a deadline of %s', async (deadline) => {
    const { send } = await opened({ deadline }, 5);
    await advance(300);
    const calls = send(50, answer(200));
    await advance(400);
    expect(tally(calls)).toEqual({ ok: 50 });
  });

  it('gets a probe after twelve refusals, though none is due', async () => {
    const { send } = await opened();
    const calls = send(50, answer(100));
    await advance(200);
    expect(tally(calls)).toEqual({ CIRCUIT_OPEN: 12, ok: 38 });
  });

  it('with no time for a probe’s answer is refused, so that a hung dependency does not get it whole', async () => {
    const { send } = await opened({}, 800);
    await advance(300);
    const work = vi.fn(never);
    const calls = send(50, work);
    await advance(300);
    expect([work.mock.calls.length, tally(calls)]).toEqual([1, { pending: 1, CIRCUIT_OPEN: 49 }]);
  });

  it('of a method that has never been answered is served', async () => {
    const { send } = await opened({}, 0);
    await advance(300);
    const calls = send(50, answer(200));
    await advance(400);
    expect(tally(calls)).toEqual({ ok: 50 });
  });

  it.each([
    ['has a bug', () => sleep(5).then(() => Promise.reject(Object.assign(new TypeError(), { code: 'odd' })))],
    ['gets a 429', () => sleep(5).then(() => Promise.reject(Object.assign(httpError(429), { code: 'odd' })))],
  ])('gives another of its calls the place of a probe that %s', async (_, odd) => {
    const { send } = await opened();
    await advance(300);
    const calls = [...send(1, odd), ...send(49, answer(100))];
    await advance(205);
    expect(tally(calls)).toEqual({ odd: 1, ok: 49 });
  });

  it('does not hand itself, call by call, to a dependency that gives each a 429', async () => {
    const { send } = await opened();
    await advance(300);
    const work = vi.fn(() => sleep(2).then(() => Promise.reject(httpError(429))));
    const calls = send(50, work);
    await advance(4);
    expect([work.mock.calls.length, tally(calls).CIRCUIT_OPEN]).toEqual([2, 48]);
  });

  it('is served though the request that held the probe and the next places is aborted', async () => {
    const { send } = await opened();
    await advance(300);
    const leaving = new AbortController();
    void withCallContext({ signal: leaving.signal }, () => (send(3, never), sleep(1000)));
    const calls = send(30, answer(100));
    await advance(10);
    leaving.abort();
    await advance(200);
    expect(tally(calls)).toEqual({ ok: 30 });
  });

  it('stays together though its probe’s own code takes some milliseconds', async () => {
    const { send } = await opened();
    send(600, fail);
    await advance(400);
    const probe = send(1, answer(100));
    await advance(3);
    const calls = send(49, answer(100));
    await advance(200);
    expect(tally([...probe, ...calls])).toEqual({ ok: 50 });
  });

  it.each([
    [false, { ok: 1, CIRCUIT_OPEN: 9 }],
    [true, { ok: 10 }],
  ])('with barely the time for two answers, and idempotent: %s, ends as %o', async (idempotent, endings) => {
    const { send } = await opened({ retry: { idempotent, attempts: 1 } }, 490);
    await advance(300);
    const calls = send(10, answer(495));
    await advance(1000);
    expect(tally(calls)).toEqual(endings);
  });

  it('is sent whole after a lull, so that one bad item at its head does not cost the rest', async () => {
    const { send } = await opened();
    await advance(5001);
    const calls = [...send(1, () => sleep(1).then(fail)), ...send(49, answer(100))];
    await advance(100);
    expect(tally(calls)).toEqual({ ECONNREFUSED: 1, ok: 49 });
  });

  it('gets no probe of its own where fan-outs are the usual traffic', async () => {
    const { send } = await opened();
    const work = vi.fn(() => sleep(1).then(fail));
    for (let request = 0; request < 400; request++) {
      withCallContext({}, () => send(20, work));
      await advance(50);
    }
    expect(work.mock.calls.length).toBeLessThan(100);
  });

  it('gets its fallback at once', async () => {
    const { send } = await opened({ fallback: () => 'spare' });
    await advance(300);
    const calls = send(50, never);
    await advance();
    expect(tally(calls)).toEqual({ pending: 1, spare: 49 });
  });

  it('gets its stale answers at once', async () => {
    const { registry } = await subject('promise', {});
    const ask = (item: number, work: () => unknown) => {
      const cache = { ttlMs: 100, staleMs: 60_000, key: () => item };
      return track(
        registry.execute('shop', async () => work(), { operation: 'item', deadline: 1000, breaker: true, cache }),
      );
    };
    times(50, (item) => ask(item, () => 'old'));
    await advance(200);
    for (let item = 0; item < 10; item++) await (ask(item, fail), advance(30));
    await advance(300);
    const calls = times(50, (item) => ask(item, never));
    await advance();
    expect(tally(calls)).toEqual({ pending: 1, old: 49 });
  });

  it.each([{ openMs: 250 }, { minCalls: 10, failureRate: 0.3 }])('is refused at once under %o', async (breaker) => {
    const { send } = await opened({ breaker });
    await advance(300);
    const calls = send(50, answer(100));
    await advance();
    expect(tally(calls)).toEqual({ pending: 1, CIRCUIT_OPEN: 49 });
  });

  it.each([{}, { partitionBy: () => 'one' }])('is refused at once by a forceOpen, with %o', async (breaker) => {
    const { send, dep } = await opened({ breaker });
    await advance(300);
    const calls = send(50, answer(100));
    dep.breaker.forceOpen();
    await advance();
    expect(tally(calls)).toEqual({ pending: 1, CIRCUIT_OPEN: 49 });
  });

  it('goes on at once if the circuit is reset while it waits', async () => {
    const { send, dep } = await opened();
    await advance(300);
    const work = vi.fn(never);
    send(50, work);
    dep.breaker.reset();
    await advance();
    expect(work).toHaveBeenCalledTimes(50);
  });
});

describe('a fan-out with a failover', () => {
  const failover = { targets: ['eu', 'us'] };

  it('waits for no probe while another target is well', async () => {
    const { call } = await subject('promise', { deadline: 1000, failover });
    const ask = (eu: () => unknown) => track(call(() => (currentCall().target === 'eu' ? eu() : 'us')));
    times(10, () => ask(fail));
    await advance(300);
    const calls = times(50, () => ask(never));
    await advance();
    expect(tally(calls)).toEqual({ pending: 1, us: 49 });
  });

  it('is served whole after every target has been down', async () => {
    const { send } = await opened({ failover });
    await advance(300);
    const calls = send(50, answer(100));
    await advance(200);
    expect(tally(calls)).toEqual({ ok: 50 });
  });
});

it('soon refuses at once again after traffic has risen tenfold in a hang', async () => {
  const { send } = await opened({ deadline: 10_000 });
  for (let i = 0; i < 100; i++) await (withCallContext({}, () => send(1, never)), advance(200));
  let pending = 0;
  for (let i = 0; i < 1000; i++) {
    const [call] = withCallContext({}, () => send(1, never));
    await advance(20);
    if (call!.state === 'pending') pending++;
  }
  expect(pending).toBeLessThan(120);
});

it.each([
  ['requests', (send: () => any) => withCallContext({}, send), 0.1],
  ['unknown callers', (send: () => any) => send(), 0.25],
])('refuses most of a steady flow of %s at once in a hang', async (_, within, mostHeld) => {
  const { send } = await opened({ deadline: 5000 }, 1000);
  const work = vi.fn(never);
  let pending = 0;
  for (let i = 0; i < 4000; i++) {
    const [call] = within(() => send(1, work));
    await advance(i % 2 ? 15 : 5);
    if (call.state === 'pending') pending++;
  }
  const probes = work.mock.calls.length;
  expect(probes / 4000).toBeLessThan(0.04);
  expect((pending - probes) / 4000).toBeLessThan(mostHeld);
});
