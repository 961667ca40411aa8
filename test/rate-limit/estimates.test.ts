import { describe, expect, it, vi } from 'vitest';
import { LearnedLimits } from '../../lib/policies/rate-limit/learning/learned-limits.js';
import { readQuotas } from '../../lib/policies/rate-limit/learning/quota-headers.js';
import { ServerQuota } from '../../lib/policies/rate-limit/learning/server-quota.js';
import { SlowStart } from '../../lib/policies/rate-limit/learning/slow-start.js';
import { Permit } from '../../lib/policies/rate-limit/permit.js';
import { SlidingWindow } from '../../lib/policies/rate-limit/sliding-window.js';
import { times } from '../support/time.js';

const sentAt = (startedAt: number, cost = 1) =>
  Object.assign(new Permit(cost, startedAt), { startedAt, state: 'started' as const });
const report = (fields: object = {}) => ({
  name: 'q',
  countsRequests: true,
  refills: false,
  limit: 100 as number | undefined,
  remaining: 50,
  resetMs: 10_000,
  ...fields,
});
const near = (value: number) => expect.closeTo(value, 6);

describe('a slow start', () => {
  it('lets 8 go unheard, and one more for each 5 that are let in', () => {
    const onLetIn = vi.fn();
    const start = new SlowStart(onLetIn);
    const room = (now: number) => {
      const added = [];
      while (start.waitMs(false, now) === 0) start.add(added[added.push(sentAt(now)) - 1]!);
      return added;
    };
    const first = room(100);
    expect([first.length, start.waitMs(false, 200)]).toEqual([8, 400]);
    start.age(599);
    expect(onLetIn).not.toHaveBeenCalled();
    start.age(600);
    start.noteLetIn(first[0]!, 600);
    expect([onLetIn.mock.calls.length, room(600).length]).toEqual([8, 9]);
    start.age(1100);
    start.restart();
    expect(room(1100)).toHaveLength(8);
  });

  it('learns nothing from a permit that never started, and can go one at a time', () => {
    const onLetIn = vi.fn();
    const start = new SlowStart(onLetIn);
    start.add(new Permit(1, 0));
    expect([start.waitMs(true, 0), start.waitMs(false, 0)]).toEqual([500, 0]);
    start.age(500);
    expect([start.waitMs(true, 0), onLetIn.mock.calls]).toEqual([0, []]);
  });
});

describe('a quota that the server reports', () => {
  function heard(fields: object = {}) {
    const quota = new ServerQuota(report(fields));
    const hear = (now: number, more: object, { permit = sentAt(now), accepted = true } = {}) =>
      quota.hear(report({ ...fields, ...more }), permit, accepted, now);
    hear(1000, {});
    return { quota, hear };
  }

  it('comes back whole at its reset, and in later windows after that', () => {
    const { quota } = heard({ windowMs: 60_000 });
    expect([10_999, 11_000].map((now) => quota.level(now))).toEqual([50, 100]);
    expect([50, 51, 150, 151].map((count) => quota.forecastMs(count, 0, 2000))).toEqual([0, 9000, 9000, 69_000]);
    expect([100, 101, 201].map((count) => quota.forecastMs(count, 0, 12_000))).toEqual([0, 60_000, 120_000]);
    expect([quota.priced, quota.memoryMs, heard({ resetMs: 5 }).quota.memoryMs]).toEqual([true, 60_000, 1000]);
  });

  it('comes back bit by bit if it is a bucket', () => {
    const { quota } = heard({ refills: true });
    expect([quota.level(3000), quota.holdMs(70, 0, 3000), quota.holdMs(100, 0, 11_000)]).toEqual([60, 2000, 0]);
  });

  it('is probed after a reset by a number that doubles', () => {
    const { quota } = heard({ remaining: 2 });
    expect([2, 3, 4, 10].map((count) => quota.holdMs(count, 0, 11_100))).toEqual([0, 0, 100, 500]);
    expect([2, 3].map((count) => quota.holdMs(count, 0, 10_000))).toEqual([0, 1000]);
  });

  it('is only lowered by an answer that was overtaken', () => {
    const { quota, hear } = heard();
    hear(1100, { remaining: 60 }, { permit: sentAt(999) });
    expect(quota.level(1100)).toBe(50);
    hear(1100, { remaining: 40 }, { permit: sentAt(999) });
    expect(quota.level(1100)).toBe(40);
    hear(1200, { remaining: 60 }, { permit: sentAt(1100) });
    expect(quota.level(1200)).toBe(60);
  });

  it('is taken to be the most that was seen, if no limit is stated', () => {
    const { quota, hear } = heard({ limit: undefined });
    hear(1100, { remaining: 10 });
    expect([quota.limit, heard({ limit: 5 }).quota.limit]).toEqual([51, 50]);
  });

  it.each([
    ['a later one within the rounding', { resetMs: 10_100 }, true, 11_000],
    ['one beyond the rounding', { resetMs: 10_101 }, true, 12_101],
    ['an earlier one', { resetMs: 8500 }, true, 10_500],
    ['that of a refusal', { resetMs: 9500 }, false, 11_500],
    ['that of a fuller quota', { resetMs: 9500, remaining: 51 }, true, 11_500],
    ['one that is days away', { resetMs: 1e9 }, true, 3_602_000],
  ])('weighs its reset against %s', (_, fields, accepted, resetAt) => {
    const { quota, hear } = heard();
    hear(2000, fields, { accepted });
    expect(quota.resetAt).toBe(resetAt);
  });

  it.each([
    [5000, 6000, 10_000],
    [5000, 4900, 4900],
    [11_000, 6000, 6000],
  ])('at %i, with a reset in %i, takes its window for %i', (now, resetMs, windowMs) => {
    const { quota, hear } = heard();
    hear(now, { resetMs });
    expect(quota.memoryMs).toBe(windowMs);
  });

  it('stays a window if it never said that it refills', () => {
    const { quota, hear } = heard({ remaining: 90, resetMs: 1000 });
    hear(1100, { remaining: 60, resetMs: 4000 });
    expect(quota.level(1500)).toBe(60);
  });

  it('is charged for an attempt that brought no report', () => {
    const { quota } = heard({ remaining: 1 });
    expect(quota.isShortFor(sentAt(0, 5))).toBe(false);
    times(2, () => quota.charge(sentAt(0, 5)));
    expect([quota.level(1000), quota.isShortFor(sentAt(0))]).toEqual([0, true]);
  });

  it('learns the price of a permit in tokens, and leaves room for two more attempts', () => {
    const { quota, hear } = heard({ countsRequests: false, limit: 1000, remaining: 1000 });
    const priced = times(
      5,
      (n) => (hear(1000, { remaining: 900 - 100 * n }, { permit: sentAt(1000, 10) }), quota.priced),
    );
    expect(priced).toEqual([false, false, false, false, true]);
    expect([29, 31].map((cost) => quota.isShortFor(sentAt(0, cost)))).toEqual([false, true]);
    expect([29, 31].map((cost) => quota.holdMs(1, cost, 1000))).toEqual([0, 10_000]);
    expect([1, 2].map((attempts) => quota.holdMs(attempts, 200, 1000))).toEqual([10_000, 20_000]);
    expect([500, 501, 9000].map((cost) => quota.forecastMs(2, cost, 1000))).toEqual([0, 10_000, 20_000]);
    quota.charge(sentAt(0, 3));
    expect(quota.level(1000)).toBeCloseTo(470);
  });

  it.each([
    ['a refusal', {}, { accepted: false }],
    ['another quota', { limit: 200 }, {}],
    ['an answer that was overtaken', { remaining: 90 }, { permit: sentAt(0) }],
  ])('takes no price from %s', (_, fields, how) => {
    const { quota, hear } = heard({ countsRequests: false });
    hear(1000, { remaining: 10, ...fields }, how);
    expect(quota.holdMs(2, 1000, 1000)).toBe(0);
  });

  it.each([
    ['moves away as it drains', 60, 4000, true],
    ['stays put', 60, 900, false],
    ['stays put, before a quarter has drained', 66, 900, true],
  ])('is a bucket or not, if its reset %s', (_, remaining, resetMs, refills) => {
    const { quota, hear } = heard({ refills: true, remaining: 90, resetMs: 1000 });
    hear(1100, { remaining, resetMs });
    expect(quota.level(1500) > remaining).toBe(refills);
  });
});

describe('all that is learned of a server', () => {
  function learner(guessing = true) {
    const learned = new LearnedLimits(guessing);
    const send = (now: number, cost = 1) => {
      const permit = sentAt(now, cost);
      learned.take(permit);
      return permit;
    };
    const hear = (now: number, verdict: any, quotas: object[] = [], retryAfterMs?: number) =>
      learned.hear(send(now), { verdict, quotas: quotas.map(report), retryAfterMs }, now);
    return { learned, send, hear };
  }

  it('shows the quota with the smallest share left, of 8 at most, until it is forgotten', () => {
    const { learned, hear } = learner();
    hear(0, 'accepted', [{ limit: 10, remaining: 5 }, { name: 'b', limit: 1000, remaining: 100 }, { name: 'c' }]);
    expect(learned.tightest(0)).toEqual({ limit: 1000, remaining: 100 });
    learned.forget();
    hear(
      0,
      'throttled',
      times(9, (n) => ({ name: `${n}`, remaining: 50 - n })),
    );
    expect(learned.tightest(0)?.remaining).toBe(43);
  });

  it('counts unanswered attempts against a quota, but not those that were given back', () => {
    const { learned, send, hear } = learner();
    hear(0, 'accepted', [{ remaining: 2 }]);
    const [first] = [send(0), send(0)];
    expect([learned.holdMs(1, 0), learned.forecastMs(1, 1, 0)]).toEqual([10_000, 10_000]);
    learned.giveBack(first);
    expect([learned.holdMs(1, 0), learned.forecastMs(1, 1, 0), learned.forecastMs(2, 2, 0)]).toEqual([0, 0, 10_000]);
  });

  it('counts their cost against a quota of tokens', () => {
    const { learned, send, hear } = learner(false);
    [50, 49].forEach((remaining) => hear(0, 'accepted', [{ countsRequests: false, remaining }]));
    const [small] = [send(0, 10), send(0, 30)];
    const waits = (cost: number) => [learned.holdMs(cost, 0), learned.forecastMs(1, cost + 2, 0)];
    expect([...waits(7), ...waits(8)]).toEqual([0, 0, 10_000, 10_000]);
    learned.giveBack(small);
    expect([...waits(17), ...waits(18)]).toEqual([0, 0, 10_000, 10_000]);
  });

  it('charges a quota that an answer leaves out, and drops it after its reset', () => {
    const { learned, hear } = learner();
    hear(0, 'accepted', [{}]);
    hear(1, 'accepted', [{ name: 'other', remaining: 100, resetMs: 1 }]);
    expect(learned.tightest(1)?.remaining).toBe(49);
    hear(10_000, 'silent');
    expect(learned.tightest(10_000)).toBeDefined();
    hear(10_000, 'accepted');
    expect(learned.tightest(10_000)).toBeUndefined();
  });

  it.each([
    [{ remaining: 0 }, 2000, 2000],
    [{ remaining: 0 }, undefined, 10_000],
    [{ remaining: 1 }, 2000, 10_000],
    [{ remaining: 0, refills: true, limit: 2 }, 2000, 10_000],
  ])('with %j and a Retry-After of %s, expects room for two in %i ms', (fields, retryAfterMs, waitMs) => {
    const { learned, hear } = learner(false);
    hear(0, 'throttled', [fields], retryAfterMs);
    expect(learned.forecastMs(2, 2, 0)).toBe(waitMs);
  });

  it.each([
    [true, 'throttled', [], 9],
    [true, 'throttled', [{}], 9],
    [true, 'throttled', [{ remaining: 0, resetMs: 0 }], 9],
    [true, 'throttled', [{ remaining: 0 }, { name: 'b' }], undefined],
    [true, 'silent', [], undefined],
    [false, 'throttled', [], undefined],
  ])('guesses a rate only from 429s that nothing explains, case %#', (guessing, verdict, quotas, perSecond) => {
    const { learned, hear } = learner(guessing);
    times(3, () => hear(0, verdict, quotas));
    expect(learned.perSecond).toEqual(perSecond && near(perSecond));
  });

  it('pauses for an hour at most, and forgets a rate that is stale', () => {
    const { learned, hear } = learner();
    expect(hear(0, 'throttled', [], 1e9)).toBe(3_600_000);
    expect([learned.holdMs(1, 4_000_000), learned.perSecond]).toEqual([0, undefined]);
  });

  it.each([
    ['nothing', true, undefined, 500],
    ['nothing, with numbers of its own', false, undefined, 0],
    ['a quota of requests', true, {}, 0],
    ['a quota of tokens at no known price', true, { countsRequests: false }, 500],
  ])('starts slowly or not, when it knows %s', (_, guessing, quota, holdMs) => {
    const { learned, send, hear } = learner(guessing);
    if (quota) hear(0, 'accepted', [quota]);
    times(8, () => send(0));
    expect(learned.holdMs(1, 0)).toBe(holdMs);
  });

  it('sends one at a time after a 429, until one is accepted', () => {
    const { learned, send, hear } = learner();
    times(3, () => hear(0, 'throttled'));
    send(1000);
    expect([learned.holdMs(1, 1200), learned.holdMs(1, 1500)]).toEqual([300, 0]);
  });

  it('writes off attempts that hang for a window, and then probes until a newer one is answered', () => {
    const { learned, send, hear } = learner(false);
    hear(0, 'accepted', [{ limit: 4, remaining: 4, refills: true }]);
    times(4, () => send(100));
    expect([learned.holdMs(1, 10_099), learned.holdMs(1, 10_100)]).toEqual([10_000, 0]);
    send(10_100);
    hear(10_100, 'silent');
    expect(learned.holdMs(1, 10_150)).toBe(150);
    hear(10_100, 'accepted', [{ limit: 4, remaining: 3, refills: true }]);
    expect(learned.holdMs(1, 10_150)).toBe(0);
  });
});

describe('headers that report a quota', () => {
  const date = 'Fri, 01 Jan 2027 00:00:00 GMT';
  const resetOf = (reset: string) =>
    readQuotas({ date, 'x-rate-limit-remaining': '1', 'x-rate-limit-reset': reset })[0]?.resetMs;
  const plain = { countsRequests: true, refills: false };

  it.each([
    ['1.5', 1500],
    ['999999999', 999_999_999_000],
    ['1000000000', 0],
    ['1798761630', 30_000],
    ['1000000000000', 0],
    ['1798761600250', 250],
    ['2027-01-01T00:00:10.5Z', 10_500],
    ['2027-01-01T01:00:10+01:00', 10_000],
    ['10h12m13.5s250ms', 36_733_750],
    ...['', 'soon', 'in 1s', '1s later', ' x2027-01-01T00:00:10Z', '2027-01-01T00:00:10'].map((text) => [
      text,
      undefined,
    ]),
  ] as [string, number?][])('a reset of %j is in %s ms', (text, ms) => expect(resetOf(text)).toBe(ms));

  it('are read in each dialect', () => {
    const headers = {
      ratelimit: '"a";r=0;t=2, "b";r=3, "c";r=1;t=1, "d";r=-1;t=1, "e";r=4;t=5',
      'ratelimit-policy': '"b";q=9;w=60;qu="content-bytes", "a";q=5, "c";q=1;qu="concurrent-requests"',
      'ratelimit-remaining': '1',
      'ratelimit-reset': '2',
      'ratelimit-limit': '3',
      'x-ratelimit-remaining-tokens': '7',
      'x-ratelimit-reset-tokens': '1s',
      'anthropic-ratelimit-requests-remaining': '7',
      'anthropic-ratelimit-requests-limit': '8',
      'anthropic-ratelimit-requests-reset': '1',
    };
    expect(readQuotas(headers)).toEqual([
      { ...plain, name: 'ratelimit a', limit: 5, remaining: 0, resetMs: 2000 },
      {
        ...plain,
        name: 'ratelimit b',
        countsRequests: false,
        limit: 9,
        remaining: 3,
        resetMs: 60_000,
        windowMs: 60_000,
      },
      { ...plain, name: 'ratelimit e', remaining: 4, resetMs: 5000 },
      { ...plain, name: 'ratelimit-remaining', limit: 3, remaining: 1, resetMs: 2000 },
      { ...plain, name: 'tokens', countsRequests: false, remaining: 7, resetMs: 1000 },
      { ...plain, name: 'requests', refills: true, limit: 8, remaining: 7, resetMs: 1000 },
    ]);
    expect(readQuotas({ ratelimit: 'limit=9, remaining=5, reset=3' })).toEqual([
      { ...plain, name: 'ratelimit', limit: 9, remaining: 5, resetMs: 3000 },
    ]);
  });

  it.each(['tokens', 'input-tokens', 'output-tokens'])('include Anthropic’s %s', (unit) => {
    const headers = { [`anthropic-ratelimit-${unit}-remaining`]: '1', [`anthropic-ratelimit-${unit}-reset`]: '1' };
    expect(readQuotas(headers)).toMatchObject([{ name: unit, countsRequests: false }]);
  });

  it.each([
    [{ ratelimit: '"a";r=1;t=1', age: '0' }, 1],
    [{ ratelimit: '"a";r=1;t=1', age: '5' }, 0],
    [{ ratelimit: 'limit=0, remaining=0, reset=1' }, 0],
    [{ ratelimit: 'remaining="5", reset=1' }, 0],
    [{ ratelimit: '"a";r=1' }, 0],
    [{ ratelimit: '???' }, 0],
    [{ ratelimit: `"${'a'.repeat(1990)}";r=1;t=1` }, 1],
    [{ ratelimit: `"${'a'.repeat(1991)}";r=1;t=1` }, 0],
    [{ ratelimit: times(9, (n) => `"${n}";r=1;t=1`).join() }, 8],
  ])('are left out if they are stale, malformed or too many, case %#', (headers, count) => {
    expect(readQuotas(headers)).toHaveLength(count);
  });
});

it('the log of a window merges close starts, and says when each permit comes free', () => {
  const window = new SlidingWindow(10_000);
  expect(window.emptyAt).toBe(-Infinity);
  [100, 109, 110, 500].forEach((at) => window.add(1, at));
  const waits = [1, 2, 3, 4, 5, 8, 9].map((permits) => window.waitMs(permits, 4, 1000));
  expect(waits).toEqual([9109, 9109, 9110, 9500, 19_109, 19_500, 29_109]);
  expect([window.emptyAt, ...[10_108, 10_109, 10_500].map((now) => window.used(now))]).toEqual([10_500, 4, 2, 0]);
});
