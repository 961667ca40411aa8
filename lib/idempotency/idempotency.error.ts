import { HttpException } from '@nestjs/common';
import { SHOULD_RETRY_HEADER } from '../classify/headers.js';
import { formatRetryAfter } from '../classify/retry-after.js';

/** The stable `code` of an `IdempotencyError`. */
export type IdempotencyErrorCode =
  | 'IDEMPOTENCY_KEY_REQUIRED'
  | 'IDEMPOTENCY_KEY_INVALID'
  | 'IDEMPOTENCY_KEY_IN_USE'
  | 'IDEMPOTENCY_KEY_REUSED'
  | 'IDEMPOTENCY_CALLER_MISMATCH'
  | 'IDEMPOTENCY_TOO_MANY_KEYS'
  | 'IDEMPOTENCY_OUTCOME_UNKNOWN'
  | 'IDEMPOTENCY_RESPONSE_NOT_KEPT'
  | 'IDEMPOTENCY_STORE_UNAVAILABLE';

export const MAX_KEY_LENGTH = 255;

const SOON = { 'retry-after': '1' };
const NEVER = { [SHOULD_RETRY_HEADER]: 'false' };

const ANSWERS: Record<IdempotencyErrorCode, [status: number, message: string, headers?: Record<string, string>]> = {
  IDEMPOTENCY_KEY_REQUIRED: [400, 'This request needs an Idempotency-Key header'],
  IDEMPOTENCY_KEY_INVALID: [400, `The Idempotency-Key header must have 1 to ${MAX_KEY_LENGTH} characters`],
  IDEMPOTENCY_KEY_IN_USE: [409, 'A request with this Idempotency-Key is still running. Repeat it later', SOON],
  IDEMPOTENCY_KEY_REUSED: [422, 'This Idempotency-Key was used for a different request. Send a new key'],
  IDEMPOTENCY_CALLER_MISMATCH: [
    422,
    'This Idempotency-Key was first sent with other credentials. If that request was yours, look up its result before using a new key',
    NEVER,
  ],
  IDEMPOTENCY_TOO_MANY_KEYS: [
    429,
    'Too many Idempotency-Keys are being kept for this caller, so the request was not run',
  ],
  IDEMPOTENCY_OUTCOME_UNKNOWN: [
    500,
    'The first request with this Idempotency-Key was interrupted and may have taken effect. Check before using a new key',
    NEVER,
  ],
  IDEMPOTENCY_RESPONSE_NOT_KEPT: [
    500,
    'The first request with this Idempotency-Key ran, but its response could not be kept. Look up its result',
    NEVER,
  ],
  IDEMPOTENCY_STORE_UNAVAILABLE: [503, 'The Idempotency-Key could not be checked, so the request was not run', SOON],
};

/** Why an `@Idempotent` route answered without running its handler or replaying a response. */
export class IdempotencyError extends HttpException {
  constructor(
    /** Stable across releases. */
    readonly code: IdempotencyErrorCode,
  ) {
    const [statusCode, message] = ANSWERS[code];
    super({ statusCode, code, message }, statusCode);
  }
}

const retryAfter = new WeakMap<IdempotencyError, Record<string, string>>();

export function setRetryAfter(error: IdempotencyError, ms: number): void {
  retryAfter.set(error, { 'retry-after': formatRetryAfter(ms) });
}

export function headersFor(error: IdempotencyError): Record<string, string> {
  return { ...ANSWERS[error.code][2], ...retryAfter.get(error) };
}
