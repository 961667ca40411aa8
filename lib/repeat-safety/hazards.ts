import { isInDoubt } from '../classify/outcomes.js';
import { type Attempt, isAttempt } from '../core/attempt.js';
import type { Call } from '../core/call.js';
import type { Outcome } from '../core/outcome.js';
import { isRequest } from '../core/request-scope.js';
import { openRequests } from './attribution.js';
import { CROSSING_REMEDY, mayHaveCrossed } from './crossing.js';
import { knownLedger } from './ledger.js';
import type { SentRequest } from './sent-request.js';
import { isSpent, streamsIn } from './streams.js';
import { isInsideTransaction } from './transactions.js';

const HAZARDS = [
  'unkeyed-write',
  'not-idempotent',
  'spent-argument',
  'transaction',
  'crossed-context',
  'still-running',
] as const;

export type Hazard = (typeof HAZARDS)[number];

export function isHazard(reason: string): reason is Hazard {
  return HAZARDS.includes(reason as Hazard);
}

/** Why running the method's body again could do something twice, or by half, if it could. */
export function hazardOf(attempt: Attempt, outcome: Outcome, isChosenByUser: boolean): Hazard | undefined {
  const { call } = attempt;
  const { idempotent, transaction } = call.method.traits;
  // A driver reports a lost connection as any socket does, so only a failure that was seen on the wire is not the database's.
  if (outcome.kind !== 'answered' && !outcome.request && isInsideTransaction(call)) return 'transaction';
  if (outcome.kind === 'conflict' && !transaction) return 'transaction';
  if (streamsIn(call.args).some(isSpent)) return 'spent-argument';
  if (idempotent) return undefined;
  if (knownLedger(attempt)?.unkeyedWrites) return 'unkeyed-write';
  if (mayHaveCrossed(attempt, outcome)) return 'crossed-context';
  if (!isInDoubt(outcome) || isChosenByUser) return undefined;
  // Its requests have all been found safe above, those of nested idempotent methods too.
  return outcome.request || knownLedger(attempt)?.keyRead ? undefined : 'not-idempotent';
}

/**
 * The same once the backoff is over. A failed attempt that is still at work, in a body that was not stopped or a branch
 * that was left behind, would make its writes beside the retry's.
 */
export function lateHazardOf(attempt: Attempt, isChosenByUser: boolean): Hazard | undefined {
  const ledger = knownLedger(attempt);
  if (!ledger || attempt.call.method.traits.idempotent) return undefined;
  if (ledger.unkeyedWrites) return 'unkeyed-write';
  if (ledger.keyRead || isChosenByUser) return undefined;
  const open = openRequests(attempt, true);
  const isRunning = attempt.working || ledger.outlivedCancellation || open.some(mayLeadToWrite);
  return isRunning ? 'still-running' : undefined;
}

/** Nothing follows from the request of an idempotent method whose caller has stopped waiting for it. */
function mayLeadToWrite({ isAdapted, owner }: SentRequest): boolean {
  return !isAdapted && !(isAttempt(owner) && owner.call.cancellation && owner.call.method.traits.idempotent);
}

/** Whether the request behind this outcome carried an idempotency key. */
export function isKeyed(attempt: Attempt, outcome: Outcome): boolean {
  return outcome.request?.keyed === true || knownLedger(attempt)?.keyRead === true;
}

/** Tells of a retry that was withheld for safety: the log once for each method, and the calling service each time. */
export function reportHazard(call: Call, hazard: Hazard): void {
  const verb = call.method.isShadow ? 'would not have been' : 'was not';
  call.method.warnOnce(hazard, `${verb} retried: ${explain(call, hazard)}`);
  if (call.method.isShadow) return;
  // A service that called us cannot see the write, and would repeat it by repeating its request.
  if (hazard === 'unkeyed-write' || hazard === 'crossed-context') call.closest(isRequest)?.forbidRetry();
}

function explain(call: Call, hazard: Hazard): string {
  const remedy = call.method.traits.keyed
    ? 'Its idempotency key was not sent: use breakwaterFetch or breakwaterAxios, or give the client currentCall().idempotencyKey.'
    : 'Set idempotencyKey on @Retry, or idempotent: true if running it twice does no harm.';
  switch (hazard) {
    case 'unkeyed-write':
      return `it sent a write without an idempotency key that a retry would repeat, and it may have taken effect. ${remedy}${knownLedger(call)?.lastWrite ? ` (${knownLedger(call)?.lastWrite})` : ''}`;
    case 'not-idempotent':
      return `its outcome is unknown and it is not known to be safe to repeat. ${remedy}`;
    case 'spent-argument':
      return 'an argument is a stream or a generator that has been read. Pass the bytes, or a function that opens the stream.';
    case 'transaction':
      return 'only a whole transaction can be repeated. Put @Retry({ transaction: true }) on the method that begins and ends it, above any @Transactional().';
    case 'still-running':
      return 'the attempt that failed was still running, and might yet write. Send its requests through breakwaterFetch or breakwaterAxios, or give them currentCall().signal. Or set idempotent: true on @Retry if running it twice does no harm.';
    case 'crossed-context':
      return CROSSING_REMEDY;
  }
}
