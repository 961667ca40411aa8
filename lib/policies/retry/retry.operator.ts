import type { Execution } from '../../core/execution.js';
import { Failure } from '../../core/outcome.js';
import type { Stage } from '../../core/policy.js';
import { giveUp, Relay, type Watcher } from '../../core/relay.js';
import { type Downstream, type Next, onSubscribe } from '../../core/source.js';
import { expectPayloads, isHazard, reportHazard, supersede } from '../../effects/index.js';
import { askWhether } from '../../support/user-callback.js';
import { prepareRetry } from './before-retry.js';
import { type ChosenBy, chosenBy, decide, isFinal, payFor } from './decision.js';
import { FailedTry } from './failed-try.js';
import { LOOK_AGAIN_MS, LooseEnds } from './loose-ends.js';
import { Backoff } from './pause.js';
import { msUntilRetry, postpone, postponedTry, refundPostponed } from './postponed.js';
import type { RetryEvent, RetryWithheldEvent, WithheldReason } from './retry.events.js';
import type { GivenRetry, RetrySettings } from './retry.options.js';

export function retryStage(settings: RetrySettings): Stage {
  const { traits, keyOf } = describingStage(settings);
  return {
    operator: (next) =>
      onSubscribe((execution, downstream) => {
        const failed = postponedTry(execution);
        if (!failed) return new Try(execution, next, settings, undefined).run(downstream);
        if (!execution.call.waits || payFor(execution, failed.failure.outcome))
          return giveUp(failed.failure, downstream, execution);
        retry(execution, next, failed, downstream);
      }),
    readyInMs: msUntilRetry,
    beforeAttempt(attempt, execution): void {
      if (attempt.number === 1) return;
      execution.attached<FailedTry>(settings)?.onRetryStart();
      expectPayloads(attempt);
    },
    traits: { ...traits, repeats: true, readsValues: settings.whenResult !== undefined },
    keyOf,
  };
}

/** What `@Retry` says of its method. It holds with retries off too, since a caller or a broker may repeat the call. */
export function describingStage({ idempotent = false, transaction, idempotencyKey }: GivenRetry): Stage {
  return {
    traits: { idempotent, transaction, keyed: Boolean(idempotencyKey) },
    keyOf: typeof idempotencyKey === 'function' ? idempotencyKey : undefined,
  };
}

function retry(execution: Execution, next: Next, failed: FailedTry, downstream: Downstream): void {
  const obstacle = failed.looseEnds?.look();
  if (obstacle === 'wait') {
    const again = (): void => retry(execution, next, failed, downstream);
    return new Backoff(execution, downstream, failed, again).start(LOOK_AGAIN_MS, false);
  }
  if (obstacle) {
    reportWithheld(execution, failed.number, obstacle, failed.failure.error);
    return giveUp(failed.failure.with({ final: true }), downstream, execution);
  }
  prepareRetry(execution, downstream, failed, () => new Try(execution, next, failed.owner, failed).run(downstream));
}

function reportWithheld(execution: Execution, attempt: number, reason: WithheldReason, error: unknown): void {
  if (isHazard(reason)) reportHazard(execution.call, reason);
  execution.emit<RetryWithheldEvent>({ type: 'retry-withheld', attempt, reason, error });
}

/** Watches one try and decides what follows it. */
class Try implements Watcher {
  private readonly execution: Execution;

  constructor(
    private readonly parent: Execution,
    private readonly rest: Next,
    private readonly settings: RetrySettings,
    private readonly previous: FailedTry | undefined,
  ) {
    this.execution = parent.fork(previous);
  }

  run(downstream: Downstream): void {
    new Relay(downstream, this.execution, this).connect(this.rest);
  }

  onValue(value: unknown, relay: Relay): void {
    const { whenResult } = this.settings;
    this.previous?.discard();
    if (this.previous) refundPostponed(this.execution);
    if (!whenResult || !askWhether('whenResult', whenResult, value, this.execution.call.instance)) return;
    this.tryAgain(new Failure(value, { kind: 'answered' }, true), 'user', relay, false);
  }

  onFailure(failure: Failure, relay: Relay): Failure {
    const { previous, execution } = this;
    if (previous && this.wasStoppedHere(failure)) {
      if (execution.call.waits && !execution.attempt && !execution.cancellation) return failure;
      relay.takeOver();
      giveUp(previous.failure.with({ final: true }), relay.downstream, execution);
      return failure;
    }
    previous?.discard();
    if (execution.cancellation) return failure;

    const chosen = chosenBy(failure, this.settings, execution.call.instance);
    const reason = chosen && this.tryAgain(failure, chosen, relay, execution.call.waits === true);
    if (Failure.is(reason)) return reason;
    // The method that owns the transaction must still be free to repeat it.
    if (reason === 'transaction' || (failure.outcome.kind === 'conflict' && !this.settings.transaction)) return failure;
    const retried = previous && failure.outcome.kind !== 'answered';
    return retried || (reason && isFinal(reason)) ? failure.with({ final: true }) : failure;
  }

  onEnd(failure: Failure | undefined): void {
    if (!failure || failure.outcome.kind === 'cancelled') this.previous?.discard();
  }

  /** A policy or an adapter stopped the retry, so the caller gets the dependency's last error. */
  private wasStoppedHere({ outcome, error }: Failure): boolean {
    const { attempt } = this.execution;
    return outcome.kind === 'local' && (!attempt || attempt.cancellation?.error === error);
  }

  /** Starts the backoff, or gives the reason why not, or the failure that takes a call which `waits` to its room. */
  private tryAgain(
    failure: Failure,
    chosen: ChosenBy,
    relay: Relay,
    waits: boolean,
  ): WithheldReason | Failure | undefined {
    const { execution, settings } = this;
    const { downstream } = relay;
    const { error } = failure;
    const number = this.previous ? this.previous.number + 1 : (execution.call.lastAttempt?.number ?? 1);
    const decision = decide(execution, number, settings, failure, chosen, waits);
    if (typeof decision !== 'number') {
      reportWithheld(execution, number, decision, error);
      return decision;
    }
    const announce = (): void =>
      execution.emit<RetryEvent>({ type: 'retry', attempt: number + 1, delayMs: decision, error });
    if (execution.call.method.isShadow) {
      // How the retry would have gone is not known.
      relay.takeOver();
      announce();
      return void downstream.complete();
    }
    if (!waits) relay.takeOver();
    const { attempt } = execution;
    const looseEnds = attempt && new LooseEnds(execution, attempt, chosen === 'user', Boolean(failure.outcome.expired));
    if (attempt) supersede(attempt);
    const failed = new FailedTry(settings, number, failure, attempt, looseEnds);
    const again = (): void => retry(this.parent, this.rest, failed, downstream);
    if (!waits) new Backoff(execution, downstream, failed, again).start(decision);
    announce();
    return waits ? postpone(execution, failed, decision) : undefined;
  }
}
