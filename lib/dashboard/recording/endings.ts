import type { AttemptEndEvent } from '../../core/events.js';
import type { CallOutcome } from '../../registry/policy-types.js';
import { type Ending, GROUPS } from '../counts.js';

const OF_CALLS: Record<CallOutcome, Ending | undefined> = {
  success: 'answered',
  rejected: 'answered',
  fallback: 'fallback',
  stale: 'stale',
  cached: 'cached',
  'all-targets-failed': 'failed',
  failure: 'failed',
  deadline: 'timeout',
  'circuit-open': 'circuit-open',
  'bulkhead-full': 'bulkhead-full',
  'rate-limited': 'rate-limited',
  'too-many-waiting': 'too-many-waiting',
  'shutting-down': 'shutting-down',
  // A caller that left says nothing of the dependency.
  cancelled: undefined,
};

export function endingOfCall(outcome: CallOutcome): Ending | undefined {
  if (Object.hasOwn(OF_CALLS, outcome)) return OF_CALLS[outcome];
  // A user's own policy has outcomes of its own. Those of its substitutes have its name and a dot before them.
  return outcome.includes('.') ? 'fallback' : 'own-policy';
}

export function endingOfAttempt(outcome: AttemptEndEvent['outcome']): Ending | undefined {
  if (outcome === 'cancelled') return undefined;
  return outcome === 'success' || outcome === 'answered' ? 'answered' : 'failed';
}

export function endingOfRefusal(reason: string): Ending {
  // As it is for the call, which fails with a deadline's error.
  if (reason === 'no-time') return 'timeout';
  return GROUPS[reason as Ending] === 'refused' ? (reason as Ending) : 'own-policy';
}
