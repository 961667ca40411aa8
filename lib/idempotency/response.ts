import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { finished } from 'node:stream/promises';
import type { KeptResponse } from './record.js';

/** Express's response, or Fastify's reply. */
export interface HttpResponse {
  readonly raw?: ServerResponse;
  getHeaders(): OutgoingHttpHeaders;
  header(name: string, value: string): unknown;
}

export const REPLAYED_HEADER = 'Idempotent-Replayed';

const BODILESS = new Set([204, 304]);

export function rawOf(response: HttpResponse): ServerResponse {
  return response.raw ?? (response as unknown as ServerResponse);
}

/** Resolves once the response has been sent, or its caller has gone. */
export function whenOver(response: HttpResponse): Promise<void> {
  return finished(rawOf(response)).catch(() => undefined);
}

/**
 * Sends the bytes that the first request got, past every interceptor, serializer and hook, since they have
 * been through those once. Gives a stand-in for the handler's result, so that the interceptors outside can end.
 */
export async function replay(response: HttpResponse, { status, headers, body }: KeptResponse): Promise<unknown> {
  const raw = rawOf(response);
  if (raw.headersSent) return undefined;
  const bytes = Buffer.from(body, 'base64');
  const length = BODILESS.has(status) ? {} : { 'content-length': bytes.length };
  raw.writeHead(status, { ...response.getHeaders(), ...headers, ...length, [REPLAYED_HEADER]: 'true' });
  raw.end(bytes);
  await whenOver(response);

  // Nest will go on to send the stand-in.
  const ignore = (): unknown => response;
  Object.assign(response, { send: ignore, redirect: ignore, render: ignore, view: ignore });
  Object.assign(raw, { setHeader: ignore, appendHeader: ignore, removeHeader: ignore });
  try {
    return JSON.parse(bytes.toString());
  } catch {
    return bytes.length > 0 ? bytes.toString() : undefined;
  }
}
