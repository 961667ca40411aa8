import { Streak } from '../../../support/streak.js';
import type { Permit } from '../permit.js';

/** A quota that is spent for under a second, or a cap on concurrency, makes shorter runs and needs no help to end them. */
const LEAST = { refusals: 4, ms: 1000 };
/** The most calls of a method that are lost if the server has just opened again. */
const MOST_OWED = 4;

/** One method's 429s in a row. */
class Lockout extends Streak {
  private firstAt = 0;
  private lastAt = -Infinity;
  private owed = 0;

  noteThrottled({ startedAt }: Permit, now: number): void {
    // Those that were under way together tell of one event.
    if (startedAt > this.lastAt) {
      if (this.length === 0) this.firstAt = now;
      this.lastAt = now;
      this.extend();
    }
    if (this.isBeyondChance(LEAST.refusals) && this.lastAt - this.firstAt > LEAST.ms)
      this.owed = Math.min(MOST_OWED, this.owed + 1);
  }

  override end(): void {
    super.end();
    this.owed = 0;
  }

  keepsBack(now: number): boolean {
    // After a lull as long as the run, the server may well have opened.
    if (now - this.lastAt >= this.lastAt - this.firstAt) this.owed = 0;
    if (this.owed === 0) return false;
    this.owed--;
    return true;
  }
}

/**
 * If a server counts the requests that it refuses, those that go out of turn keep its quota spent for ever. So in a
 * long run of 429s each keeps one of them back, which halves the load at most. A method answers only for its own.
 */
export class Lockouts {
  /** By label, of which a dependency has a bounded number. */
  private byMethod: Map<string, Lockout> | undefined = undefined;

  hear(method: string, permit: Permit, isThrottled: boolean, now: number): void {
    let lockout = this.byMethod?.get(method);
    if (!isThrottled) return lockout?.end();
    if (!lockout) (this.byMethod ??= new Map()).set(method, (lockout = new Lockout()));
    lockout.noteThrottled(permit, now);
  }

  /** For a call that would go out of turn. */
  keepsBack(method: string, now: number): boolean {
    return this.byMethod?.get(method)?.keepsBack(now) ?? false;
  }

  clear(): void {
    this.byMethod = undefined;
  }
}
