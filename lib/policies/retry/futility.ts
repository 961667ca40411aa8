import type { Outcome } from '../../core/contract.js';
import { clamp } from '../../support/clamp.js';

/** The score is the retries that met an overload, less those that worked. Two pause the rest. */
const SCORE = { pauses: 1.5, most: 8 };
/** A busy caller's successes forgive it, and a rare caller's wait. */
const FORGIVEN = { perSuccess: 1 / 20, perMs: 1 / 120_000 };
/** A pause ends after this many calls, or one whose first attempts never succeed would never retry again. */
const MOST_WITHHELD = 400;

/** A 409 is `busy` only with the call's own earlier request. */
const isOverload = ({ kind, expired, status }: Outcome): boolean =>
  (kind === 'busy' && status !== 409) || expired !== undefined;

/** Finds when retries only take the place of first attempts, as in a queue or under a quota that counts refusals. */
export class Futility {
  private score = 0;
  private scoredAt = 0;
  private withheld = 0;
  private wantsStandIn = false;

  noteSuccess(): void {
    if (this.score > 0) this.score = Math.max(0, this.score - FORGIVEN.perSuccess);
  }

  noteFailure(outcome: Outcome): void {
    this.wantsStandIn ||= this.score >= SCORE.pauses && isOverload(outcome);
  }

  /** In a pause, the attempt that follows an overload shows what a retry would have met, and adds no load. */
  takeStandIn(): boolean {
    const { wantsStandIn } = this;
    this.wantsStandIn = false;
    return wantsStandIn;
  }

  /** For a retry, or a stand-in. `outcome` is absent if it succeeded. */
  noteRetry(outcome: Outcome | undefined, now: number): void {
    if (!outcome || isOverload(outcome)) this.add(outcome ? 1 : -1, now);
  }

  /** Whether a call should not retry, whatever its failure. Its own retries are no evidence against its next. */
  withholds(ownRetries: number, now: number): boolean {
    this.add(0, now);
    if (this.score - ownRetries < SCORE.pauses) return false;
    if (++this.withheld < MOST_WITHHELD) return true;
    this.withheld = 0;
    this.score = 1;
    return false;
  }

  private add(points: number, now: number): void {
    const aged = Math.max(0, this.score - (now - this.scoredAt) * FORGIVEN.perMs);
    this.score = clamp(aged + points, 0, SCORE.most);
    this.scoredAt = now;
  }
}
