import { KEY_HEADER } from '../../classify/headers.js';
import { isIdempotentVerb } from '../../classify/readers/http.js';
import { isRequest } from '../../core/request-scope.js';
import type { Scope } from '../../core/scope.js';
import { Announcement } from '../../repeat-safety/announce.js';
import { knownLedger } from '../../repeat-safety/ledger.js';
import { guardPayload } from '../../repeat-safety/payloads.js';
import type { RequestLine } from '../../repeat-safety/sent-request.js';
import { contextHeaders } from './propagation.js';

/** The part of a request that is the same for every HTTP client. */
export interface OutgoingRequest {
  readonly method: string;
  readonly url: string;
  readonly headers: {
    has(name: string): boolean;
    get(name: string): unknown;
    set(name: string, value: string): unknown;
    delete(name: string): unknown;
  };
}

/** A request that an adapter has added its headers to. */
export interface Exchange {
  readonly announcement: Announcement;
  /** The deadline and the attempt number that its scope gave. */
  readonly context: Record<string, string>;
}

export function lineOfUrl(method: string, url: string): RequestLine {
  const parsed = URL.parse(url) ?? URL.parse(url, 'http://localhost');
  const verb = method.toUpperCase();
  return { verb, origin: parsed?.origin ?? '', path: parsed?.pathname ?? url, idempotent: isIdempotentVerb(verb) };
}

/** What stops a request, or the reading of its body after the method has returned it. */
export function signalFor(scope: Scope, userSignal: AbortSignal | undefined): AbortSignal | undefined {
  const signals = scope
    .nearby()
    .filter(canBeCancelled)
    .map((owner) => owner.signal);
  if (userSignal) signals.unshift(userSignal);
  // Only a scope's first request listens to its signal directly, or the listeners of a long loop would pile up on it.
  const isOnlyListener = signals.length === 1 && !knownLedger(scope)?.lastRequest && scope.kind === 'attempt';
  return isOnlyListener || signals.length === 0 ? signals[0] : AbortSignal.any(signals);
}

function canBeCancelled(scope: Scope): boolean {
  return scope.kind === 'attempt' || scope.kind === 'context' || (isRequest(scope) && scope.cancellable);
}

/** Adds the scope's headers to a request that an adapter is about to send, and will report on. */
export function openExchange(scope: Scope, request: OutgoingRequest, body: unknown): Exchange {
  const { method, url, headers } = request;
  const announcement = new Announcement(scope, lineOfUrl(method, url), { url, body }, userKeyOf(request));
  const context = contextHeaders(scope);
  for (const name of Object.keys(context)) if (!headers.has(name)) headers.set(name, context[name] as string);
  if (announcement.derivedKey !== undefined) headers.set(KEY_HEADER, announcement.derivedKey);
  announcement.request.begin();
  return { announcement, context };
}

/** A request that is sent again must not pass off what was added to it as the user's. Only its key may still hold. */
export function prepareResend(
  { announcement, context }: Exchange,
  { method, url, headers }: OutgoingRequest,
  body: unknown,
): void {
  for (const [name, value] of Object.entries(context)) if (headers.get(name) === value) headers.delete(name);
  const isAnotherWrite = !announcement.isRepeatedBy(lineOfUrl(method, url), { url, body });
  if (isAnotherWrite && headers.get(KEY_HEADER) === announcement.derivedKey) headers.delete(KEY_HEADER);
}

/** A limiter may run the retry of some call outside every call. This throws if that may be so. */
export function guardOutsideCalls(request: OutgoingRequest, body: unknown): void {
  const line = lineOfUrl(request.method, request.url);
  if (!line.idempotent) guardPayload(undefined, line, { url: request.url, body }, userKeyOf(request));
}

function userKeyOf({ headers }: OutgoingRequest): string | undefined {
  return String(headers.get(KEY_HEADER) || '').trim() || undefined;
}
