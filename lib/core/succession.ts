/** A handler that makes a few calls in turn should hear of each refusal at once. */
export const QUICK_REFUSALS = 10;
/** A verdict lasts for this many refusals. That of a crowd lasts longer, so that at most a tenth of it is held. */
const VERDICT = { calls: 100, perHeld: 10 };
/** The longest gap, in paces. A loop that is under twice as quick does little harm, and one that is held also makes probes. */
const GAP = { untested: 1 / 2, tested: 4 };

/**
 * The refusals of one method's unknown callers, one after another. They may be a loop that does other I/O between its
 * calls, or many callers. Holding them shows which: a loop slows down, and a crowd does not.
 */
export class Succession {
  private length = 0;
  private since = 0;
  private lastAt = -Infinity;
  /** Between those that came before any was held. */
  private gapMs = 0;
  private isCrowd = false;
  /** Those of the latest pace. */
  private readonly held = { since: -Infinity, count: 0 };

  /** For a call that is being refused, and started after the last refusal was heard. */
  isLoop(startedAt: number, paceMs: number): boolean {
    const isTested = this.length > QUICK_REFUSALS;
    const hasPaused = startedAt - this.lastAt > paceMs * (isTested ? GAP.tested : GAP.untested);
    const lasts = VERDICT.calls + (this.isCrowd ? VERDICT.perHeld * this.held.count : 0);
    this.lastAt = startedAt;
    // It takes half a pace to know a crowd, however many calls that is.
    if (hasPaused || (this.length > lasts && startedAt - this.since > paceMs)) this.begin(startedAt);
    if (++this.length > QUICK_REFUSALS) return !(this.isCrowd ||= this.comesAsOften(startedAt, paceMs));
    this.gapMs = (startedAt - this.since) / Math.max(1, this.length - 1);
    return false;
  }

  /** The time that a refusal took, as behind a probe, is no pause of its caller's. */
  noteHeard(now: number): void {
    if (this.length === 0 || this.length > QUICK_REFUSALS) return;
    this.since += now - this.lastAt;
    this.lastAt = now;
  }

  private begin(now: number): void {
    this.length = 0;
    this.since = now;
    this.isCrowd = false;
    this.held.since = -Infinity;
  }

  /** Whether the calls of one pace are already half as many as before any was held. */
  private comesAsOften(now: number, paceMs: number): boolean {
    const { held } = this;
    if (now - held.since >= paceMs) Object.assign(held, { since: now, count: 0 });
    return ++held.count * this.gapMs > paceMs / 2;
  }
}
