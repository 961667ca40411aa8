import { isAttempt } from '../../core/attempt.js';
import { isAttemptOrContext } from '../../core/context-scope.js';
import { priorityOf } from '../../core/priority.js';
import type { Scope } from '../../core/scope.js';
import { ATTEMPT_HEADER, MAX_TIMEOUT_MS, PRIORITY_HEADER, TIMEOUT_HEADER } from '../../classify/headers.js';
import { systemClock } from '../../support/clock.js';

const RETURN_MARGIN = 0.1;
const MAX_RETURN_MARGIN_MS = 20;

/** The time to give the next service: what is left, less a margin for its answer to get back. */
export function timeToGiveMs(scope: Scope): number | undefined {
  const remainingMs = scope.remainingMs(systemClock.now());
  if (remainingMs > MAX_TIMEOUT_MS) return undefined;
  return Math.floor(remainingMs - Math.min(MAX_RETURN_MARGIN_MS, remainingMs * RETURN_MARGIN));
}

/** A caller's own number may be a stranger's, so only the fact that it is retrying goes on, and only from a protected call. */
export function attemptToSend(scope: Scope): number {
  if (scope.highestAttempt === 1) return 1;
  const sender = scope.closest(isAttemptOrContext);
  return sender ? Math.max(2, isAttempt(sender) ? sender.number : 0) : 1;
}

/** The deadline, the attempt number and the priority, as request headers. */
export function contextHeaders(scope: Scope): Record<string, string> {
  const headers: Record<string, string> = {};
  const timeoutMs = timeToGiveMs(scope);
  if (timeoutMs !== undefined) headers[TIMEOUT_HEADER] = String(timeoutMs);
  const attempt = attemptToSend(scope);
  if (attempt > 1) headers[ATTEMPT_HEADER] = String(attempt);
  const priority = priorityOf(scope.values);
  if (priority !== 'normal') headers[PRIORITY_HEADER] = priority;
  return headers;
}
