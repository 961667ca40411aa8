import type { Call } from '../../core/call.js';
import type { Execution } from '../../core/execution.js';
import type { Failure } from '../../core/outcome.js';
import type { RetryBudget } from './budget.js';
import { budgetPolicy } from './budget.policy.js';
import type { FailedTry } from './failed-try.js';

// A call that can wait leaves the chain between its tries, so that its deadline stops and its wait has no limit.

const postponed = new WeakMap<Call, { readonly failed: FailedTry; readonly notBefore: number }>();

/** Gives the failure that asks the waiting room to send the call down again. */
export function postpone({ call }: Execution, failed: FailedTry, delayMs: number): Failure {
  postponed.set(call, { failed, notBefore: call.now() + (call.method.runtime.skipBackoff ? 0 : delayMs) });
  return failed.failure.with({ postponed: true });
}

export function postponedTry({ call }: Execution): FailedTry | undefined {
  return call.waits === undefined ? undefined : postponed.get(call)?.failed;
}

/** A retry that succeeded gets its token back. Without this, a large batch would wait hours for the budget. */
export function refundPostponed(execution: Execution): void {
  const failed = postponedTry(execution);
  if (!failed) return;
  postponed.delete(execution.call);
  execution.stateOf<RetryBudget>(budgetPolicy).refund(failed.failure.outcome);
}

export function msUntilRetry(execution: Execution): number {
  const { call } = execution;
  const waiting = postponed.get(call);
  if (!waiting) return 0;
  if (call.now() < waiting.notBefore) return waiting.notBefore - call.now();
  return execution.stateOf<RetryBudget>(budgetPolicy).objectionTo(waiting.failed.failure.outcome) ? Infinity : 0;
}
