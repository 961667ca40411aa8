import type { Outcome, OutcomeKind } from '../../core/outcome.js';
import { dig, isStream, type Shape } from '../../support/shapes.js';
import {
  KEY_HEADER,
  OVERLOADED_HEADER,
  readFlagHeader,
  readHeader,
  REPLAY_HEADER,
  saysOutOfTime,
  SHOULD_RETRY_HEADER,
  SHUTTING_DOWN_HEADER,
} from '../headers.js';
import type { DescribedRequest, Reading } from '../reading.js';
import { readRetryAfterMs, readSpentQuotaMs } from '../retry-after.js';
import { bodyTextOf, mayStateLimit, withStatedLimit } from '../stated-limits.js';
import { readVendorCode } from './vendors.js';

const READ_VERBS = new Set<unknown>(['GET', 'HEAD', 'OPTIONS']);
const IDEMPOTENT_VERBS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'QUERY', 'PUT', 'DELETE']);

export function isReadVerb(verb: string | undefined): boolean {
  return READ_VERBS.has(verb);
}

export function isIdempotentVerb(verb: string): boolean {
  return IDEMPOTENT_VERBS.has(verb.toUpperCase());
}

export function outcomeOfResponse(status: number, headers: unknown): Outcome {
  const shouldRetry = readFlagHeader(headers, SHOULD_RETRY_HEADER) ?? readFlagHeader(headers, 'stripe-should-retry');
  const retryAfterMs = readRetryAfterMs(headers) ?? (mayStateLimit({ status }) ? readSpentQuotaMs(headers) : undefined);
  const kind = kindOfStatus(status, retryAfterMs);
  return {
    // An invitation to retry a 5xx is meant for a client that sends a key, and does not say that nothing was done.
    kind: shouldRetry && kind === 'answered' ? 'busy' : kind,
    status,
    retryAfterMs,
    final: shouldRetry === false,
    outOfTime: status >= 500 && saysOutOfTime(headers),
    // A stored reply tells how the dependency was then.
    ...(readFlagHeader(headers, REPLAY_HEADER) && { blameless: true }),
    ...(status === 503 && readFlagHeader(headers, SHUTTING_DOWN_HEADER) && { blameless: true }),
    ...(status >= 500 && readFlagHeader(headers, OVERLOADED_HEADER) && { blameless: true, shed: true }),
  };
}

function kindOfStatus(status: number, retryAfterMs: number | undefined): OutcomeKind {
  // 529 is Anthropic's "overloaded", and GitHub limits with 403.
  if (status === 429 || status === 529 || (status === 403 && retryAfterMs !== undefined)) return 'busy';
  if (status === 503) return retryAfterMs === undefined ? 'unavailable' : 'refused';
  // Servers answer 408 for their own timeouts too, when the request may well be carried out.
  return status >= 500 || status === 408 ? 'unknown' : 'answered';
}

/** Reads a failing HTTP status from a `Response`, an `HttpException`, or the error of any HTTP client or SDK. */
export function readHttpError(error: Shape): Reading | undefined {
  // The `response` of an HttpException is its body.
  const response = typeof error.getStatus === 'function' ? undefined : (error.response ?? error.$response);
  const status = [
    error.status,
    error.statusCode,
    dig(response, 'status'),
    dig(response, 'statusCode'),
    dig(error, '$metadata', 'httpStatusCode'),
  ].find((value): value is number => typeof value === 'number' && value >= 300 && value < 600);
  const headers = dig(response, 'headers') ?? error.headers;
  const vendor = readVendorCode(error);
  if (vendor) return { ...outcomeOfResponse(status ?? 400, headers), ...vendor, status };
  if (status === undefined) return undefined;
  const outcome = outcomeOfResponse(status, headers);
  // got leaves a redirect's response on the error of the request that followed it.
  const reading = { ...outcome, vague: status < 400 || (headers === undefined && outcome.kind !== 'answered') };
  return mayStateLimit(reading) ? withStatedLimit(reading, bodyTextOf(error)) : reading;
}

/** The request that an error of axios, got or ky describes. */
export function describedRequest(error: Shape): DescribedRequest | undefined {
  const request = [error.config, error.options, error.request].find((part) => typeof dig(part, 'method') === 'string');
  if (!request) return undefined;
  const url = [dig(request, 'baseURL'), dig(request, 'url')].map((part) => String(part ?? '')).join('');
  // A streamed body is spent, and got reports a redirected POST as the GET that followed it.
  if (isStream(dig(request, 'data') ?? dig(request, 'body')) || gotRedirected(error)) {
    return { method: 'POST', url, idempotent: false, key: undefined };
  }
  const method = dig(request, 'method') as string;
  return { method, url, idempotent: isIdempotentVerb(method), key: readHeader(dig(request, 'headers'), KEY_HEADER) };
}

/** Whether the client got as far as this failure by a redirect or by a retry of its own. */
export function followsEarlierDelivery(error: Shape): boolean {
  const axiosRequest = dig(error, 'request', '_redirectable') ?? error.request;
  return (
    error.redirected === true ||
    gotRedirected(error) ||
    dig(axiosRequest, '_isRedirect') === true ||
    Number(dig(error, 'request', 'retryCount')) > 0 ||
    Number(dig(error, '$metadata', 'attempts')) > 1
  );
}

function gotRedirected(error: Shape): boolean {
  return Number(dig(error, 'request', 'redirectUrls', 'length')) > 0;
}
