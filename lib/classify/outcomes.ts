import type { Outcome } from '../core/outcome.js';

/** Whether the request is known to have had no effect. */
export function wasTurnedAway(outcome: Outcome): boolean {
  return outcome.kind === 'refused' || outcome.kind === 'busy' || outcome.kind === 'conflict';
}

/** The same, or it was not authenticated. */
export function wasNotCarriedOut(outcome: Outcome): boolean {
  return wasTurnedAway(outcome) || outcome.status === 401;
}

/** Whether the request may have had an effect that no one has heard of. */
export function isInDoubt(outcome: Outcome): boolean {
  return outcome.kind === 'unavailable' || outcome.kind === 'unknown';
}

/** A refusal of the last hop or try proves nothing about the ones before it. */
export function afterEarlierDelivery<Given extends Outcome>(outcome: Given): Given {
  return wasTurnedAway(outcome) ? { ...outcome, kind: 'unknown' } : outcome;
}
