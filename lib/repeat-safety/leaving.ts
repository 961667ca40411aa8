import { hasOpenBody } from '../classify/responses.js';
import type { Attempt } from '../core/attempt.js';
import { UNSUBSCRIBED } from '../core/outcome.js';
import { openRequests } from './attribution.js';
import type { SentRequest } from './sent-request.js';

const isUnansweredWrite = ({ idempotent, answeredAt, outcome }: SentRequest): boolean =>
  !idempotent && answeredAt === undefined && !outcome;

/** Stops the requests of an attempt whose subscriber has left after a value, as `firstValueFrom` does. */
export function stopLeftovers(attempt: Attempt, lastValue: unknown): void {
  const { call } = attempt;
  const open = openRequests(attempt);
  if (hasOpenBody(lastValue) || (open.length > 0 && !call.method.isEnforced)) return;
  const abort = attempt.aborter();
  const writes = open.filter(isUnansweredWrite);
  if (writes.length === 0) return abort(UNSUBSCRIBED);
  // To abort a write would leave it in doubt, so it gets the rest of its time.
  const leftMs = Math.ceil(attempt.remainingMs(call.now()));
  const onTimer = (): void => (writes.some(isUnansweredWrite) ? abort(UNSUBSCRIBED) : undefined);
  if (leftMs < Infinity) call.method.runtime.backgroundTimers.set(leftMs, { onTimer });
}
