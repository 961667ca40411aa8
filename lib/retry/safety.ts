import type { Attempt } from '../context/call.js';
import type { Failure, Outcome } from '../outcome/outcome.js';
import { askWhether } from '../support/user-callback.js';
import type { RetrySettings } from './retry.options.js';

/** `chosen` by the user's predicate, `usual` by the built-in table, or not worth it. */
export type Worth = 'chosen' | 'usual' | 'no';

export function worthOf({ error, outcome, returned }: Failure, { when, whenResult }: RetrySettings): Worth {
  if (outcome.kind === 'local' || outcome.kind === 'cancelled') return 'no';
  if (returned && whenResult && askWhether('whenResult', whenResult, error)) return 'chosen';
  if (when) return askWhether('when', when, error) ? 'chosen' : 'no';
  return outcome.kind === 'answered' || outcome.kind === 'bug' ? 'no' : 'usual';
}

export type Hazard = 'unkeyed-write' | 'not-idempotent';

/** Why running the method's body again could do something twice, if it could. */
export function hazardOf(attempt: Attempt, outcome: Outcome, worth: Worth): Hazard | undefined {
  if (attempt.call.site.idempotent) return undefined;
  if (attempt.knownTrail?.unkeyedWrites) return 'unkeyed-write';
  if (outcome.kind !== 'unknown' || worth === 'chosen') return undefined;
  return outcome.request?.idempotent || attempt.isKeyed(outcome) ? undefined : 'not-idempotent';
}

export function explainHazard(hazard: Hazard, hasKey: boolean): string {
  const remedy = hasKey
    ? 'Its idempotency key was not sent: use breakwaterFetch or breakwaterAxios, or send currentCall().idempotencyKey.'
    : 'Set idempotencyKey on @Retry, or idempotent: true if running it twice does no harm.';
  const cause =
    hazard === 'unkeyed-write'
      ? 'it sent a write without an idempotency key, which may have taken effect'
      : 'its outcome is unknown and it is not known to be safe to repeat';
  return `was not retried: ${cause}. ${remedy}`;
}
