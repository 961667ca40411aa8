import { describe, expect, it } from 'vitest';
import { AdaptiveLimit } from '../../lib/policies/bulkhead/adaptive/adaptive-limit.js';
import { Baseline } from '../../lib/policies/bulkhead/adaptive/baseline.js';
import { Batch } from '../../lib/policies/bulkhead/adaptive/batch.js';
import { causeOf } from '../../lib/policies/bulkhead/adaptive/cause.js';
import { Cut } from '../../lib/policies/bulkhead/adaptive/cut.js';
import { MethodLoad } from '../../lib/policies/bulkhead/adaptive/method-load.js';
import { Scouts } from '../../lib/policies/bulkhead/adaptive/scouts.js';
import { SlowRun } from '../../lib/policies/bulkhead/adaptive/slow-run.js';
import { Stall } from '../../lib/policies/bulkhead/adaptive/stall.js';
import type { Ending } from '../../lib/policies/bulkhead/limit.js';
import { times } from '../support/time.js';

const sample = (startedAt: number, ms: number, ending: Ending = 'answered', inFlight = 3) => ({
  startedAt,
  ms,
  ending,
  inFlight,
  allowedMs: Infinity,
});
const near = (value: number) => expect.closeTo(value, 6);

/** Attempts that started 100 ms apart, from 1000. */
function batchOf(latencies: number[], ending: Ending = 'answered') {
  const batch = new Batch();
  latencies.forEach((ms, n) => batch.add(sample(1000 + 100 * n, ms, ending)));
  return batch;
}

describe('a batch of attempts', () => {
  it('has the slope and the standard error of least squares', () => {
    expect(batchOf([100, 300, 200, 400])).toMatchObject({ count: 4, meanMs: 250, meanInFlight: 3, firstEndedAt: 1100 });
    expect(batchOf([100, 300, 200, 400]).trend).toEqual({ slope: near(0.8), error: near(Math.sqrt(0.18)) });
    expect(batchOf([100, 200, 300]).trend).toEqual({ slope: near(1), error: near(0) });
  });

  it('has no trend with two attempts, or if all started together', () => {
    const together = new Batch();
    [1, 2, 3].forEach((ms) => together.add(sample(0, ms)));
    for (const { trend } of [together, batchOf([1, 2])]) expect(trend).toEqual({ slope: 0, error: Infinity });
  });

  it('is mostly unanswered from a half', () => {
    const batch = batchOf([1, 1]);
    const verdicts = times(2, () => (batch.add(sample(0, 1, 'timed-out')), batch.mostlyUnanswered));
    expect(verdicts).toEqual([false, true]);
  });

  it.each([
    ['climbing', [1000, 1040, 1080], 0, 'load'],
    ['level', [1000, 1020, 1040], 0, 'own-latency'],
    ['noisy, and young', [1000, 1300, 1000], 1099, undefined],
    ['noisy, and as old as its latency', [1000, 1300, 1000], 1100, 'own-latency'],
    ['a little noisy', [1000, 1030, 1000], 0, 'own-latency'],
    ['too noisy by a little', [1000, 1040, 1000], 0, undefined],
    ['falling from very high, as after a pause', [1700, 1600, 1500], 0, 'load'],
    ['falling', [1600, 1500, 1400], 0, 'own-latency'],
    ['very high and level', [2000, 2000, 2000], 0, 'own-latency'],
  ])('whose latency is %s has its cause', (_, latencies, ageMs, cause) => {
    const run = batchOf(latencies);
    expect(causeOf(run, run.firstEndedAt + ageMs, 500)).toBe(cause);
  });

  it('with a timeout is put down to load', () => expect(causeOf(batchOf([1], 'timed-out'), 0, 500)).toBe('load'));
});

describe('a cut', () => {
  it.each([
    ['aims below the slow latency', batchOf([1100]), 10, 0.5],
    ['takes 40% at least', batchOf([500]), 10, 0.6],
    ['allows for a queue that grows', batchOf([1000, 1100, 1200]), 10, 0.25],
    ['leaves a quarter after timeouts', batchOf([1100], 'timed-out'), 10, 0.25],
    ['leaves the dependency no idler than its baseline', batchOf([1100]), 770, 0.7],
    ['takes a quarter even so', batchOf([1100]), 1100, 0.75],
  ])('%s', (_, before, baselineMs, share) => {
    expect(new Cut(before, 0, 1000, baselineMs, 0).share).toBeCloseTo(share);
  });

  it.each([
    [750, 'answered', false],
    [800, 'answered', true],
    [1500, 'answered', true],
    [1600, 'answered', false],
    [1100, 'timed-out', false],
  ] as const)('by half, from 1100 ms to %i (%s), changed nothing: %s', (ms, ending, changedNothing) => {
    const cut = new Cut(batchOf([1100]), 5000, 1000, 10, 0);
    expect([cut.add(sample(4999, 1100)), cut.add(sample(5000, ms, ending))]).toEqual([false, true]);
    expect(cut.changedNothing).toBe(changedNothing);
  });
});

describe('the baseline', () => {
  function from(...latencies: number[]) {
    const baseline = new Baseline();
    for (const ms of latencies) {
      baseline.startAt(ms);
      baseline.noteAnswer(ms, 1000, 1000, false);
    }
    return baseline;
  }

  it('is the mean of the first three answers, and falls with the recent mean', () => {
    expect([from(100, 200, 300, 900).ms, from(100, 100, 100, 20).ms]).toEqual([200, 80]);
    expect(from(...times(20, () => 100), 0).ms).toBe(90);
  });

  it.each([
    [1500, 110],
    [9000, 120],
  ])('drifts up with time while all is calm', (now, ms) => {
    const baseline = from(100, 100, 100);
    baseline.noteAnswer(500, now, 1000, true);
    expect(baseline.ms).toBe(ms);
  });

  it('sets what is slow by the spare time, a second, or twice itself', () => {
    expect([from(100).slowMs(600), from(100).slowMs(Infinity), from(800).slowMs(Infinity)]).toEqual([300, 1000, 1600]);
  });

  it('is never slow within its usual jitter', () => {
    const baseline = from(100, 100, 100);
    const slowMs = [140, 900].map((ms) => (baseline.noteAnswer(ms, 1000, 1000, true), baseline.slowMs(100)));
    expect(slowMs).toEqual([near(103), near(110.35)]);
  });

  it('suspects a queue for 20 latencies after an overload', () => {
    const baseline = from(100);
    baseline.noteOverload(batchOf([500]), 1000);
    expect([10_999, 11_000].map((now) => baseline.suspectsQueue(batchOf([500]), now))).toEqual([true, false]);
  });

  it('suspects one if latency creeps on while a raise is on trial', () => {
    const baseline = from(900);
    const suspects = (ms: number, now: number) => baseline.suspectsQueue(batchOf([ms]), now);
    expect(suspects(1000, 0)).toBe(false);
    baseline.raiseTo(batchOf([1000]), 1000);
    baseline.noteAnswer(1001, 1000, 1000, true);
    expect([suspects(1199, 20_999), suspects(1200, 20_999), suspects(1199, 21_000)]).toEqual([true, false, false]);
  });

  it.each([
    [2000, 2000, 100, true],
    [21_000, 21_000, 1000, true],
    [2000, 42_000, 2000, false],
  ])('takes back the raises that are on trial at a cut, case %#', (raisedAt, cutAt, ms, isWary) => {
    const baseline = from(100);
    baseline.raiseTo(batchOf([1000]), 1000);
    baseline.raiseTo(batchOf([2000]), raisedAt);
    baseline.noteSlowness(batchOf([5000]), cutAt);
    expect([baseline.ms, baseline.suspectsQueue(batchOf([5000]), cutAt)]).toEqual([ms, isWary]);
  });

  it.each([
    [true, 2, false],
    [true, 1, true],
    [false, 2, true],
  ])('ends a trial if latency halves by itself, case %#', (isCalm, answers, isWary) => {
    const baseline = from(100);
    baseline.raiseTo(batchOf([1000]), 1000);
    times(answers, () => baseline.noteAnswer(0, 1000, 1000, isCalm));
    baseline.noteSlowness(batchOf([5000]), 1000);
    expect(baseline.suspectsQueue(batchOf([5000]), 1000)).toBe(isWary);
  });
});

describe('a run of slow attempts', () => {
  function lengthOf(run: SlowRun, inFlight: number, ending: Ending = 'answered', apartMs = 100) {
    for (let count = 1; ; count++)
      if (run.noteSlow(sample(count * apartMs, 2000, ending, inFlight), count * apartMs + 2000, 1000)) return count;
  }

  it('is a sign when it is as long as the calls in flight, from 3 to 8', () => {
    expect([1, 5, 50].map((inFlight) => lengthOf(new SlowRun(), inFlight))).toEqual([3, 5, 8]);
  });

  it('must last a fifth of the slow latency, unless it is of timeouts', () => {
    expect([lengthOf(new SlowRun(), 1, 'answered', 10), lengthOf(new SlowRun(), 1, 'timed-out', 10)]).toEqual([21, 3]);
  });

  it.each([
    [1, 3, true, 7],
    [1, 3, false, 3],
    [9, 1, true, 16],
    [1, 199, true, 3],
  ])('must be beyond chance after %i slow and %i fast', (slow, fast, isCalm, length) => {
    const run = new SlowRun();
    times(slow, () => run.noteSlow(sample(0, 2000), 2000, 1000));
    times(fast, () => run.noteFast(sample(0, 1), isCalm));
    expect(lengthOf(run, 1)).toBe(length);
  });

  it('leaves out an attempt that a later one overtook, and counts it as chance', () => {
    const run = new SlowRun();
    [50, 10].forEach((startedAt) => run.noteFast(sample(startedAt, 1), true));
    expect([run.excuses(sample(50, 2000)), run.excuses(sample(49, 2000)), lengthOf(run, 1)]).toEqual([false, true, 9]);
  });
});

describe('a stall', () => {
  function stalled() {
    const stall = new Stall();
    stall.noteTrouble(batchOf([100], 'timed-out'), 0);
    return stall;
  }

  it('is timeouts alone, and ends well at a fast answer', () => {
    const slow = new Stall();
    expect([slow.isOn, slow.longestRestMs, slow.noteAnswer(1, 0, 50)]).toEqual([false, Infinity, false]);
    slow.noteTrouble(batchOf([100]), 0);
    const stall = stalled();
    expect([slow.isOn, stall.isOn, stall.longestRestMs]).toEqual([false, true, 500]);
    expect([stall.noteAnswer(50, 1000, 50), stall.isOn]).toEqual([true, false]);
  });

  it('excuses the answers that waited it out, and no later ones', () => {
    const stall = stalled();
    expect([stall.noteAnswer(900, 1000, 50), stall.longestRestMs]).toEqual([false, 0]);
    expect([101, 100].map((ms) => (stall.noteAnswer(ms, 1100, 50), stall.isOn))).toEqual([true, false]);
  });

  it('is an overload if it comes again within 20 timeouts', () => {
    const stall = stalled();
    stall.noteAnswer(1, 1000, 50);
    const again = [3000, 3001].map((now) => (stall.noteTrouble(batchOf([100], 'timed-out'), now), stall.isOn));
    expect(again).toEqual([false, true]);
  });
});

it.each([
  [0, [1100, 2100, 4100, 8100]],
  [1000, [2100, 4100, 8100]],
])('scouts go ever more rarely past slots that are usually silent for %i ms', (usualMs, expected) => {
  const scouts = new Scouts();
  const admitted = (from: number) => times(100, (n) => from + n * 100).filter((now) => scouts.admit(now, usualMs));
  expect(admitted(100)).toEqual(expected);
  scouts.recall();
  expect(admitted(20_100)).toEqual(expected.map((at) => at + 20_000));
});

describe('a method’s part in a bulkhead', () => {
  it('knows its latency from its answers alone', () => {
    const load = new MethodLoad();
    load.record(sample(0, 900, 'timed-out'));
    expect([load.neededMs, load.bestMs]).toEqual([0, 0]);
    [100, 300].forEach((ms) => load.record(sample(0, ms)));
    expect([load.neededMs, load.bestMs]).toEqual([260, 100]);
  });

  it('has its share at 25 slots, the least limit, or twice what it had at its last answer', () => {
    const load = new MethodLoad();
    times(25, () => load.enter(0));
    expect([load.hasItsShare(1), load.hasItsShare(26)]).toEqual([true, false]);
    load.record(sample(0, 1));
    times(25, () => load.enter(0));
    expect([load.hasItsShare(1), load.leave(), load.hasItsShare(1)]).toEqual([true, undefined, false]);
  });

  it.each([
    [10, 1000],
    [500, 2000],
  ])('with a latency of %i ms, hangs once others have been answered for %i', (ms, silenceMs) => {
    const load = new MethodLoad();
    load.record(sample(0, ms));
    times(24, (n) => load.enter(5000 + n));
    const hogs = (afterMs: number, now = 9000) => load.isHogging(5000 + afterMs, now, 1);
    expect(hogs(9000)).toBe(false);
    load.enter(6000);
    expect([hogs(silenceMs), hogs(silenceMs + 1), hogs(9000, 10_000)]).toEqual([false, true, false]);
  });
});

describe('a limit that tunes itself', () => {
  /** Its baseline is 100 ms, so an answer is slow above a second. */
  function tuned(bounds = {}) {
    const limit = new AdaptiveLimit({ minLimit: 0.2, maxLimit: 1000, ...bounds });
    const state = { now: 0 };
    const end = (
      ms: number,
      { ending = 'answered' as Ending, inFlight = 20, demand = 1, methodMs = 0, after = ms } = {},
    ) => {
      state.now += after;
      limit.record(sample(state.now - ms, ms, ending, inFlight), demand, methodMs);
      return limit.value;
    };
    times(3, () => end(100));
    const timeOut = (count = 8, inFlight = 20) =>
      times(count, () => end(2000, { ending: 'timed-out', inFlight })).at(-1);
    /** Ever slower answers, which cut 20 slots to 4. */
    const overload = () => times(8, (n) => end(1100 + n * 50, { after: n === 0 ? 1100 : 100 })).at(-1);
    return { limit, state, end, timeOut, overload };
  }

  it('grows by 7 an answer, to twice the demand and within its bounds', () => {
    const { limit, end } = tuned({ maxLimit: 45 });
    expect(limit.reason).toBeUndefined();
    expect([...times(3, () => end(1000, { demand: 20 })), end(100, { demand: 99 }), end(100)]).toEqual([
      32, 39, 40, 45, 45,
    ]);
    expect(limit.reason).toBe('demand');
  });

  it.each([
    ['failed', 1],
    ['failed', 2000],
    ['abandoned', 1000],
  ] as const)('learns nothing from attempts that %s after %i ms', (ending, ms) => {
    const { end } = tuned();
    expect(times(20, () => end(ms, { ending, demand: 99 })).at(-1)).toBe(25);
  });

  it('gives up the slots that 10 s have not needed', () => {
    const { limit, end } = tuned();
    times(10, () => end(100, { demand: 40 }));
    const values = [
      [9000, 1],
      [5000, 20],
      [4999, 1],
      [1, 1],
      [10_000, 1],
    ].map(([after, demand]) => end(1, { after, demand }));
    expect([...values, limit.reason]).toEqual([80, 80, 80, 40, 25, 'idle']);
  });

  it.each([
    [1001, 2002, 32],
    [1001, 2003, 25],
    [1000, 2000, 25],
  ])('grows for a method whose best is %i ms, at %i ms, to %i', (methodMs, ms, value) => {
    const { end } = tuned();
    expect(end(ms, { methodMs, demand: 99 })).toBe(value);
  });

  it('grows at a slow answer that a later one overtook, but not at such a timeout', () => {
    const { end } = tuned();
    expect([end(2000, { after: 0, demand: 99, ending: 'timed-out' }), end(2000, { after: 0, demand: 99 })]).toEqual([
      25, 32,
    ]);
  });

  it('falls to a quarter of the calls in flight at timeouts, and is back at the first fast answer', () => {
    const { limit, end, timeOut } = tuned();
    end(100, { demand: 99 });
    expect([timeOut(7), timeOut(1), limit.reason]).toEqual([32, 5, 'timeouts']);
    expect([timeOut(4, 5), timeOut(1, 5)]).toEqual([5, 1]);
    expect([end(100), limit.reason]).toEqual([32, 'recovered']);
  });

  it('rests its last slot, for half a second at most in a stall', () => {
    const { limit, state, timeOut } = tuned();
    timeOut(3, 1);
    expect([limit.value, limit.restsUntil - state.now]).toEqual([1, 500]);
    limit.setBounds({ minLimit: 4, maxLimit: 9 });
    expect([limit.value, limit.restsUntil, limit.reason]).toEqual([4, 0, undefined]);
  });

  it('forgets its cuts when no one has called for 10 s', () => {
    const { limit, state, timeOut } = tuned();
    const arrive = (afterMs: number, active = 0) => {
      state.now += afterMs;
      return limit.noteArrival(active, { now: () => state.now, random: () => 0 });
    };
    expect(arrive(10_000)).toBe(false);
    timeOut(3, 1);
    expect([arrive(9999), arrive(9999), arrive(10_000, 1), limit.value]).toEqual([false, false, false, 1]);
    expect([arrive(10_000), limit.value, limit.restsUntil, limit.reason]).toEqual([true, 25, 0, 'recovered']);
  });

  it('takes level latency for the new baseline', () => {
    const { end } = tuned();
    expect(times(8, () => end(1500, { demand: 99 })).at(-1)).toBe(25);
    expect(end(2900, { demand: 99 })).toBe(32);
  });

  it('is cut by latency that climbs, and then grows by 3 at most, while there is room in the latency', () => {
    const { limit, end, overload } = tuned();
    expect([overload(), limit.reason]).toEqual([4, 'latency']);
    const busy = { demand: 99 };
    expect([end(100, busy), end(375, busy), end(900, busy)]).toEqual([7, 8, 8]);
    expect([end(100, { demand: 5 }), end(250, { ...busy, inFlight: 4 })]).toEqual([10, 12]);
  });

  it.each([
    [99, 10],
    [1, 14],
  ])('stays careful while the demand of %i is above it', (demand, value) => {
    const { end, overload } = tuned();
    overload();
    end(100, { demand: 99 });
    end(1000, { demand, after: 9000 });
    expect(end(100, { demand: 9, after: 9000 })).toBe(value);
  });

  it('judges a cut by a full set of later attempts, and undoes two that changed nothing', () => {
    const { limit, end, overload } = tuned();
    overload();
    expect(end(1275, { after: 0, inFlight: 4 })).toBe(4);
    expect(times(4, () => end(1275, { inFlight: 4 }))).toEqual([4, 4, 4, 1]);
    expect([end(1275, { inFlight: 1 }), limit.reason]).toEqual([25, 'recovered']);
  });

  it('takes even level latency for a queue while it is careful', () => {
    const { end, overload } = tuned();
    overload();
    end(100, { demand: 99 });
    expect(times(7, () => end(1100, { inFlight: 7, demand: 99 })).slice(-2)).toEqual([7, 3]);
  });

  it('does not excuse a timeout for its method’s being slow', () => {
    const { end } = tuned();
    expect(times(8, () => end(2000, { ending: 'timed-out', methodMs: 1500 })).at(-1)).toBe(5);
  });

  it('starts within its bounds', () => {
    const bounded = [
      { minLimit: 30, maxLimit: 99 },
      { minLimit: 1, maxLimit: 9 },
    ];
    expect(bounded.map((bounds) => new AdaptiveLimit(bounds).value)).toEqual([30, 9]);
  });

  it('keeps a cut that helped', () => {
    const { end, overload } = tuned();
    overload();
    expect(times(5, () => end(300, { inFlight: 4, demand: 99 }))).toEqual([4, 4, 4, 5, 7]);
  });
});
