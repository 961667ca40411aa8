import { describe, expect, it, vi } from 'vitest';
import { refused } from '../support/errors.js';
import { subject } from '../support/subject.js';
import { advance, never, settle, sleep, times, track } from '../support/time.js';

const fail = () => Promise.reject(refused());
const succeed = () => 'ok';

async function withBreaker(breaker: object = {}, others: object = {}) {
  const { call, dep } = await subject('promise', { breaker, ...others });
  const repeat = async (count: number, work: () => unknown, gapMs = 0) => {
    for (let i = 0; i < count; i++) {
      track(call(work));
      await advance(gapMs);
    }
  };
  const waitMs = async (): Promise<number> => (await settle(call(succeed))).error.retryAfterMs;
  return { call, breaker: dep.breaker, repeat, waitMs };
}

describe('a breaker with no numbers', () => {
  it('opens on ten failures from cold', async () => {
    const { repeat, breaker } = await withBreaker();
    await repeat(9, fail);
    expect(breaker.state).toBe('closed');
    await repeat(1, fail);
    expect(breaker.state).toBe('open');
  });

  it.each([
    [{}, 5, 17],
    [{}, 100, 139],
    [{ failureRate: 0.5 }, 5, 5],
    [{ minCalls: 10 }, 5, 5],
    [{ windowCalls: 10 }, 5, 5],
  ])('with %o, opens after %d successes on failure %d', async (options, successes, failures) => {
    const { repeat, breaker } = await withBreaker(options);
    await repeat(successes, succeed);
    await repeat(failures - 1, fail);
    expect(breaker.state).toBe('closed');
    await repeat(1, fail);
    expect(breaker.state).toBe('open');
  });

  it.each([
    [{}, 'open'],
    [{ minCalls: 10 }, 'closed'],
  ])('with %o, is %s after a quarter of a second of failures', async (options, state) => {
    const { repeat, breaker } = await withBreaker(options);
    await repeat(1000, succeed);
    await repeat(25, fail, 10);
    expect(breaker.state).toBe('closed');
    await repeat(1, fail);
    expect(breaker.state).toBe(state);
  });

  it('counts the time that a timeout took towards the run', async () => {
    const { repeat, breaker } = await withBreaker({}, { deadline: 500 });
    await repeat(1000, succeed);
    await repeat(10, never);
    await advance(500);
    expect(breaker.state).toBe('open');
  });

  it('stays closed when every call in flight is reset at once', async () => {
    const { repeat, breaker } = await withBreaker();
    await repeat(1000, succeed);
    await repeat(300, () => sleep(800).then(fail));
    await advance(800);
    expect(breaker.state).toBe('closed');
  });

  it('stays closed from cold when a quarter of calls fail at once and the rest take a second', async () => {
    const { repeat, breaker } = await withBreaker();
    for (let i = 0; i < 40; i++) {
      await repeat(3, () => sleep(1000), 10);
      await repeat(1, fail);
      expect(breaker.state).toBe('closed');
    }
  });

  it.each([
    [{}, 1000, 250],
    [{}, 20_000, 2000],
    [{}, 600_000, 5000],
    [{ maxOpenMs: 1000 }, 20_000, 1000],
    [{ maxOpenMs: 100 }, 1000, 100],
  ])('with %o, waits after an outage of %d ms for %d ms', async (options, outageMs, expected) => {
    const { repeat, waitMs } = await withBreaker(options);
    await repeat(10, fail);
    await advance(outageMs);
    await repeat(1, fail);
    expect(await waitMs()).toBe(expected);
  });

  it.each([
    [2000, 1000],
    [600, 500],
    [0, 250],
  ])('after %d successes, waits %d ms for a busy caller, and starts over after closing', async (successes, ms) => {
    const { repeat, waitMs } = await withBreaker();
    await repeat(successes, succeed);
    await advance(11_000);
    await repeat(399 + 10, fail);
    await advance(20_000);
    await repeat(1, fail);
    expect(Math.abs((await waitMs()) - ms)).toBeLessThan(10);
    await advance(ms + 10);
    await repeat(100, succeed);
    await repeat(10, fail, 30);
    expect(await waitMs()).toBe(220);
  });

  it('probes again while a probe hangs, and closes on the newer one though the older has failed', async () => {
    const { call, repeat, breaker } = await withBreaker({}, { deadline: 1000 });
    await repeat(10, fail);
    await advance(250);
    await repeat(1, never, 800);
    const second = track(call(() => sleep(300)));
    await advance(200);
    expect([second.state, breaker.state]).toEqual(['pending', 'open']);
    await advance(100);
    expect(breaker.state).toBe('closed');
  });

  it.each([
    [{}, 5000, 1],
    [{}, 5001, 20],
    [{ openMs: 250 }, 5001, 1],
  ])('with %o, after %d ms with no calls, lets %d of a burst through', async (options, idleMs, passed) => {
    const { call, repeat } = await withBreaker(options);
    await repeat(10, fail);
    await advance(idleMs);
    const work = vi.fn(never);
    times(20, () => track(call(work)));
    await advance(1000);
    expect(work).toHaveBeenCalledTimes(passed);
  });

  it('stays closed when the slowest third of a fan-out times out together', async () => {
    const { repeat, breaker } = await withBreaker({}, { deadline: 500 });
    await repeat(100, () => sleep(300));
    await repeat(50, never);
    await advance(500);
    expect(breaker.state).toBe('closed');
  });

  it.each([
    [{}, [3, 1]],
    [{ minCalls: 10 }, [3, 3]],
  ])('with %o, gives two calls in a lasting outage %j attempts', async (options, attempts) => {
    const { call } = await withBreaker(options, { retry: true });
    const works = times(2, () => vi.fn(fail));
    for (const work of works) await settle(call(work)).then(() => advance(250));
    expect(works.map((work) => work.mock.calls.length)).toEqual(attempts);
  });

  it('is not closed by a probe once it has been forced open', async () => {
    const { repeat, breaker } = await withBreaker();
    await repeat(10, fail);
    await advance(250);
    await repeat(1, () => sleep(100));
    breaker.forceOpen();
    await advance(100);
    expect(breaker.state).toBe('open');
  });
});
