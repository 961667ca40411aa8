import type { Permit } from '../permit.js';

/** A first guess that is too high costs one more 429, and one that is too low costs minutes. */
const LEAST_FIRST_RATE = 10 / 1000;
const LEAST_RATE = 1 / 60_000;
const RECENT_MS = 1000;
/** It takes three 429s close together to show a limit. Strays, at a few in a hundred, are forgiven faster than they come. */
const SIGN = { throttles: 2.5, forgivenPerAccepted: 0.15 };
/** The share of the rate that a 429 takes off, and the most that one measurement may divide it by. */
const MARGIN = 0.1;
const DEEPEST_CUT = 4;
/** For each request that a 429 is likely to cost, this many are sent before the rate is back where it met one. */
const ACCEPTED_PER_LOSS = 60;
/** `Retry-After` and resets are rounded up to this, so that much of a pause may be needless. */
export const STATED_STEP_MS = 1000;
/** The same as for a loss, for each request that a needless pause keeps from being sent. */
const ACCEPTED_PER_MISSED = 5;
/** Timers are not exact, so a turn that was missed by this much can still be taken. */
const TIMER_SLACK_MS = 10;
const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 30_000;
const FORGET_AFTER_MS = 120_000;

/**
 * Spaces attempts evenly, at a rate found from 429s alone. A few 429s set it just under what the server has been accepting.
 * It then rises along a cubic curve: slowly near that rate, and ever faster beyond it.
 */
export class Pace {
  /** The attempts per millisecond that last met a 429. */
  private ceiling = Infinity;
  private acceptedToRecover = 1;
  private accepted = 0;
  private countingSince = -Infinity;
  private throttledAt = -Infinity;
  private throttlesInARow = 0;
  private suspicion = 0;
  /** The answers that have come since it to attempts from before it, and when counting began. */
  private firstGuess: { late: number; readonly since: number } | undefined = undefined;
  private needlessPauseMs = 0;
  private nextAt = -Infinity;

  get active(): boolean {
    return this.ceiling < Infinity;
  }

  /** Nothing that was sent since the last 429 has been accepted. */
  get shutOut(): boolean {
    return this.throttlesInARow > 0;
  }

  /** Attempts per millisecond. */
  get rate(): number {
    return this.active ? this.ceiling * (1 + MARGIN * (this.accepted / this.acceptedToRecover - 1) ** 3) : Infinity;
  }

  isStale(now: number): boolean {
    return this.active && now - this.nextAt > FORGET_AFTER_MS;
  }

  waitMs(attempts: number, now: number): number {
    return Math.max(0, this.nextAt - now) + (attempts - 1) / this.rate;
  }

  take(now: number): void {
    if (this.active) this.nextAt = Math.max(this.nextAt, now - TIMER_SLACK_MS) + 1 / this.rate;
  }

  noteAccepted({ startedAt }: Permit, now: number): void {
    this.suspicion = Math.max(0, this.suspicion - SIGN.forgivenPerAccepted);
    if (!this.active) this.keepRecent(startedAt, now);
    else if (startedAt <= this.throttledAt) return this.noteLateAnswer(startedAt, now);
    this.accepted++;
    this.acceptedToRecover *= Math.max(1, this.throttlesInARow / 2);
    this.throttlesInARow = 0;
  }

  noteThrottled({ startedAt }: Permit, retryAfterMs: number | undefined, now: number): void {
    // Those that were under way together tell of one event.
    if (startedAt <= this.throttledAt) return;
    if (retryAfterMs === undefined && !this.shutOut && ++this.suspicion < SIGN.throttles) return;
    this.suspicion = 0;
    // While the server takes nothing, it is waiting for its window to end, and a lower rate would not help.
    if (!this.shutOut) this.slowDown(startedAt, now);
    this.throttledAt = now;
    const backoffMs = Math.max(FIRST_BACKOFF_MS, 1 / this.rate) * 2 ** this.throttlesInARow++;
    const pauseMs = retryAfterMs ?? Math.min(backoffMs, LONGEST_BACKOFF_MS);
    this.nextAt = now + pauseMs;
    this.needlessPauseMs = retryAfterMs === undefined ? 0 : Math.min(retryAfterMs, STATED_STEP_MS);
    if (this.throttlesInARow === 1) this.acceptedToRecover += ACCEPTED_PER_MISSED * this.ceiling * this.needlessPauseMs;
  }

  /** A 429 overtakes the answers to those that were let in, so the first guess was made without them. */
  private noteLateAnswer(startedAt: number, now: number): void {
    const { firstGuess } = this;
    if (!firstGuess) return;
    const elapsedMs = Math.max(1, now - Math.min(startedAt, firstGuess.since));
    this.ceiling = Math.max(this.ceiling, ++firstGuess.late / elapsedMs);
  }

  private slowDown(startedAt: number, now: number): void {
    if (!this.active) this.keepRecent(startedAt, now);
    const { rate } = this;
    const elapsedMs = Math.max(1, now - this.countingSince);
    const measured = this.accepted / Math.max(elapsedMs - this.needlessPauseMs, Math.min(elapsedMs, STATED_STEP_MS));
    this.firstGuess = this.active ? undefined : { late: 0, since: this.countingSince };
    this.ceiling = this.active
      ? Math.max(Math.min(measured, rate), rate / DEEPEST_CUT, LEAST_RATE)
      : Math.max(measured / 2, LEAST_FIRST_RATE);
    this.acceptedToRecover = ACCEPTED_PER_LOSS * (1 + this.ceiling * (now - startedAt));
    this.accepted = 0;
    this.countingSince = now;
  }

  /** Before the first 429, only the last second or two count. */
  private keepRecent(startedAt: number, now: number): void {
    const elapsedMs = now - this.countingSince;
    if (elapsedMs < 2 * RECENT_MS) return;
    this.accepted *= RECENT_MS / elapsedMs;
    this.countingSince = this.accepted < 1 ? Math.max(startedAt, now - RECENT_MS) : now - RECENT_MS;
  }
}
