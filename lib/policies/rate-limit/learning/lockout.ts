import type { Permit } from '../permit.js';

/** A quota that is spent for under a second, or a cap on concurrency, makes shorter runs and needs no help to end them. */
const LEAST = { refusals: 4, ms: 1000 };
/** The most calls that are lost if the server has just opened again. */
const MOST_OWED = 4;

/**
 * The 429s since the server last gave any other reply. If it counts the requests that it refuses, those that go out of
 * turn keep its quota spent for ever. So each further 429 keeps one of them back, which halves the load at most.
 */
export class Lockout {
  private refusals = 0;
  private firstAt = 0;
  private lastAt = -Infinity;
  private owed = 0;

  noteThrottled({ startedAt }: Permit, now: number): void {
    // Those that were under way together tell of one event.
    if (startedAt > this.lastAt) {
      if (this.refusals++ === 0) this.firstAt = now;
      this.lastAt = now;
    }
    if (this.refusals >= LEAST.refusals && this.lastAt - this.firstAt > LEAST.ms)
      this.owed = Math.min(MOST_OWED, this.owed + 1);
  }

  end(): void {
    this.refusals = this.owed = 0;
  }

  /** For a call that would go out of turn. After a lull as long as the run, the server may well have opened. */
  keepsBack(now: number): boolean {
    if (this.owed === 0) return false;
    this.owed--;
    if (now - this.lastAt < this.lastAt - this.firstAt) return true;
    this.end();
    return false;
  }
}
