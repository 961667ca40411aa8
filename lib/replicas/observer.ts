import type { Breaker, Totals } from '../policies/breaker/breaker.js';
import type { Tally } from '../support/outcome-window.js';

const SAMPLES_PER_WINDOW = 10;

/** Learns what a breaker has seen by comparing its totals from time to time, so that calls need tell no one. */
export class BreakerObserver {
  /** When a call last found the circuit not closed. */
  askedAt = -Infinity;
  /** When a probe last failed. */
  failedAt = -Infinity;

  private isInUse = false;
  private last: Totals = { calls: 0, failures: 0, asked: 0, failedProbes: 0 };
  /** The totals as they stood before each stretch of calls that is still in the window. */
  private readonly marks: { readonly at: number; readonly before: Totals }[] = [];

  constructor(private readonly breaker: Breaker) {}

  /** Says whether a probe has failed since the last look. */
  look(now: number): boolean {
    const { last, marks } = this;
    const totals = (this.last = { ...this.breaker.totals });
    const { windowMs } = this.breaker.settings;
    while (marks[0] && now - marks[0].at >= windowMs) marks.shift();
    const isMarkDue = now - (marks.at(-1)?.at ?? -Infinity) >= windowMs / SAMPLES_PER_WINDOW;
    if (totals.calls > last.calls && isMarkDue) marks.push({ at: now, before: last });
    if (totals.asked > last.asked) this.askedAt = now;
    this.isInUse = marks.length > 0 || now - this.askedAt < windowMs;
    if (totals.failedProbes === last.failedProbes) return false;
    this.failedAt = now;
    return true;
  }

  /** An open circuit reports as many failures in a row as it takes to open one. */
  get inARow(): number {
    const { state, failuresInARow, settings } = this.breaker;
    if (!settings.weighsEvidence || !this.isInUse) return 0;
    return state === 'closed' ? failuresInARow : settings.minCalls;
  }

  /** What this replica adds to the fleet's count. */
  get tally(): Tally {
    const { breaker, last } = this;
    const { before } = this.marks[0] ?? { before: last };
    const recent = { calls: last.calls - before.calls, failures: last.failures - before.failures };
    const { state, tally, settings } = breaker;
    // A quiet breaker's own tally may be hours old. After a reset, though, it is the shorter of the two.
    if (state === 'closed') return recent.calls < tally.calls ? recent : tally;
    // One that has been half-open and idle for a whole window knows nothing.
    if (state === 'half-open' && !this.isInUse) return { calls: 0, failures: 0 };
    // An open circuit makes no calls, and its replica's verdict stands.
    const failures = Math.max(recent.failures, settings.minCalls);
    return { calls: failures, failures };
  }
}
