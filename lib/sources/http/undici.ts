import type { Writable } from 'node:stream';
import { readHeader } from '../../classify/headers.js';
import { addressOf } from '../../classify/request-line.js';
import type { Progress, SentRequest } from '../../effects/index.js';
import { HiddenField } from '../../support/hidden-field.js';
import { headersOf, recordError, recordRequest, recordResponse } from './wire-request.js';

interface UndiciRequest {
  readonly method: string;
  readonly origin: string | URL;
  readonly path: string;
  /** Lines of text up to undici 5, and a list since. */
  readonly headers: string | string[];
}

interface Message {
  readonly request: UndiciRequest;
  readonly response: { readonly statusCode: number; readonly headers: unknown };
  /** The head of the request, as text. */
  readonly headers: string;
  readonly socket: Writable;
  readonly stream: Writable;
  readonly error: unknown;
}

class Transfer implements Progress {
  /** The socket or HTTP/2 stream, while the body is being written to it. */
  upload: Writable | undefined = undefined;
  state: 'waiting' | 'receiving' | 'over' = 'waiting';

  constructor(readonly sent: SentRequest) {
    sent.progress = this;
  }

  isWaitingForBody(): boolean {
    return this.upload?.writableLength === 0;
  }

  isReceiving(): boolean {
    return this.state === 'receiving';
  }
}

const transfers = new HiddenField<UndiciRequest, Transfer>();

/** The request whose HTTP/2 stream undici opens next. */
let opening: Transfer | undefined;

/** Over HTTP/2, the default of Node 26, a body that the dependency does not read piles up in the stream, not the socket. */
function awaitStream(transfer: Transfer): void {
  opening = transfer;
  queueMicrotask(() => (opening = undefined));
}

function originOf({ origin }: UndiciRequest): string {
  return typeof origin === 'string' ? origin : origin.origin;
}

function headerOf({ headers }: UndiciRequest, name: string): string | undefined {
  if (typeof headers === 'string') return new RegExp(`^${name}: *(.+?)\\r?$`, 'im').exec(headers)?.[1];
  return readHeader(headersOf(headers), name);
}

const undiciSockets = new HiddenField<object, true>();

/** Its requests are reported here, over HTTP/2 too. */
export function isUndiciSocket(socket: object | undefined): boolean {
  return socket !== undefined && undiciSockets.get(socket) === true;
}

/** `fetch`, and every copy of the undici package. Only the first of these runs in the request's own async context. */
export const UNDICI_CHANNELS: Record<string, (message: Message) => void> = {
  'undici:request:create'({ request }) {
    const sent = recordRequest({
      verb: request.method.toUpperCase(),
      address: () => addressOf(request.path, originOf(request)),
      header: (name) => headerOf(request, name),
    });
    if (sent) transfers.set(request, new Transfer(sent));
  },

  'undici:client:connected': ({ socket }) => undiciSockets.set(socket, true),

  'undici:client:sendHeaders'({ request, headers, socket }) {
    const transfer = transfers.get(request);
    if (!transfer) return;
    transfer.sent.noteSent();
    // Only HTTP/1 has a request line.
    if (headers.startsWith(`${request.method} `)) transfer.upload = socket;
    else awaitStream(transfer);
  },

  'http2.client.stream.created'({ stream }) {
    if (opening) opening.upload = stream;
    opening = undefined;
  },

  'undici:request:bodySent'({ request }) {
    const transfer = transfers.get(request);
    if (transfer) transfer.upload = undefined;
  },

  'undici:request:headers'({ request, response }) {
    const transfer = transfers.get(request);
    recordResponse(transfer?.sent, response.statusCode, response.headers, () => originOf(request));
    if (transfer && response.statusCode >= 200) transfer.state = 'receiving';
  },

  'undici:request:trailers'({ request }) {
    const transfer = transfers.get(request);
    if (transfer) transfer.state = 'over';
  },

  'undici:request:error'({ request, error }) {
    const transfer = transfers.get(request);
    // undici destroys the stream next, which empties it, and then it would seem to be waiting for more.
    if (transfer?.upload?.writableLength) transfer.upload = undefined;
    recordError(transfer?.sent, error, transfer?.state === 'receiving', () => originOf(request));
    // Not at once: a deadline that has just aborted it has yet to look for the request that it cut off.
    if (transfer) queueMicrotask(() => (transfer.state = 'over'));
  },
};
