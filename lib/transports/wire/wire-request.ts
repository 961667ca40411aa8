import { classify } from '../../classify/classify.js';
import { isIdempotentVerb, outcomeOfResponse } from '../../classify/readers/http.js';
import { activeScope } from '../../core/storage.js';
import { recordFromWire } from '../../repeat-safety/announce.js';
import { endedAttempt, noteIfStray } from '../../repeat-safety/crossing.js';
import { noteSighting } from '../../repeat-safety/history.js';
import type { RequestLine, SentRequest } from '../../repeat-safety/sent-request.js';

/** What the wire knows of a request when it first shows it. */
export interface WireRequest {
  readonly verb: string;
  line(): RequestLine;
  key(): string | undefined;
}

export function lineOf(verb: string, origin: string, target: string): RequestLine {
  // A request through a proxy names its whole URL.
  const url = target.startsWith('/') ? undefined : URL.parse(target);
  const path = url?.pathname ?? (target.split('?', 1)[0] as string);
  return { verb, origin: url?.origin ?? origin, path, idempotent: isIdempotentVerb(verb) };
}

/** `undefined` for a request that no call needs to know of. */
export function recordRequest(request: WireRequest): SentRequest | undefined {
  // A tunnel to a proxy changes nothing itself.
  if (request.verb === 'CONNECT') return undefined;
  const scope = activeScope();
  const isRead = isIdempotentVerb(request.verb);
  // An incoming request needs to know only of writes, so as not to tell its caller that nothing was done.
  if (isRead && (!scope || scope.kind === 'request')) return undefined;
  if (!isRead && endedAttempt()) noteIfStray(request.line());
  return scope && recordFromWire(scope, request.line(), isRead ? undefined : request.key());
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
