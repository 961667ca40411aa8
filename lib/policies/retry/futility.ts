import type { PolicyAttempt, PolicyFailure, PolicyRun } from '../../core/contract.js';
import { clamp } from '../../support/clamp.js';
import { OverloadRun } from './overload-run.js';

/**
 * The score is the retries that met an overload, less a share of those that worked and of other successes. One is enough,
 * since each of many quiet replicas must find out for itself. Near capacity, one that fails costs more than one call.
 */
const SCORE = { pauses: 0.5, most: 8, perSaved: 0.5, forgivenPerSuccess: 1 / 20 };
/** With no overload for this long, it is forgotten. Quiet replicas of a slow method would forget it between two calls. */
const MEMORY = { deadlines: 30, leastMs: 120_000, mostMs: 1_800_000 };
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
  private run = new OverloadRun();

  private score = 0;
  private forgetsAt = 0;
  private withheld = 0;
  private nextTrial = FIRST_TRIAL;
  private isOnTrial = false;
  /** The trial is still in its backoff. */
  private isTrialAhead = false;
  private wantsStandIn = false;

  noteSuccess(startedAt: number): void {
    this.run.noteSuccess(startedAt);
    if (this.score > 0) this.score = Math.max(0, this.score - SCORE.forgivenPerSuccess);
  }

  noteFailure(failure: PolicyFailure, run: PolicyRun): void {
    if (!isOverload(failure, run)) return;
    const now = run.owner.now();
    this.age(now);
    const memoryMs = clamp(MEMORY.deadlines * (run.owner.limitMs ?? 0), MEMORY.leastMs, MEMORY.mostMs);
    this.forgetsAt = Math.max(this.forgetsAt, now + memoryMs);
    if (failure.outcome.expired) this.run.noteTimeout((run.attempt as PolicyAttempt).startedAt, now);
    else this.run.noteBusy(now);
    this.wantsStandIn ||= this.score >= SCORE.pauses;
  }

  /** In a pause, the attempt that follows an overload shows what a retry would have met, and adds no load. */
  takeStandIn(call: { readonly attemptNumber: number; now(): number }): boolean {
    if (this.wantsStandIn) this.age(call.now());
    // A retry is counted as what it is.
    if (!this.wantsStandIn || call.attemptNumber > 1) return false;
    this.wantsStandIn = false;
    return true;
  }

  /** `failure` is absent if it succeeded. */
  noteStandIn(failure: PolicyFailure | undefined, run: PolicyRun): void {
    if (failure && !isOverload(failure, run)) return;
    this.score = clamp(this.score + (failure ? 1 : -SCORE.perSaved), 0, SCORE.most);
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
    if (ownRetries > 0 || !this.grantsTrial()) return true;
    this.isTrialAhead = true;
    return false;
  }

  /** For a retry that is due. A pause begins only once one has failed, and many may have been decided on by then. */
  leavesOut(ownAttempts: number, now: number): boolean {
    const isTrial = this.isTrialAhead;
    this.isTrialAhead = false;
    return !isTrial && this.run.goesOn(ownAttempts, now) && !this.grantsTrial();
  }

  private grantsTrial(): boolean {
    if (this.withheld++ < this.nextTrial) return false;
    this.withheld = 0;
    this.nextTrial *= TRIAL_GROWTH;
    return (this.isOnTrial = true);
  }

  private age(now: number): void {
    if (now >= this.forgetsAt) this.forget();
  }

  private forget(): void {
    this.score = this.withheld = 0;
    this.nextTrial = FIRST_TRIAL;
    this.wantsStandIn = false;
    this.run = new OverloadRun();
  }
}
