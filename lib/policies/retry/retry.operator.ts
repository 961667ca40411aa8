import {
  type PolicyExecution,
  PolicyFailure,
  type PolicyRun,
  type PolicyStage,
  type PolicyWatcher,
} from '../../core/contract.js';
import { askWhether } from '../../support/user-callback.js';
import { budgetOf, type ChosenBy, chosenBy, decide, FINAL_REASONS, withheld } from './decision.js';
import { type FailedTry, Pause, reportWithheld } from './pause.js';
import type { RetryEvent, WithheldReason } from './retry.events.js';
import type { RetrySettings } from './retry.options.js';

// A call that can wait leaves the stage between its tries, so that its deadline stops and its wait has no limit.
// It keeps its failed try for when it comes by again.
const postponedTry = (call: PolicyExecution<unknown>): FailedTry | undefined => call.kept as FailedTry | undefined;

export function retryStage(settings: RetrySettings): PolicyStage {
  const watcher = new Try(settings, undefined);
  // A first try has no earlier one to clear away, and without `whenResult` a value ends it.
  const first: PolicyWatcher = settings.whenResult
    ? watcher
    : { onFailure: (failure, run) => watcher.onFailure(failure, run) };
  return {
    traits: { repeats: true, readsValues: settings.whenResult !== undefined },

    run(call): void {
      const failed = call.kept as FailedTry | undefined;
      if (!failed) call.proceed(first);
      else if (!call.values.wait || budgetOf(call).spend(failed.failure.outcome)) call.fail(failed.failure);
      else pauseAfter(failed, call, settings).endBackoff();
    },

    readyInMs(call): number {
      const failed = postponedTry(call);
      if (!failed) return 0;
      if (call.now() < failed.dueAt) return failed.dueAt - call.now();
      return budgetOf(call).objectionTo(failed.failure.outcome) ? Infinity : 0;
    },
  };
}

function pauseAfter(failed: FailedTry, call: PolicyExecution<unknown>, settings: RetrySettings): Pause {
  return new Pause(call, settings, failed, () => call.proceed(new Try(settings, failed)));
}

/** Watches one try and decides what follows it. */
class Try implements PolicyWatcher {
  constructor(
    private readonly settings: RetrySettings,
    private readonly previous: FailedTry | undefined,
  ) {}

  onValue(value: unknown, run: PolicyRun): void {
    const { whenResult } = this.settings;
    if (this.previous) this.noteResult(this.previous, run, undefined);
    if (!whenResult || !askWhether('whenResult', whenResult, value, run.owner.instance)) return;
    this.tryAgain(new PolicyFailure(value, { kind: 'answered' }, true), 'user', run, false);
  }

  onFailure(failure: PolicyFailure, run: PolicyRun): PolicyFailure {
    const { previous, settings } = this;
    const { owner: call, attempt } = run;
    // A policy or an adapter stopped the retry, so the caller gets the dependency's last error.
    if (previous && failure.outcome.kind === 'local' && (!attempt || attempt.cancellation?.error === failure.error)) {
      if (call.values.wait && !attempt && !call.cancellation) return failure;
      run.takeOver();
      call.fail(previous.failure.with({ final: true }));
      return failure;
    }
    if (previous) this.noteResult(previous, run, failure);
    if (call.cancellation) return failure;

    const chosen = chosenBy(failure, settings, call.instance);
    const reason = chosen && this.tryAgain(failure, chosen, run, call.values.wait === true);
    if (PolicyFailure.is(reason)) return reason;
    // The method that owns the transaction must still be free to repeat it.
    if (reason === 'transaction' || (failure.outcome.kind === 'conflict' && !settings.transaction)) return failure;
    const retried = previous && failure.outcome.kind !== 'answered';
    return retried || (reason && FINAL_REASONS.has(reason)) ? withheld(failure, reason, settings) : failure;
  }

  onEnd(failure: PolicyFailure | undefined): void {
    const { previous } = this;
    if (previous && (!failure || failure.outcome.kind === 'cancelled')) previous.run.discard(previous.failure);
  }

  private noteResult(previous: FailedTry, run: PolicyRun, failure: PolicyFailure | undefined): void {
    const { owner: call, attempt } = run;
    previous.run.discard(previous.failure);
    if (attempt) budgetOf(call).futility.noteRetry(failure, run);
    if (failure || !postponedTry(call)) return;
    // A retry that waited and succeeded gets its token back. Without this, a large batch would wait hours for the budget.
    call.keep(undefined);
    budgetOf(call).refund(previous.failure.outcome);
  }

  /** Starts the backoff, or gives the reason why not, or the failure that takes a call which `waits` to its room. */
  private tryAgain(
    failure: PolicyFailure,
    chosen: ChosenBy,
    run: PolicyRun,
    waits: boolean,
  ): WithheldReason | PolicyFailure | undefined {
    const { settings } = this;
    const { owner: call } = run;
    const number = this.previous ? this.previous.number + 1 : Math.max(1, call.attemptNumber - 1);
    const decision = decide(call, number, settings, failure, chosen, waits);
    if (typeof decision === 'string') {
      reportWithheld(call, number, decision, failure);
      return decision;
    }
    const { delayMs, repeat } = decision;
    if (!waits) run.takeOver();
    repeat.commit();
    const failed = { number, failure, run, repeat, dueAt: call.now() + (call.runtime.skipsBackoff ? 0 : delayMs) };
    if (waits) call.keep(failed);
    else pauseAfter(failed, call, settings).backOff(delayMs);
    call.emit<RetryEvent>({ type: 'retry', attempt: number + 1, delayMs, error: failure.error });
    return waits ? failure.with({ postponed: true }) : undefined;
  }
}
