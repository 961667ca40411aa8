import { KEY_HEADER } from '../../classify/headers.js';
import { activeScope } from '../../core/storage.js';
import { Announcement } from '../../repeat-safety/announce.js';
import { keyForRequest, noteKeyRead, trustKey } from '../../repeat-safety/idempotency-key.js';
import { lineOfUrl } from './exchange.js';
import { contextHeaders } from './propagation.js';

/** The request that the headers are for. */
export interface OutboundRequest {
  method: string;
  url: string | URL;
}

/**
 * The deadline, attempt and idempotency key of the current call, as headers for any client. Empty outside a call.
 * Call it once per request. Given the request, it derives the key as `breakwaterFetch` does, and notes a write.
 */
export function outboundHeaders(request?: OutboundRequest): Record<string, string> {
  const scope = activeScope();
  if (!scope) return {};
  const headers = contextHeaders(scope);
  const url = String(request?.url);
  const key = request
    ? new Announcement(scope, lineOfUrl(request.method, url), { url, body: undefined }, undefined).followWire()
        .derivedKey
    : keyForRequest(scope, '', '');
  if (key === undefined) return headers;
  // The client may be one that the wire does not show.
  noteKeyRead(scope);
  trustKey(scope, key, 'derived');
  return { ...headers, [KEY_HEADER]: key };
}
