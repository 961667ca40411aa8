import { errorMonitor } from 'node:events';
import type { ClientRequest, IncomingMessage } from 'node:http';
import { addressOf } from '../../classify/request-line.js';
import { scopeStorage } from '../../core/storage.js';
import type { Progress, SentRequest } from '../../effects/index.js';
import { HiddenField } from '../../support/hidden-field.js';
import type { WireRequest } from './callee.js';
import { countRequest, recordError, recordRequest, recordResponse } from './wire-request.js';

interface Message {
  readonly request: ClientRequest;
  readonly response: IncomingMessage;
  readonly error: unknown;
}

class Transfer implements Progress {
  response: IncomingMessage | undefined = undefined;
  /** The body is held back until the dependency says "100 Continue". */
  private awaitsContinue: boolean;

  constructor(
    private readonly request: ClientRequest,
    readonly sent: SentRequest,
  ) {
    sent.progress = this;
    this.awaitsContinue = request.hasHeader('expect');
    if (this.awaitsContinue) request.once('continue', () => (this.awaitsContinue = false));
    request.once('finish', () => sent.noteSent());
    // The request must not be kept by a ledger that an idle socket keeps.
    request.once('close', () => (sent.progress = undefined));
  }

  isWaitingForBody(): boolean {
    const { writableEnded, socket, writableLength } = this.request;
    return !this.awaitsContinue && !writableEnded && socket?.connecting === false && writableLength === 0;
  }

  isReceiving(): boolean {
    return this.response?.complete === false;
  }

  noteResponse(response: IncomingMessage): void {
    this.response = response;
    // It hears of a cut body without becoming a handler, which would change what an unhandled error does.
    response.once(errorMonitor, (error) => recordError(this.sent, error, true, () => originOf(this.request)));
  }
}

/** `null` for a request that was seen and is no call's concern. */
const transfers = new HiddenField<ClientRequest, Transfer | null>();

function originOf(request: ClientRequest): string {
  return `${request.protocol}//${String(request.getHeader('host') ?? request.host)}`;
}

function describe(request: ClientRequest): WireRequest {
  return {
    verb: request.method,
    address: () => addressOf(request.path, originOf(request)),
    header: (name) => request.getHeader(name)?.toString().trim() || undefined,
  };
}

/** Node 20 first shows a request when its body has been written, or when it ends before that. */
function follow(request: ClientRequest): Transfer | undefined {
  const known = transfers.get(request);
  if (known !== undefined) return known ?? undefined;
  const sent = recordRequest(describe(request));
  const transfer = sent && new Transfer(request, sent);
  transfers.set(request, transfer ?? null);
  return transfer;
}

/** `node:http` and `node:https`, and so axios, got, superagent and the AWS and Stripe SDKs. */
export const HTTP_CHANNELS: Record<string, (message: Message) => void> = {
  'http.client.request.created'({ request }) {
    // Its headers may yet be set, by the code that is running now.
    if (scopeStorage.getStore()) return process.nextTick(follow, request);
    transfers.set(request, null);
    process.nextTick(countRequest, describe(request));
  },

  'http.client.request.start': ({ request }) => void follow(request),

  'http.client.response.finish'({ request, response }) {
    const transfer = follow(request);
    recordResponse(transfer?.sent, response.statusCode ?? 0, response.rawHeaders, () => originOf(request));
    transfer?.noteResponse(response);
  },

  'http.client.request.error'({ request, error }) {
    const transfer = follow(request);
    recordError(transfer?.sent, error, transfer?.response !== undefined, () => originOf(request));
  },
};
