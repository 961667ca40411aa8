import { hasOpenBody, hasPromise } from '../classify/responses.js';
import type { Attempt } from '../core/attempt.js';
import { UNSUBSCRIBED } from '../core/outcome.js';
import { openRequests } from './attribution.js';
import type { SentRequest } from './request.js';

const isUnansweredWrite = ({ idempotent, answeredAt, outcome }: SentRequest): boolean =>
  !idempotent && answeredAt === undefined && !outcome;

const isUnfinished = ({ answeredAt, outcome, progress }: SentRequest): boolean =>
  !outcome && (answeredAt === undefined || progress?.isReceiving() === true);

/** Stops the requests of an attempt whose subscriber has left after a value, as `firstValueFrom` does. */
export function stopLeftovers(attempt: Attempt, lastValue: unknown): void {
  const { call } = attempt;
  const open = openRequests(attempt);
  if (hasOpenBody(lastValue) || (open.length > 0 && !call.method.isEnforced)) return;
  const abort = attempt.aborter();
  // To abort a write would leave it in doubt, and a Promise is yet to be awaited. So they get the rest of their time.
  const isSpared = open.length > 0 && hasPromise(lastValue) ? isUnfinished : isUnansweredWrite;
  if (!open.some(isSpared)) return abort(UNSUBSCRIBED);
  const leftMs = Math.ceil(attempt.remainingMs(call.now()));
  const onTimer = (): void => (open.some(isSpared) ? abort(UNSUBSCRIBED) : undefined);
  if (leftMs < Infinity) call.method.runtime.backgroundTimers.set(leftMs, { onTimer });
}
