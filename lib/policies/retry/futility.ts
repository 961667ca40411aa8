import type { PolicyFailure, PolicyRun } from '../../core/contract.js';
import { clamp } from '../../support/clamp.js';

/**
 * The score is the retries that met an overload, less those that worked and a share of other successes. One is enough,
 * since each of many quiet replicas must find out for itself.
 */
const SCORE = { pauses: 0.5, most: 8, forgivenPerSuccess: 1 / 20 };
/** With no overload for this long, it is forgotten. */
const MEMORY_MS = 120_000;
/** One retry is made after this many have been withheld. That grows each time, so a long pause adds next to no load. */
const FIRST_TRIAL = 4;
const TRIAL_GROWTH = 4;

/** A 409 is `busy` only with the call's own earlier request, and a hasty caller's timeout says nothing. */
function isOverload(failure: PolicyFailure, run: PolicyRun): boolean {
  const { kind, expired, status } = failure.outcome;
  return expired ? run.wasFairTrial(failure) : kind === 'busy' && status !== 409;
}

/** Finds when retries only take the place of first attempts, as in a queue or under a quota that counts refusals. */
export class Futility {
  private score = 0;
  private overloadAt = 0;
  private withheld = 0;
  private nextTrial = FIRST_TRIAL;
  private isOnTrial = false;
  private wantsStandIn = false;

  noteSuccess(): void {
    if (this.score > 0) this.score = Math.max(0, this.score - SCORE.forgivenPerSuccess);
  }

  noteFailure(failure: PolicyFailure, run: PolicyRun): void {
    this.wantsStandIn ||= this.score >= SCORE.pauses && isOverload(failure, run);
  }

  /** In a pause, the attempt that follows an overload shows what a retry would have met, and adds no load. */
  takeStandIn(call: { readonly attemptNumber: number }): boolean {
    // A retry is counted as what it is.
    if (!this.wantsStandIn || call.attemptNumber > 1) return false;
    this.wantsStandIn = false;
    return true;
  }

  /** `failure` is absent if it succeeded. */
  noteStandIn(failure: PolicyFailure | undefined, run: PolicyRun): void {
    if (failure && !isOverload(failure, run)) return;
    const now = run.owner.now();
    this.age(now);
    if (failure) this.overloadAt = now;
    this.score = clamp(this.score + (failure ? 1 : -1), 0, SCORE.most);
  }

  /** A trial that works ends the pause, since first attempts may go on failing where retries do not. */
  noteRetry(failure: PolicyFailure | undefined, run: PolicyRun): void {
    this.noteStandIn(failure, run);
    if (this.isOnTrial && !failure) this.forget();
    this.isOnTrial = false;
  }

  /** Whether a call should not retry. Its own retries are no evidence against its next. */
  withholds(ownRetries: number, now: number): boolean {
    this.age(now);
    if (this.score - ownRetries < SCORE.pauses) return false;
    if (ownRetries > 0 || this.withheld++ < this.nextTrial) return true;
    this.withheld = 0;
    this.nextTrial *= TRIAL_GROWTH;
    this.isOnTrial = true;
    return false;
  }

  private age(now: number): void {
    if (now - this.overloadAt >= MEMORY_MS) this.forget();
  }

  private forget(): void {
    this.score = this.withheld = 0;
    this.nextTrial = FIRST_TRIAL;
    this.wantsStandIn = false;
  }
}
