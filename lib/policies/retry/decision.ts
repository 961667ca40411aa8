import type { PolicyExecution, PolicyFailure, PolicyRepeat } from '../../core/contract.js';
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
  { error, outcome, returned }: PolicyFailure,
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

/** A retry that has been decided on. It is paid for, unless the call waits. */
export interface Decision {
  readonly delayMs: number;
  readonly repeat: PolicyRepeat;
}

/** The next try, or why there is none. */
export function decide(
  call: PolicyExecution<unknown>,
  tries: number,
  settings: RetrySettings,
  failure: PolicyFailure,
  chosen: ChosenBy,
  waits: boolean,
): Decision | WithheldReason {
  const { runtime } = call;
  const { outcome } = failure;
  if (outcome.final) return 'pushback';
  if (tries >= settings.attempts) return 'attempts';
  const repeat = call.planRepeat(failure, chosen === 'user');
  if (repeat.hazard) return repeat.hazard;
  // A conflict is no sign of overload, so it may be retried inside another retry.
  if (call.isWithinRepeat && outcome.kind !== 'conflict') return 'outer-retry';
  const { retryAfterMs = 0 } = outcome;
  const chooseDelay = (): number =>
    Math.max(retryAfterMs, backoffMs(settings, tries, failure.error, runtime.clock.random(), call.instance));
  if (waits) return { delayMs: chooseDelay(), repeat };
  // The dependency used up this call's time, bar the margin kept for the answer's way back.
  if (outcome.expired && outcome.expired === call.deadline) return 'deadline';

  const obstacle = (delayMs: number): string | undefined =>
    isTooLate(call, settings, delayMs) ? 'deadline' : call.wouldRefuse(delayMs);
  if (retryAfterMs > 0 && obstacle(retryAfterMs) === 'deadline') return 'retry-after';
  const delayMs = chooseDelay();
  const reason = obstacle(delayMs) as WithheldReason | undefined;
  if (reason) return reason;
  if (budgetOf(call).isInVain(outcome, tries - 1)) return 'budget';
  return budgetOf(call).spend(outcome) ?? { delayMs, repeat };
}

/** The further wait of a call that leaves out try number `tries`, if it has another try and the time for it. */
export function waitForNext(
  call: PolicyExecution<unknown>,
  tries: number,
  settings: RetrySettings,
  { error }: PolicyFailure,
): number | undefined {
  if (tries >= settings.attempts) return undefined;
  const delayMs = backoffMs(settings, tries, error, call.runtime.clock.random(), call.instance);
  return isTooLate(call, settings, delayMs) ? undefined : delayMs;
}

function isTooLate(call: PolicyExecution<unknown>, settings: RetrySettings, delayMs: number): boolean {
  const { maxElapsedMs = Math.max(MAX_ELAPSED_MS, call.limitMs ?? 0) } = settings;
  // One that cannot finish only takes the dependency from another call. The repeat of a keyed write may be answered at once.
  const neededMs = !settings.idempotencyKey && call.mayChangeTarget ? call.latency.quickMs : 0;
  return call.now() + delayMs - call.startedAt > maxElapsedMs || delayMs + neededMs > call.remainingMs;
}

/**
 * A failure whose retry is not made. A loop still takes the usual first backoff, or it would run through its list on
 * quick errors. A longer wait would save more of its items, at the cost of other methods' calls.
 */
export function withheld(
  failure: PolicyFailure,
  reason: WithheldReason | undefined,
  { delayMs }: RetrySettings,
): PolicyFailure {
  return failure.with(reason === 'budget' ? { final: true, paced: delayMs / 2 } : { final: true });
}

export function budgetOf(call: PolicyExecution<unknown>): RetryBudget {
  return call.stateOf(budgetPolicy);
}

/** A layer that stops for one of these on its first attempt forbids the layers above to retry. */
export const FINAL_REASONS = new Set<WithheldReason>([
  'pushback',
  'retry-after',
  'circuit-open',
  'rate-limited',
  'failure-rate',
  'budget',
]);
