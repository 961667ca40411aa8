import { dig, isShape, isStream } from '../support/shapes.js';
import type { Reading } from './reading.js';

/** How much of a body is searched. */
export const MAX_BODY_LENGTH = 16_384;

/** What GitHub asks for when it names no time. */
const SECONDARY_LIMIT_MS = 60_000;

// SDKs pass a body on as data, as JSON in a message, or as JSON inside that, so these allow for escaped quotes.
const GITHUB_SECONDARY = /(^|"message\W+)You have exceeded a secondary rate limit/m;
const GOOGLE_REASON = /"reason\W+(userRateLimitExceeded|rateLimitExceeded|RATE_LIMIT_EXCEEDED)\\*"/;
const GOOGLE_RETRY_INFO = /"retryDelay\W+(\d{1,9}(?:\.\d{1,9})?)s\\*"/;

export function mayStateLimit({ status }: Pick<Reading, 'status'>): boolean {
  return status === 403 || status === 429;
}

/** Adds to the reading of a 403 or a 429 what its body says of a rate limit. */
export function withStatedLimit(reading: Reading, body: string): Reading {
  if (!mayStateLimit(reading)) return reading;
  const seconds = GOOGLE_RETRY_INFO.exec(body)?.[1];
  const askedMs = GITHUB_SECONDARY.test(body) ? SECONDARY_LIMIT_MS : seconds && Number(seconds) * 1000;
  if (typeof askedMs !== 'number' && !GOOGLE_REASON.test(body)) return reading;
  const retryAfterMs = reading.retryAfterMs ?? (askedMs as number | undefined);
  return { ...reading, kind: 'busy', retryAfterMs, specific: true, vague: false };
}

/** What an error holds of its response's body, wherever its client keeps that. */
export function bodyTextOf(error: unknown): string {
  const paths = ['message', 'data', 'body', 'error', 'errorDetails', 'response.data', 'response.body'];
  return paths.map((path) => textOf(dig(error, ...path.split('.')))).join('\n');
}

function textOf(part: unknown): string {
  if (typeof part === 'string') return part.slice(0, MAX_BODY_LENGTH);
  if (!isShape(part) || isStream(part) || ArrayBuffer.isView(part)) return '';
  try {
    return JSON.stringify(part).slice(0, MAX_BODY_LENGTH);
  } catch {
    // It has a cycle, so it is no parsed body.
    return '';
  }
}

const RETRY_INFO_TYPE = 'type.googleapis.com/google.rpc.RetryInfo';

/** The wait in the `RetryInfo` of a gRPC status's details, which are protocol buffers. */
export function readRetryInfoMs(metadata: unknown): number | undefined {
  if (!isShape(metadata) || typeof metadata.get !== 'function') return undefined;
  const [details] = [metadata.get('grpc-status-details-bin') as unknown].flat();
  const typeAt = Buffer.isBuffer(details) ? details.indexOf(RETRY_INFO_TYPE) : -1;
  if (typeAt < 0) return undefined;
  // After its type come the tag and the length of the `Any`'s value, and those of the `Duration` inside that.
  const [valueTag, , delayTag, length = 0, ...rest] = (details as Buffer).subarray(typeAt + RETRY_INFO_TYPE.length);
  if (valueTag !== 0x12 || delayTag !== 0x0a) return undefined;
  const numbers = varintsIn(rest.slice(0, length));
  const field = (tag: number): number => numbers.find((_, at) => at % 2 === 1 && numbers[at - 1] === tag) ?? 0;
  const ms = field(0x08) * 1000 + field(0x10) / 1e6;
  // A negative number is sent as a huge one.
  return ms < 2 ** 40 ? ms : undefined;
}

function varintsIn(bytes: number[]): number[] {
  const numbers: number[] = [];
  let [value, scale] = [0, 1];
  for (const byte of bytes) {
    [value, scale] = [value + (byte & 0x7f) * scale, scale * 0x80];
    if (byte >= 0x80) continue;
    numbers.push(value);
    [value, scale] = [0, 1];
  }
  return numbers;
}
