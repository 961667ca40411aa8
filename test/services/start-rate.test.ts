import { describe, expect, it } from 'vitest';
import { Overload } from '../../lib/transports/inbound/shedding/overload.js';
import { StartRate } from '../../lib/transports/inbound/shedding/start-rate.js';

/** Plays turns of an event loop in made-up time. Each request's work runs in the turn that starts it. */
function play({ load, workMs = 2, jobMs = (_turn: number, _now: number): number => 0, forMs = 10_000 }) {
  const [rate, overload] = [new StartRate(), new Overload()];
  const seen = { served: 0, overloadedAt: Infinity, longestTurnMs: 0 };
  for (let [now, turn] = [0, 0]; now < forMs; turn++) {
    const queued = Math.floor((now * load) / workMs) - seen.served;
    const finished = Math.min(queued, rate.allowance(0), Math.ceil(rate.turnMs / workMs));
    for (let count = 0; count < finished; count++) rate.noteStart();
    const otherMs = jobMs(turn, now);
    const busyMs = finished * workMs + otherMs;
    const idleMs = busyMs > 0 ? 0 : 1;
    now += busyMs + idleMs;
    seen.served += finished;
    rate.note({ busyMs, idleMs, otherMs, finished }, queued > finished && overload.hasTimeToSpare);
    overload.noteTurn({ busyMs, idleMs, otherMs, finished });
    overload.noteQueue(queued - finished, now);
    if (overload.isOn) seen.overloadedAt = Math.min(seen.overloadedAt, now);
    seen.longestTurnMs = Math.max(seen.longestTurnMs, busyMs);
  }
  return { ...seen, goodput: (seen.served * workMs) / forMs };
}

describe('the pace of starts', () => {
  it.each([1.2, 2, 4])(
    'keeps the loop busy in short turns at %d times its capacity, and calls that overload',
    (load) => {
      const { goodput, overloadedAt, longestTurnMs } = play({ load });
      expect(goodput).toBeGreaterThan(0.98);
      expect(longestTurnMs).toBeLessThan(25);
      expect(overloadedAt).toBeLessThan(1500);
    },
  );

  it.each([
    ['nothing', () => 0],
    ['a pause of 300 ms', (turn) => (turn === 500 ? 300 : 0)],
    ['a pause of 900 ms', (turn) => (turn === 500 ? 900 : 0)],
    ['a job of 1 ms in each turn', () => 1],
    ['a job of 10 ms in each turn', () => 10],
    ['a job of 200 ms in each turn', () => 200],
    ['a job whose pieces differ', (turn) => [5, 120, 30, 60][turn % 4]],
  ])('finds no overload at 70%% beside %s', (_name, jobMs) => {
    const { goodput, overloadedAt } = play({ load: 0.7, jobMs, forMs: 60_000 });
    expect(goodput).toBeGreaterThan(0.68);
    expect(overloadedAt).toBe(Infinity);
  });

  it('ends an overload when the loop has time to spare, though bursts are still being shed', () => {
    const overload = new Overload();
    const turn = (busyMs, idleMs) => {
      overload.noteShed(0);
      overload.noteTurn({ busyMs, idleMs, otherMs: 0, finished: 1 });
      overload.noteQueue(30, 0);
      return overload.isOn;
    };
    expect([turn(900, 100), turn(900, 100), turn(100, 900)]).toEqual([true, true, false]);
  });

  it('forgets what dear requests cost while cheap ones queue at an idle loop', () => {
    const dueAfterIdling = (hasQueue) => {
      const rate = new StartRate();
      rate.note({ busyMs: 100, idleMs: 0, otherMs: 0, finished: 1 }, false);
      rate.note({ busyMs: 0, idleMs: 1000, otherMs: 0, finished: 0 }, hasQueue);
      while (rate.allowance(Infinity) >= 1) rate.noteStart();
      return rate.dueInMs;
    };
    expect(dueAfterIdling(true)).toBeLessThan(dueAfterIdling(false) / 10);
  });

  it('lets a priority wait longer while a lower one is still being served', () => {
    const overload = new Overload();
    expect(overload.maxWaitMs(2, 0)).toBe(Infinity);
    overload.noteShed(0);
    overload.noteStart(1, 0);
    expect([0, 1, 2].map((rank) => overload.maxWaitMs(rank, 500))).toEqual([1000, 25, 25]);
    expect(overload.maxWaitMs(0, 1000)).toBe(25);
  });
});
