import { KEY_HEADER, readHeader } from '../../classify/headers.js';
import { addressOf, lineOf, type RequestLine } from '../../classify/request-line.js';
import { ContextScope } from '../../core/context-scope.js';
import { isRequest } from '../../core/request-scope.js';
import type { Scope } from '../../core/scope.js';
import { activeScope } from '../../core/storage.js';
import { Announcement, guardPayload, leftoverScope, Payload, requestsOf } from '../../effects/index.js';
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

/** The scope that an adapter sends in. Code that is left over from a failed job has none, but still has its keys. */
export function sendingScope(): Scope | undefined {
  return activeScope() ?? (leftoverScope() && new ContextScope(1));
}

function lineOfRequest(scope: Scope | undefined, { method, url, headers }: OutgoingRequest): RequestLine {
  return lineOf(scope, method, addressOf(url), (name) => readHeader(headers, name));
}

/** What stops a request, or the reading of its body after the method has returned it. */
export function signalFor(scope: Scope, userSignal: AbortSignal | undefined): AbortSignal | undefined {
  const signals = scope
    .nearby()
    .filter(canBeCancelled)
    .map((owner) => owner.signal);
  if (userSignal) signals.unshift(userSignal);
  // Only a scope's first request listens to its signal directly, or the listeners of a long loop would pile up on it.
  const isOnlyListener = signals.length === 1 && scope.kind === 'attempt' && requestsOf(scope).length === 0;
  return isOnlyListener || signals.length === 0 ? signals[0] : AbortSignal.any(signals);
}

function canBeCancelled(scope: Scope): boolean {
  return scope.kind === 'attempt' || scope.kind === 'context' || (isRequest(scope) && scope.cancellable);
}

/** Adds the scope's headers to a request that an adapter is about to send, and will report on. */
export function openExchange(scope: Scope, request: OutgoingRequest, body: unknown): Exchange {
  const { url, headers } = request;
  const announcement = new Announcement(
    scope,
    lineOfRequest(scope, request),
    new Payload(url, body),
    userKeyOf(request),
  );
  const context = contextHeaders(scope);
  for (const name of Object.keys(context)) if (!headers.has(name)) headers.set(name, context[name] as string);
  if (announcement.derivedKey !== undefined) headers.set(KEY_HEADER, announcement.derivedKey);
  else if (announcement.hasLostKey) headers.delete(KEY_HEADER);
  announcement.request?.begin();
  return { announcement, context };
}

/** A request that is sent again must not pass off what was added to it as the user's. Only its key may still hold. */
export function prepareResend({ announcement, context }: Exchange, request: OutgoingRequest, body: unknown): void {
  const { url, headers } = request;
  for (const [name, value] of Object.entries(context)) if (headers.get(name) === value) headers.delete(name);
  const isAnotherWrite = !announcement.isRepeatedBy(lineOfRequest(undefined, request), new Payload(url, body));
  if (isAnotherWrite && headers.get(KEY_HEADER) === announcement.derivedKey) headers.delete(KEY_HEADER);
}

/** A limiter may run the retry of some call outside every call. This throws if that may be so. */
export function guardOutsideCalls(request: OutgoingRequest, body: unknown): void {
  const line = lineOfRequest(undefined, request);
  if (!line.idempotent) guardPayload(undefined, line, new Payload(request.url, body), userKeyOf(request), 'own');
}

function userKeyOf({ headers }: OutgoingRequest): string | undefined {
  return String(headers.get(KEY_HEADER) || '').trim() || undefined;
}
