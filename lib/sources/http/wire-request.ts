import { classify } from '../../classify/classify.js';
import { KEY_HEADER } from '../../classify/headers.js';
import { isIdempotentVerb, outcomeOfResponse } from '../../classify/readers/http.js';
import { type Address, lineOf } from '../../classify/request-line.js';
import type { HeaderReader } from '../../classify/telemetry.js';
import { activeScope } from '../../core/storage.js';
import { endedAttempt, noteSighting, recordFromWire, type SentRequest } from '../../effects/index.js';

/** What the wire knows of a request when it first shows it. */
export interface WireRequest {
  readonly verb: string;
  address(): Address;
  readonly header: HeaderReader;
}

/** `undefined` for a request that no call needs to know of. */
export function recordRequest({ verb, address, header }: WireRequest): SentRequest | undefined {
  // A tunnel to a proxy changes nothing itself.
  if (verb === 'CONNECT') return undefined;
  const scope = activeScope();
  // An incoming request needs to know only of writes, so as not to tell its caller that nothing was done.
  if (isIdempotentVerb(verb) ? !scope || scope.kind === 'request' : !scope && !endedAttempt()) return undefined;
  const line = lineOf(scope, verb, address(), header);
  return recordFromWire(scope, line, line.idempotent ? undefined : header(KEY_HEADER));
}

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
