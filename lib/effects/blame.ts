import type { Reading } from '../classify/reading.js';
import type { Attempt } from '../core/attempt.js';
import type { TimeLimit } from '../core/outcome.js';
import { dig } from '../support/shapes.js';
import { openRequests } from './attribution.js';
import { isBrokenOff, isStarved, streamsIn } from './streams.js';

/** A timer that was late by this share of its time shows that this process, and not the dependency, was held up. */
const LATE_SHARE = 0.1;

/** Whether a failure comes from this process or its caller, and so says nothing of the dependency. */
export function isBlameless(attempt: Attempt, reading: Reading, error: unknown): boolean {
  if (reading.expired && wasHeldUpHere(attempt, reading.expired)) return true;
  const pending = openRequests(attempt, true);
  const uploads = streamsIn(attempt.call.args);
  if (uploads.some((upload) => isBrokenOff(upload, dig(error, 'cause') ?? error))) return true;
  const ranOutOfTime = reading.timeout === true || reading.status === 408;
  return ranOutOfTime && (uploads.some(isStarved) || pending.some(({ progress }) => progress?.isWaitingForBody()));
}

function wasHeldUpHere(attempt: Attempt, { expiresAt, ms, lateMs = 0 }: TimeLimit): boolean {
  const sentAt = openRequests(attempt, true).reduce(
    (first, { sentAt = Infinity, endStep }) => (endStep ? first : Math.min(first, sentAt)),
    Infinity,
  );
  // A request that was out for that long had its chance, whatever this process was doing.
  if (attempt.call.now() - sentAt >= ms / 2) return false;
  return lateMs >= ms * LATE_SHARE || (sentAt >= expiresAt && sentAt !== Infinity);
}
