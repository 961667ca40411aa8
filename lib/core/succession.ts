/** A handler that makes a few calls in turn should hear of each refusal at once. */
export const QUICK_REFUSALS = 10;
export const LOOP_MEMORY_MS = 10_000;
/** After this many holds it looks again, since what seemed a loop may have been a surge. */
const HOLDS_PER_LOOK = 100;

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
  private readonly held = { since: -Infinity, count: 0 };

  /** For a call that is being refused, and started after the last refusal was heard. */
  isLoop(startedAt: number, paceMs: number): boolean {
    const isTested = this.length > QUICK_REFUSALS;
    // One that is less than twice as quick as real calls would be does little harm.
    const isOver = startedAt - this.lastAt > (isTested ? paceMs + LOOP_MEMORY_MS : paceMs / 2);
    this.lastAt = startedAt;
    if (isOver || this.length > HOLDS_PER_LOOK) this.begin(startedAt);
    if (this.isCrowd) return false;
    if (++this.length > QUICK_REFUSALS) return !(this.isCrowd = this.comesAsOften(startedAt, paceMs));
    this.gapMs = (startedAt - this.since) / Math.max(1, this.length - 1);
    return false;
  }

  private begin(now: number): void {
    this.length = 0;
    this.since = now;
    this.isCrowd = false;
  }

  /** Whether the calls of one pace are already half as many as before any was held. */
  private comesAsOften(now: number, paceMs: number): boolean {
    const { held } = this;
    if (now - held.since >= paceMs) Object.assign(held, { since: now, count: 0 });
    return ++held.count * this.gapMs > paceMs / 2;
  }
}
