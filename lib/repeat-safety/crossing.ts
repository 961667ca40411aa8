import { type Attempt, isAttempt } from '../core/attempt.js';
import type { Outcome } from '../core/outcome.js';
import type { Scope } from '../core/scope.js';
import { scopeStorage } from '../core/storage.js';
import { historyOf, noteSighting, wasSightedDuring } from './history.js';
import { knownLedger, ledgerOf } from './ledger.js';
import type { RequestLine } from './sent-request.js';

// A limiter, a lock or a pool may run one call's callback in the async context of the call that went before it.
// The request then gets the wrong key or none, and the call that made it never hears of it.

/** How long a method stays under suspicion. One sighting can be a coincidence, and a real limiter renews it. */
const CROSSED_MS = 600_000;

const SEGMENT_WITH_DIGIT = /\/[^/\d]*\d[^/]*/g;

export const CROSSING_REMEDY =
  'A limiter, lock or pool seems to run its requests in the context of another call. Take currentCall().fetch before that callback and use it inside, or limit with @Bulkhead.';

/** The attempt in whose async context the code is running, if its body has ended. */
export function endedAttempt(): Attempt | undefined {
  const context = scopeStorage.getStore();
  return isAttempt(context) && !context.working ? context : undefined;
}

export function noteIfStray(line: RequestLine): void {
  if (!line.idempotent && endedAttempt()) noteSighting('stray write', line.origin);
}

/** Learns where a method writes. A second write of one shape may be another call's, in a context that is still live. */
export function noteWrite(scope: Scope, { origin, verb, path }: RequestLine): void {
  const shape = `${origin} ${verb} ${path.replace(SEGMENT_WITH_DIGIT, '')}`;
  for (const attempt of scope.nearby().filter(isAttempt)) {
    const [history, ledger] = [historyOf(attempt), ledgerOf(attempt)];
    history.writeOrigin = origin;
    history.requestsBeforeWrite = Math.min(history.requestsBeforeWrite, ledger.requestsBegun);
    if (ledger.lastWriteShape === shape) noteSighting('second write', origin);
    ledger.lastWriteShape = shape;
  }
}

/** If an attempt ends with no request while stray writes went to its origin, one of those is taken to be its own. */
export function checkForCrossing(attempt: Attempt): void {
  const history = historyOf(attempt);
  if (history.writeOrigin === undefined) return;
  const ledger = knownLedger(attempt);
  if (ledger?.lastRequest) {
    if (ledger.pending?.size && hasHandedOver(attempt)) noteSighting('stray write', history.writeOrigin);
  } else if (wasSightedDuring('stray write', attempt)) history.crossedAt = attempt.call.now();
}

export function isKnownToCross(attempt: Attempt): boolean {
  return attempt.call.now() - historyOf(attempt).crossedAt < CROSSED_MS;
}

/** Whether what the attempt sent may not all be in its ledger, or not all be its own. */
export function mayHaveCrossed(attempt: Attempt, outcome: Outcome): boolean {
  return isKnownToCross(attempt) || hasHandedOver(attempt) || isMissingItsWrite(attempt, outcome);
}

/** The body has ended without waiting for a write that began when its last request ended, as a limiter's next does. */
function hasHandedOver(attempt: Attempt): boolean {
  const ledger = knownLedger(attempt);
  if (!ledger?.answers || attempt.working || attempt.cancellation) return false;
  return [...(ledger.pending ?? [])].some((request) => !request.idempotent && request.answersBefore === ledger.answers);
}

/** It got past the point where its method writes and shows no write, while some other context showed one too many. */
function isMissingItsWrite(attempt: Attempt, outcome: Outcome): boolean {
  const ledger = knownLedger(attempt);
  if (ledger?.lastWriteShape !== undefined) return false;
  const requests = ledger?.requestsBegun ?? 0;
  if (requests - (outcome.request ? 1 : 0) < historyOf(attempt).requestsBeforeWrite) return false;
  return wasSightedDuring('stray write', attempt) || wasSightedDuring('second write', attempt);
}
