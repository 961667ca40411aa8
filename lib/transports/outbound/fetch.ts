import { classify } from '../../classify/classify.js';
import { isTimeoutReason } from '../../classify/readers/network.js';
import type { Scope } from '../../core/scope.js';
import { scopeStorage } from '../../core/storage.js';
import { guardOneShotBody, isAnyPayloadOwed } from '../../effects/index.js';
import { isStream } from '../../support/shapes.js';
import { guardOutsideCalls, openExchange, type OutgoingRequest, sendingScope, signalFor } from './exchange.js';
import { readFailedResponse } from './failed-response.js';

// Node holds a request's signals weakly. They must outlast the function, to abort a body that is still being read.
const keptAlive = new WeakMap<object, unknown>();

/**
 * A drop-in `fetch`. Inside a call it sends the deadline, the attempt number and, on POST and PATCH, the
 * idempotency key, and it aborts with the call. Outside a call it is plain `fetch`.
 */
export const breakwaterFetch: typeof fetch = (input, init) => {
  const scope = sendingScope();
  if (scope) return fetchInScope(scope, input, init);
  return isAnyPayloadOwed() ? fetchUnlessOwed(input, init) : fetch(input, init);
};

/** `breakwaterFetch` for one scope, whichever async context it is called in. */
export function fetchBoundTo(scope: Scope): typeof fetch {
  return (input, init) => scopeStorage.run(scope, breakwaterFetch, input, init);
}

/** What `fetch` will make of its arguments. It makes a `Request` of them itself, and a second would cost as much again. */
class Outgoing implements OutgoingRequest {
  readonly method: string;
  readonly url: string;
  readonly headers: Headers;
  readonly signal: AbortSignal | undefined;

  private readonly input: string | Request;
  private readonly init: RequestInit | undefined;

  constructor(input: string | URL | Request, init: RequestInit | undefined) {
    const isPlain = !init || isCopyable(init);
    const request =
      isPlain && (typeof input === 'string' || input instanceof URL) ? undefined : new Request(input, init);
    this.input = request ?? String(input as string | URL);
    this.init = request ? { referrer: request.referrer, referrerPolicy: request.referrerPolicy } : init;
    this.url = request?.url ?? (this.input as string);
    this.method = String((request ?? init)?.method ?? 'GET');
    this.headers = request?.headers ?? new Headers(init?.headers);
    this.signal = (request ?? init)?.signal ?? undefined;
  }

  send(signal: AbortSignal | undefined): Promise<Response> {
    return fetch(this.input, { ...this.init, headers: this.headers, signal });
  }
}

/** Options that are inherited, as those of a `Request` are, or not enumerable would be lost in a copy. */
function isCopyable(init: RequestInit): boolean {
  return (
    Object.getPrototypeOf(init) === Object.prototype &&
    Object.keys(init).length === Object.getOwnPropertyNames(init).length
  );
}

async function fetchUnlessOwed(input: string | URL | Request, init?: RequestInit): Promise<Response> {
  const request = new Outgoing(input, init);
  guardOutsideCalls(request, init?.body);
  return request.send(request.signal);
}

async function fetchInScope(scope: Scope, input: string | URL | Request, init?: RequestInit): Promise<Response> {
  const body = init?.body ?? (input instanceof Request ? input.body : null);
  if (isStream(body)) guardOneShotBody(scope, body);
  const request = new Outgoing(input, init);
  const signal = signalFor(scope, request.signal);
  signal?.throwIfAborted();

  const { announcement } = openExchange(scope, request, body);
  try {
    const response = await request.send(signal);
    if (response.status >= 400) announcement.fail(response, await readFailedResponse(response));
    else announcement.succeed();
    if (signal && signal !== scope.signal && response.body) keptAlive.set(response.body, [request, signal]);
    return response;
  } catch (error) {
    const userLeft = request.signal?.aborted && !isTimeoutReason(request.signal.reason);
    announcement.fail(error, userLeft ? { kind: 'cancelled' } : classify(error));
    throw error;
  }
}
