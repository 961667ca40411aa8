import { describe, expect, it, vi } from 'vitest';
import { Failure } from '../../lib/core/outcome.js';
import { Breaker } from '../../lib/policies/breaker/breaker.js';
import { resolveBreaker } from '../../lib/policies/breaker/breaker.options.js';
import { Reason } from '../../lib/policies/breaker/reason.js';
import { waitMs } from '../../lib/policies/breaker/waiting.js';
import { Bulkhead } from '../../lib/policies/bulkhead/bulkhead.js';
import { resolveBulkhead } from '../../lib/policies/bulkhead/bulkhead.options.js';
import { Ticket } from '../../lib/policies/bulkhead/slot.js';
import { HedgeAllowance } from '../../lib/policies/hedge/allowance.js';
import { Latencies } from '../../lib/policies/hedge/latencies.js';
import { RetryBudget } from '../../lib/policies/retry/budget.js';
import { resolveBudget } from '../../lib/policies/retry/budget.options.js';
import { Waiter, WaitingRoom } from '../../lib/policies/waiting/waiting-room.js';
import { systemClock } from '../../lib/support/clock.js';
import { Timers } from '../../lib/support/timers.js';
import { advance, fakeClock, times } from '../support/time.js';

// The state machines at their exact limits, which a whole application reaches only by chance.
function newClock() {
  const clock = { time: 1000, now: () => clock.time, random: () => 0 };
  return clock;
}
const near = (value: number) => expect.closeTo(value, 6);

describe('a breaker', () => {
  function breakerOf(options = {}) {
    const clock = newClock();
    const breaker = new Breaker(resolveBreaker(options, 'here'), clock, () => undefined);
    const end = (permit: any, verdict: any, hungForMs?: number) =>
      breaker.record(permit, verdict, clock.time, hungForMs);
    const run = (verdict: string, count = 1, afterMs = 0, hungForMs?: number) => {
      times(count, () => ((clock.time += afterMs), end(breaker.admit(), verdict, hungForMs)));
      return breaker.state;
    };
    const probe = () => ((clock.time += breaker.openForMs), breaker.admit());
    return { clock, breaker, end, run, probe };
  }

  it.each([
    [1, 9, 'closed'],
    [1, 10, 'open'],
    [38, 63, 'closed'],
    [38, 64, 'open'],
  ])('with %i successes and %i sudden failures is %s', (successes, failures, state) => {
    const { run } = breakerOf();
    run('success', successes);
    expect(run('failure', failures)).toBe(state);
  });

  it.each([
    [249, 0, 'closed'],
    [250, 0, 'open'],
    [250, 9, 'open'],
    [250, 10, 'closed'],
  ])('with 10 failures in a row over %i ms, and %i attempts under way, is %s', (ms, pending, state) => {
    const { breaker, run } = breakerOf();
    run('success', 100);
    times(pending, () => breaker.admit());
    expect([run('failure', 9), run('failure', 1, ms)]).toEqual(['closed', state]);
  });

  it('counts attempts under way as successes to come', () => {
    const { breaker, run } = breakerOf();
    times(3, () => breaker.admit());
    expect([run('failure', 12), run('failure')]).toEqual(['closed', 'open']);
  });

  it('gives attempts under way the benefit of the doubt, unless others have timed out', () => {
    const { breaker, run } = breakerOf();
    times(3, () => breaker.admit());
    expect([run('failure', 10), run('failure', 1, 0, 1)]).toEqual(['closed', 'open']);
  });

  it.each([
    [6000, 500],
    [4000, 400],
  ])('dates an outage from the start of a hang, but not before a success %i ms ago', (agoMs, openForMs) => {
    const { breaker, run } = breakerOf({ minCalls: 1 });
    run('success');
    run('failure', 1, agoMs, 5000);
    expect(breaker.openForMs).toBe(openForMs);
  });

  it('waits a tenth of the outage for a probe, and down to a fortieth for a busy caller', () => {
    const settings = resolveBreaker({}, 'here');
    const after = (ms: number, calls: number) => waitMs({ since: 1000, doublings: 0 }, 1000 + ms, settings, calls);
    expect([after(0, 0), after(20_000, 0), after(20_000, 400), after(20_000, 9999), after(1e6, 0)]).toEqual([
      250, 2000, 1000, 500, 5000,
    ]);
  });

  it('counts what a fleet needs, and the calls of an outage', () => {
    const { breaker, clock, run, end, probe } = breakerOf({ minCalls: 2 });
    run('success');
    run('failure');
    times(399, () => breaker.admit());
    clock.time += 20_000;
    end(probe(), 'failure');
    expect([breaker.openForMs, breaker.failuresInARow]).toEqual([1000, 0]);
    end(probe(), 'neutral');
    expect([breaker.state, breaker.totals]).toEqual([
      'half-open',
      { calls: 2, failures: 1, asked: 401, failedProbes: 1 },
    ]);
  });

  it('has no place for another probe until the last has hung for its wait', () => {
    const { breaker, clock, run, probe } = breakerOf({ minCalls: 1, openMs: 700 });
    run('failure');
    expect([breaker.readyInMs, breaker.forced]).toEqual([700, false]);
    probe();
    expect([699, 1].map((ms) => ((clock.time += ms), breaker.readyInMs))).toEqual([Infinity, 0]);
  });

  it('lets in only the probes that it still needs', () => {
    const { breaker, run, end, probe } = breakerOf({ minCalls: 1, probes: 3 });
    run('failure');
    end(probe(), 'success');
    expect(times(3, () => breaker.admit() !== undefined)).toEqual([true, true, false]);
  });

  it.each([
    [{}, false, 'closed'],
    [{}, true, 'open'],
    [{ openMs: 250 }, false, 'open'],
  ])('with %j hears a newer probe succeed after an older one failed (forced: %s): %s', (options, isForced, state) => {
    const { breaker, clock, run, end, probe } = breakerOf({ minCalls: 1, ...options });
    run('failure');
    const older = probe();
    clock.time += 250;
    const newer = probe();
    end(older, 'failure');
    if (isForced) breaker.forceOpen();
    end(newer, 'success');
    expect(breaker.state).toBe(state);
  });

  it('ignores a probe of an earlier outage', () => {
    const { breaker, run, end, probe } = breakerOf({ minCalls: 1 });
    run('failure');
    const stale = probe();
    breaker.reset();
    run('success');
    end(stale, 'success');
    end(stale, 'failure');
    expect(breaker.tally).toEqual({ calls: 1, failures: 0 });
    run('failure');
    end(stale, 'success');
    expect(breaker.state).toBe('open');
  });

  it('keeps its own reason when the fleet opens it, and takes the fleet’s after an operator’s', () => {
    const { breaker, clock, run } = breakerOf({ minCalls: 1 });
    const byFleet = () => (breaker.openUntil(clock.time + 0.5, { since: 0, doublings: 0 }), breaker.opening);
    run('failure');
    expect(byFleet()).toMatchObject({ by: 'failures', inARow: 1, probeInMs: 1, lastError: { kind: 'slow' } });
    times(2, () => (breaker.forceOpen(), (clock.time += 10)));
    expect(breaker.opening).toStrictEqual({ by: 'operator', agoMs: 20, calls: 1, failures: 1, inARow: 0 });
    expect([byFleet()?.by, breaker.reason?.text]).toEqual(['fleet', 'opened by the fleet (here, 1 of 1 calls failed)']);
  });
});

describe('why a circuit opened', () => {
  const reasonFor = (error: unknown, inARow = 5, status?: number) =>
    new Reason('failures', 0, { calls: 5, failures: 4, inARow }, new Failure(error, { kind: 'unknown', status }));

  it.each([
    [{}, 1, '; last error: unknown'],
    [{ name: 'a'.repeat(41), code: 'a1' }, 2, ', the last 2 in a row; last error: unknown'],
    [{ name: 'Bad name', code: 'A1'.repeat(7) }, 5, '; last error: unknown'],
    [{ name: 'AxiosError', cause: { code: 'P2002' } }, 5, '; last error: AxiosError P2002'],
    [{ name: ['a'], code: 14 }, 5, '; last error: 14'],
  ])('names only what cannot be data, case %#', (error, inARow, rest) => {
    expect(reasonFor(error, inARow).text).toBe(`4 of 5 calls failed${rest}`);
  });

  it.each([
    ['', undefined],
    [7, undefined],
    ['GET https://u:p@a.test:8/x?key=1 and bad://[ failed', 'GET a.test:8 and … failed'],
    [`https://a.test/${'x'.repeat(900)} ${'y'.repeat(900)}`, `a.test ${'y'.repeat(84)}`],
    ['x'.repeat(201), 'x'.repeat(200)],
  ])('keeps a short message without its URLs, case %#', (message, kept) => {
    expect(reasonFor({ message }).lastMessage).toBe(kept);
  });
});

describe('a retry budget', () => {
  const [FAILED, BUSY, CONFLICT] = [
    { kind: 'unknown' },
    { kind: 'busy', retryAfterMs: 1 },
    { kind: 'conflict' },
  ] as const;
  function budgetOf(options = {}) {
    const clock = newClock();
    const budget = new RetryBudget(resolveBudget(options), clock);
    return {
      clock,
      budget,
      record: (failed: boolean, count = 1) => times(count, () => budget.record(failed, clock.time)),
    };
  }

  it('lets what is above its reserve fade, between successes too', () => {
    const { budget, clock, record } = budgetOf({ ratio: 10 });
    record(false);
    clock.time += 100;
    record(false);
    expect(budget.tokens).toBeCloseTo(30 + 10 * Math.exp(-0.01));
  });

  it('refunds only what was paid, up to its capacity', () => {
    const { budget } = budgetOf({ capacity: 3 });
    const steps = [FAILED, BUSY, CONFLICT, { kind: 'busy' }, { ...FAILED, retryAfterMs: 1 }] as const;
    expect(steps.map((outcome) => budget.spend(outcome) ?? budget.tokens)).toEqual([2, 1, 1, 0, 'budget']);
    const refunds = [CONFLICT, BUSY, FAILED, FAILED, FAILED].map((outcome) => (budget.refund(outcome), budget.tokens));
    expect(refunds).toEqual([0, 1, 2, 3, 3]);
  });

  it('stays full at a new capacity if it was full, and spends nothing while it is off', () => {
    const { budget } = budgetOf({ capacity: 2 });
    const configure = (options: object) => (budget.configure(resolveBudget(options)), budget.tokens);
    expect([configure({ capacity: 5 }), configure({ enabled: false })]).toEqual([5, Infinity]);
    budget.spend(FAILED);
    expect(configure({})).toBe(20);
    budget.spend(FAILED);
    expect([configure({ capacity: 50 }), configure({ capacity: 4 })]).toEqual([19, 4]);
  });

  it('objects above its failure rate, from 10 calls, but not to a conflict', () => {
    const { budget, record } = budgetOf({ maxFailureRate: 0.5 });
    const objections = [
      [true, 9],
      [false, 1],
      [false, 8],
    ] as const;
    expect(objections.map(([failed, count]) => (record(failed, count), budget.objectionTo(FAILED)))).toEqual([
      undefined,
      'failure-rate',
      undefined,
    ]);
    record(true);
    expect([budget.spend(FAILED), budget.spend({ kind: 'conflict' }), budget.tokens]).toEqual([
      'failure-rate',
      undefined,
      near(20.9),
    ]);
  });
});

describe('the allowance of hedges', () => {
  it('starts with three for a dependency and none for a key, and saves up to ten', () => {
    const [whole, key] = [new HedgeAllowance(false), new HedgeAllowance(true)];
    expect([...times(4, () => whole.spend()), key.spend()]).toEqual([true, true, true, false, false]);
    expect([100, 200].map((calls) => (times(calls, () => key.recordCall(false)), key.tokens))).toEqual([near(4.5), 10]);
  });

  it('shrinks to a trickle after 10 hedges that lost, or 12 calls with trouble', () => {
    const [losing, troubled] = [new HedgeAllowance(true), new HedgeAllowance(false)];
    expect(times(10, () => (losing.recordHedge(false), losing.isHelping)).indexOf(false)).toBe(9);
    expect(times(12, () => (troubled.recordCall(true), troubled.isHelping)).indexOf(false)).toBe(11);
    losing.recordCall(false);
    losing.recordHedge(true);
    expect([losing.tokens, losing.isHelping, troubled.tokens]).toEqual([0.004, true, 1]);
  });

  it('follows the 95th percentile of the last 200 latencies, every 20', () => {
    const latencies = new Latencies();
    const seen = times(400, (n) => (latencies.record(1000 - n), latencies.p95));
    expect([18, 19, 38, 199, 399].map((at) => seen[at])).toEqual([undefined, 999, 999, 990, 790]);
  });
});

describe('a bulkhead', () => {
  class Place extends Ticket {
    slot: any;
    onSlot(slot: unknown) {
      this.slot = slot;
    }
  }

  function bulkheadOf(options = {}) {
    const [clock, onChange] = [newClock(), vi.fn()];
    const bulkhead = new Bulkhead(resolveBulkhead(options, 'here'), clock, onChange);
    const take = (outer?: any) => bulkhead.tryAcquire(outer)!;
    const join = (outer?: any) => [new Place()].find((place) => bulkhead.enqueue(place, outer))!;
    const record = (ending: any, load?: any) =>
      bulkhead.record({ ending, startedAt: clock.time, ms: 10, allowedMs: Infinity, inFlight: 1, order: 1 }, load);
    return { clock, bulkhead, take, join, record, onChange };
  }

  it.each([
    [{}, 99, 0],
    [{}, 100, 1],
    [{ queue: 9 }, 100, 0],
  ])('with %j and a queue that is %i ms old serves number %i', (options, ms, served) => {
    const { bulkhead, clock, take, join } = bulkheadOf({ maxLimit: 1, ...options });
    const [slot, first] = [take(), join()];
    clock.time += ms;
    const places = [first, join()];
    bulkhead.release(slot);
    bulkhead.release(slot);
    expect([places.findIndex((place) => place.slot), bulkhead.active, bulkhead.queued]).toEqual([served, 1, 1]);
  });

  it.each([
    [{ limit: 3 }, [true, true, true, false]],
    [{ limit: 3, queue: 0 }, [true, true, false, false]],
    [{ limit: 3, maxWaitMs: 0 }, [true, true, false, false]],
    [{ limit: 1, queue: 0 }, [true, false]],
  ])('with %j has a spare slot for a call that can wait, or keeps the last', (options, spare) => {
    const { bulkhead, take } = bulkheadOf(options);
    expect(spare.map(() => [bulkhead.hasSpareSlot(undefined), take()][0])).toEqual(spare);
  });

  it('lends a slot to one nested call at a time, and keeps it until the last is done', () => {
    const { bulkhead, take, join } = bulkheadOf({ limit: 1 });
    const outer = take();
    expect([bulkhead.hasSpareSlot(outer), bulkhead.regain(outer)]).toEqual([true, undefined]);
    const [inner, stranger, sibling] = [take(outer), join(), join(outer)];
    expect([bulkhead.hasSpareSlot(outer), take(outer)]).toEqual([false, undefined]);
    bulkhead.release(outer);
    expect([bulkheadOf().bulkhead.regain(outer), bulkhead.regain(outer)?.released]).toEqual([undefined, false]);
    bulkhead.release(outer);
    bulkhead.release(inner);
    expect([sibling.slot?.lender === outer, stranger.slot, bulkhead.queued]).toEqual([true, undefined, 1]);
    bulkhead.release(sibling.slot);
    expect([Boolean(stranger.slot), bulkhead.active]).toEqual([true, 1]);
  });

  it('does not keep the slots of a chain of calls that each start the next', () => {
    const { bulkhead, take } = bulkheadOf({ limit: 1 });
    let slot = take();
    times(5, () => {
      const next = take(slot);
      bulkhead.release(slot);
      slot = next;
    });
    expect(slot.lender?.lender).toBeUndefined();
    bulkhead.release(slot);
    expect(bulkhead.active).toBe(0);
  });

  it('stalls after its timeouts in a row, queues only nested calls then, and recovers when it is empty', () => {
    const { bulkhead, take, join, record, onChange } = bulkheadOf({ limit: 6, stallAfter: 2 });
    const slots = [take(), take()];
    const endings = ['timed-out', 'failed', 'timed-out', 'abandoned', 'timed-out'];
    expect(endings.map((ending) => (record(ending), bulkhead.limit))).toEqual([6, 6, 6, 6, 2]);
    const nested = join(slots[0]);
    expect([join(), bulkhead.queued]).toEqual([undefined, 1]);
    bulkhead.withdraw(nested);
    expect(slots.map((slot) => (bulkhead.release(slot), bulkhead.limit))).toEqual([2, 6]);
    expect(onChange.mock.calls.flat()).toEqual([
      { type: 'limit-change', from: 6, to: 2, reason: 'timeouts' },
      { type: 'limit-change', from: 2, to: 6, reason: 'recovered' },
    ]);
  });

  it('reports a limit that has moved by a tenth since the last report', () => {
    const { bulkhead, take, record, onChange } = bulkheadOf({ minLimit: 85, maxLimit: 100 });
    record('answered', bulkhead.loadOf('m'));
    times(86, () => take());
    expect([bulkhead.limit, onChange.mock.calls.length]).toEqual([90, 0]);
    bulkhead.record(
      { ending: 'answered', startedAt: 0, ms: 10, allowedMs: 1000, inFlight: 86, order: 86 },
      bulkhead.loadOf('m'),
    );
    times(5, () => take());
    expect(onChange.mock.calls.flat()).toMatchObject([{ from: 85, to: 100, reason: 'demand' }]);
    bulkhead.configure(resolveBulkhead({ maxLimit: 50 }, 'here'));
    expect([bulkhead.limit, onChange.mock.calls.length]).toEqual([50, 1]);
  });

  it('holds the calls of a method that hangs in half of the queue, until it is answered', () => {
    const { bulkhead, record } = bulkheadOf();
    const load = bulkhead.loadOf('hangs')!;
    const places = times(5001, () => new Place());
    expect([places.findIndex((place) => !bulkhead.hold(place, load)), bulkhead.queued]).toEqual([5000, 5000]);
    record('timed-out', load);
    expect(bulkhead.active).toBe(0);
    record('answered', load);
    expect([bulkhead.active, load.held.size, Boolean(places[0]!.slot)]).toEqual([bulkhead.limit, 0, true]);
  });

  it.each([
    [{}, 0],
    [{ minLimit: 26 }, 1],
    [{ limit: 9 }, 1],
  ])('configured with %j lets %i held calls go', (options, active) => {
    const { bulkhead, clock } = bulkheadOf();
    const load = bulkhead.loadOf('hangs')!;
    times(25, () => load.enter(clock.time));
    clock.time += 2000;
    bulkhead.hold(new Place(), load);
    bulkhead.configure(resolveBulkhead(options, 'here'));
    expect(bulkhead.active).toBe(active);
  });

  it.each([
    [{}, true],
    [{ maxLimit: 25 }, false],
  ])('with %j sends a scout past silent slots: %s', (options, isSent) => {
    const { bulkhead, clock, take } = bulkheadOf(options);
    times(25, () => take());
    const scouts = [0, 1000].map(
      (ms) => ((clock.time += ms), Boolean(bulkhead.tryAcquire(undefined, bulkhead.loadOf('m')))),
    );
    expect(scouts).toEqual([false, isSent]);
  });
});

describe('a waiting room', () => {
  function roomOf() {
    fakeClock();
    const room = new WaitingRoom(systemClock, new Timers(systemClock));
    const admitted: Record<string, number> = {};
    class Call extends Waiter {
      constructor(
        readonly name: string,
        readonly readyInMs: () => number,
      ) {
        super();
      }
      admit() {
        admitted[this.name] = performance.now();
      }
    }
    const join = (name: string, readyInMs = () => 0) => {
      const call = new Call(name, readyInMs);
      room.join(call, name.startsWith('retry'));
      return call;
    };
    return { room, admitted, join };
  }
  const at = (ms: number) => () => Math.max(0, ms - performance.now());
  const unknownUntil = (ms: number) => () => (performance.now() < ms ? Infinity : 0);

  it('lets one go at a time after a failure, from both ends of the newcomers, with a pause that doubles', async () => {
    const { room, admitted, join } = roomOf();
    await advance(100);
    room.noteFailure();
    expect(room.isClear).toBe(false);
    ['a', 'b', 'c', 'd', 'retry1', 'retry2', 'retry3', 'retry4', 'retry5'].forEach((name) => join(name));
    await advance(10);
    room.noteFailure();
    await advance(17_864);
    expect(admitted).toEqual({
      a: 125,
      d: 175,
      b: 275,
      c: 475,
      retry1: 975,
      retry2: 1975,
      retry3: 3975,
      retry4: 7975,
      retry5: 12_975,
    });
    expect(room.isClear).toBe(false);
    await advance(1);
    expect([room.isClear, vi.getTimerCount()]).toEqual([true, 0]);
  });

  it('lets all go after a success, retries first', () => {
    const { room, admitted, join } = roomOf();
    room.noteFailure();
    ['a', 'b', 'retry'].forEach((name) => join(name));
    room.noteSuccess();
    expect(room.isClear).toBe(false);
    room.admit();
    expect(Object.keys(admitted)).toEqual(['retry', 'a', 'b']);
  });

  it('looks again when the first is due, each second at least, and every 25 ms if it cannot know', async () => {
    const { admitted, join } = roomOf();
    join('known', at(333));
    join('unknown', unknownUntil(360));
    join('early', () => (performance.now() < 400 ? 9000 : 0));
    await advance(2000);
    expect(admitted).toEqual({ known: 333, unknown: 383, early: 1383 });
  });

  it.each([
    [at(1000), 1000, 1000],
    [at(1001), 1001, 0],
    [unknownUntil(2000), 2000, 2000],
    [() => (performance.now() < 10 ? 60_000 : 0), 5000, 0],
  ])('sets a retry aside only if it has over a second to wait, case %#', async (readyInMs, retry1, retry2) => {
    const { room, admitted, join } = roomOf();
    join('retry1', readyInMs);
    join('retry2');
    expect(room.size).toBe(retry2 === 0 ? 1 : 2);
    await advance(5000);
    expect(admitted).toEqual({ retry1, retry2 });
  });

  it('can let all go at once, and then has no timer', () => {
    const { room, admitted, join } = roomOf();
    const [left] = [join('left', at(500)), join('a', at(500)), join('retry', at(9000))];
    room.leave(left);
    expect(room.size).toBe(2);
    room.admitAll();
    expect([Object.keys(admitted), room.size, vi.getTimerCount()]).toEqual([['retry', 'a'], 0, 0]);
  });
});
