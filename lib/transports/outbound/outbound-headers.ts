import { KEY_HEADER } from '../../classify/headers.js';
import { addressOf, lineOf } from '../../classify/request-line.js';
import type { Scope } from '../../core/scope.js';
import { Announcement, keyForRequest, leftoverScope, Payload, trustKey } from '../../effects/index.js';
import { sendingScope } from './exchange.js';
import { contextHeaders } from './propagation.js';

/** The request that the headers are for. */
export interface OutboundRequest {
  method: string;
  url: string | URL;
  /** What it will send. With it, a write that you send again after a failure gets the same key. */
  body?: unknown;
}

/**
 * The deadline, attempt and idempotency key of the current call, as headers for any client. Empty outside a call.
 * Call it once per request. Given the request, it derives the key as `breakwaterFetch` does, and notes a write.
 */
export function outboundHeaders(request?: OutboundRequest): Record<string, string> {
  const scope = sendingScope();
  if (!scope) return {};
  const headers = contextHeaders(scope);
  const key = request ? announce(scope, request) : keyForRequest(leftoverScope() ?? scope, '', '');
  if (key === undefined) return headers;
  trustKey(scope, key, 'derived');
  return { ...headers, [KEY_HEADER]: key };
}

function announce(scope: Scope, { method, url, body }: OutboundRequest): string | undefined {
  const line = lineOf(scope, method, addressOf(String(url)), () => undefined);
  return new Announcement(scope, line, new Payload(String(url), body), undefined).followWire().derivedKey;
}
