import { classify } from '../../classify/classify.js';
import { KEY_HEADER } from '../../classify/headers.js';
import { isIdempotentVerb, outcomeOfResponse } from '../../classify/readers/http.js';
import { lineOf, type RequestLine } from '../../classify/request-line.js';
import { activeScope } from '../../core/storage.js';
import { endedAttempt, noteCall, noteSighting, recordFromWire, type SentRequest } from '../../effects/index.js';
import { ORIGINS, type WireRequest } from './callee.js';

/** `undefined` for a request that no call needs to know of. It is counted all the same, if it is unprotected. */
export function recordRequest(request: WireRequest): SentRequest | undefined {
  const { verb, address, header } = request;
  const scope = activeScope();
  // An incoming request needs to know only of writes, so as not to tell its caller that nothing was done.
  const isOfNoConcern = isIdempotentVerb(verb) ? !scope || scope.kind === 'request' : !scope && !endedAttempt();
  const line = isOfNoConcern || isTunnel(verb) ? undefined : lineOf(scope, verb, address(), header);
  countRequest(request, line);
  return line && recordFromWire(scope, line, line.idempotent ? undefined : header(KEY_HEADER));
}

/** For the coverage alone. */
export function countRequest(request: WireRequest, line?: RequestLine): void {
  if (!isTunnel(request.verb)) noteCall(ORIGINS, request, line);
}

/** A tunnel to a proxy changes nothing itself, and is no call. */
const isTunnel = (verb: string): boolean => verb === 'CONNECT';

export function recordResponse(
  sent: SentRequest | undefined,
  status: number,
  rawHeaders: unknown,
  origin: () => string,
): void {
  if (status < 200) return;
  if (status >= 500 || status === 408) noteSighting('failure', origin());
  if (!sent) return;
  const headers = (sent.headers = headersOf(rawHeaders));
  if (status >= 400) return sent.fail(outcomeOfResponse(status, headers));
  sent.succeed();
}

export function recordError(
  sent: SentRequest | undefined,
  error: unknown,
  hadResponse: boolean,
  origin: () => string,
): void {
  const reading = classify(error);
  if (reading.kind !== 'cancelled') noteSighting('failure', origin());
  // A body that its reader drops, or that follows a failing status, changes nothing.
  if (hadResponse && (reading.kind === 'cancelled' || sent?.outcome)) return;
  sent?.fail({ ...reading, kind: hadResponse ? 'unknown' : reading.kind }, error);
}

/** Reads names and values that take turns in one list, as text or as bytes, only when one is asked for. */
export function headersOf(raw: unknown): unknown {
  if (!Array.isArray(raw)) return raw;
  return { get: (name: string) => valuesOf(raw as (string | Buffer)[], name) };
}

function valuesOf(fields: (string | Buffer)[], name: string): string[] {
  const values: string[] = [];
  for (let at = 0; at < fields.length; at += 2) {
    const field = fields[at] as string | Buffer;
    if (field.length === name.length && String(field).toLowerCase() === name) values.push(String(fields[at + 1]));
  }
  return values;
}
