import type { Unsubscribable } from 'rxjs';
import type { Hazard, PolicyExecution, PolicyFailure, PolicyRepeat, PolicyRun } from '../../core/contract.js';
import { budgetOf, waitForNext, withheld } from './decision.js';
import type { RetryWithheldEvent, WithheldReason } from './retry.events.js';
import type { RetrySettings } from './retry.options.js';

/** A try that failed. It is kept whole until the next one starts, since the caller gets it if that never happens. */
export interface FailedTry {
  readonly number: number;
  readonly failure: PolicyFailure;
  readonly run: PolicyRun;
  readonly repeat: PolicyRepeat;
  /** When its backoff is over. */
  readonly dueAt: number;
}

/** From one try to the next: the backoff, the end of the failed attempt's work, and `beforeRetry`. */
export class Pause implements Unsubscribable {
  private isOver = false;
  private triesLeftOut = 0;

  constructor(
    private readonly call: PolicyExecution<unknown>,
    private readonly settings: RetrySettings,
    private readonly failed: FailedTry,
    private readonly retry: () => void,
  ) {
    call.waitOn(this);
  }

  backOff(delayMs: number): void {
    const { call } = this;
    if (this.isOver) return;
    if (call.runtime.skipsBackoff) void Promise.resolve().then(() => call.resume(() => this.endBackoff()));
    else call.after(delayMs, () => this.onDue());
  }

  endBackoff(): void {
    this.failed.repeat.whenSafe(this.call, (hazard) => this.prepare(hazard));
  }

  unsubscribe(): void {
    const { run, failure } = this.failed;
    if (!this.isOver) run.discard(failure);
    this.isOver = true;
  }

  /** While other calls show what a retry would meet, it is left out, and the call waits for its next. */
  private onDue(): void {
    const { call, failed, settings } = this;
    const { failure, number } = failed;
    // The server has named this time, or only the repeat can tell whether a write was done.
    const isOwed = Boolean(failure.outcome.retryAfterMs) || !call.mayChangeTarget;
    if (!budgetOf(call).leavesOut(failure.outcome, isOwed ? Infinity : number)) return this.endBackoff();
    const delayMs = waitForNext(call, number + ++this.triesLeftOut, settings, failure);
    if (delayMs !== undefined) return this.backOff(delayMs);
    budgetOf(call).refund(failure.outcome);
    this.giveUp('budget');
  }

  private giveUp(reason: WithheldReason): void {
    const { call, failed } = this;
    reportWithheld(call, failed.number, reason, failed.failure);
    this.isOver = true;
    call.fail(withheld(failed.failure, reason, this.settings));
  }

  /** `beforeRetry` runs under the call's deadline, and its error goes to the caller. */
  private prepare(hazard: Hazard | undefined): void {
    const { call, failed } = this;
    const { beforeRetry } = this.settings;
    if (hazard) return this.giveUp(hazard);
    if (!beforeRetry) return this.goOn();
    call
      .perform(async () => beforeRetry.call(call.instance, failed.failure.error, failed.number + 1))
      ?.then(
        () => call.resume(() => this.goOn()),
        (error: unknown) => call.resume(() => call.fail(call.failureOf(error).with({ final: true }))),
      );
  }

  private goOn(): void {
    this.isOver = true;
    this.retry();
  }
}

export function reportWithheld(
  call: PolicyExecution<unknown>,
  attempt: number,
  reason: WithheldReason,
  { error }: PolicyFailure,
): void {
  call.emit<RetryWithheldEvent>({ type: 'retry-withheld', attempt, reason, error });
}
