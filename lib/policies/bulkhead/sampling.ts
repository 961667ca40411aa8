import { isFairTrial } from '../../classify/verdict.js';
import type { Attempt } from '../../core/attempt.js';
import type { Failure } from '../../core/outcome.js';
import type { Ending, Sample } from './limit.js';
import type { Slot } from './slot.js';

/** `undefined` for an attempt that says nothing about the dependency. */
export function sampleOf(
  attempt: Attempt,
  failure: Failure | undefined,
  { inFlight, order }: Slot,
): Sample | undefined {
  const { startedAt } = attempt;
  const ending = endingOf(attempt, failure);
  return (
    ending && { ending, startedAt, ms: attempt.resultAt - startedAt, allowedMs: allowedMs(attempt), inFlight, order }
  );
}

function endingOf(attempt: Attempt, failure: Failure | undefined): Ending | undefined {
  if (!failure) return 'answered';
  const { outcome } = failure;
  if (!isFairTrial(attempt, outcome)) return outcome.expired && outcome.kind !== 'local' ? 'abandoned' : undefined;
  if (outcome.expired) return 'timed-out';
  return outcome.kind === 'answered' ? 'answered' : 'failed';
}

/** A caller's header does not count, or anyone could lower the limit by sending short deadlines. */
function allowedMs({ limit, call }: Attempt): number {
  const ownMs = Math.min(limit?.ms ?? Infinity, call.limit?.ms ?? Infinity);
  if (ownMs < Infinity) return ownMs;
  const inherited = call.bindingLimit;
  return inherited && inherited.source !== 'caller' ? inherited.ms : Infinity;
}
