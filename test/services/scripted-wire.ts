import { randomUUID } from 'node:crypto';
import { activeScope } from '../../lib/core/storage.js';
import { guardOutsideCalls, openExchange } from '../../lib/transports/outbound/exchange.js';
import { recordError, recordRequest, recordResponse } from '../../lib/sources/http/wire-request.js';

/** A dependency whose requests are reported as a client's are, in an order that sockets could not be made to keep. */
export function scriptedWire() {
  const origin = `http://${randomUUID()}.test`;

  function send(verb: string, path = '/', key?: string) {
    const sent = recordRequest({ verb, address: () => ({ origin, path, query: '' }), header: () => key });
    sent?.noteSent();
    return {
      sent: sent!,
      answer: (status: number, headers = {}) => recordResponse(sent, status, headers, () => origin),
      fail: (error: unknown, hadResponse = false) => recordError(sent, error, hadResponse, () => origin),
    };
  }

  /** What an adapter does before it sends. It throws if the request must not go out. */
  function announce(body: unknown, { method = 'POST', path = '/', key = '' } = {}) {
    const request = { method, url: origin + path, headers: new Headers(key ? { 'idempotency-key': key } : {}) };
    const scope = activeScope();
    const exchange = scope ? openExchange(scope, request, body).announcement : guardOutsideCalls(request, body);
    return { exchange: exchange!, key: request.headers.get('idempotency-key') ?? undefined };
  }

  return { send, announce };
}
