import type { Execution } from '../../core/execution.js';
import type { Failure, Outcome } from '../../core/outcome.js';
import { hazardOf, isHazard } from '../../effects/index.js';
import { askWhether } from '../../support/user-callback.js';
import { backoffMs } from './backoff.js';
import type { RetryBudget } from './budget.js';
import { budgetPolicy } from './budget.policy.js';
import type { WithheldReason } from './retry.events.js';
import type { RetrySettings } from './retry.options.js';

/** The default `maxElapsedMs`, unless the method's own deadline is longer. */
const MAX_ELAPSED_MS = 30_000;

/** What says that a failure is worth retrying: the `user`'s predicate, or the built-in `table`. */
export type ChosenBy = 'user' | 'table';

export function chosenBy(
  { error, outcome, returned }: Failure,
  settings: RetrySettings,
  instance: unknown,
): ChosenBy | undefined {
  const { when, whenResult } = settings;
  if (outcome.kind === 'local' || outcome.kind === 'cancelled') return undefined;
  if (returned && whenResult && askWhether('whenResult', whenResult, error, instance)) return 'user';
  const isChosen = when && askWhether('when', when, error, instance);
  if (isChosen !== undefined) return isChosen ? 'user' : undefined;
  return outcome.kind === 'answered' || outcome.kind === 'bug' ? undefined : 'table';
}

/** The milliseconds to wait before the next attempt, or why there is none. It is paid for, unless the call `waits`. */
export function decide(
  execution: Execution,
  tries: number,
  settings: RetrySettings,
  failure: Failure,
  chosen: ChosenBy,
  waits: boolean,
): number | WithheldReason {
  const { call, attempt } = execution;
  const { runtime } = call.method;
  const { outcome } = failure;
  if (outcome.final) return 'pushback';
  if (tries >= settings.attempts) return 'attempts';
  const hazard = attempt && hazardOf(attempt, outcome, chosen === 'user');
  if (hazard) return hazard;
  // A conflict is no sign of overload, so it may be retried inside another retry.
  if (call.highestAttempt > 1 && outcome.kind !== 'conflict') return 'outer-retry';
  if (runtime.shuttingDown) return 'shutdown';
  const { retryAfterMs = 0 } = outcome;
  const chooseDelay = (): number =>
    Math.max(retryAfterMs, backoffMs(settings, tries, failure.error, runtime.clock.random(), call.instance));
  if (waits) return chooseDelay();
  // The dependency used up this call's time, bar the margin kept for the answer's way back.
  if (outcome.expired && outcome.expired === call.bindingLimit) return 'deadline';

  const { maxElapsedMs = Math.max(MAX_ELAPSED_MS, call.limit?.ms ?? 0) } = settings;
  const obstacle = (delayMs: number): string | undefined =>
    call.now() + delayMs - call.startedAt > maxElapsedMs ? 'deadline' : call.chain.wouldRefuse(execution, delayMs);
  if (retryAfterMs > 0 && obstacle(retryAfterMs) === 'deadline') return 'retry-after';
  const delayMs = chooseDelay();
  const reason = obstacle(delayMs) as WithheldReason | undefined;
  if (reason) return reason;
  if (tries === 1 && execution.stateOf<RetryBudget>(budgetPolicy).isInVain(outcome)) return 'budget';
  return payFor(execution, outcome) ?? delayMs;
}

export function payFor(execution: Execution, outcome: Outcome): WithheldReason | undefined {
  return execution.stateOf<RetryBudget>(budgetPolicy).spend(outcome);
}

const CONCERNS_THIS_LAYER = new Set<WithheldReason>(['attempts', 'outer-retry', 'shutdown', 'deadline']);

/** Whether a layer that stops for this reason on its first attempt forbids the layers above to retry. */
export function isFinal(reason: WithheldReason): boolean {
  return !CONCERNS_THIS_LAYER.has(reason) && !isHazard(reason);
}
