import { errorMonitor } from 'node:events';
import { type ClientHttp2Session, type ClientHttp2Stream, connect, type IncomingHttpHeaders } from 'node:http2';
import { Duplex } from 'node:stream';
import { classify } from '../../classify/classify.js';
import { readHeader } from '../../classify/headers.js';
import { afterEarlierDelivery } from '../../classify/outcomes.js';
import { type Address, addressOf, grpcAddressOf } from '../../classify/request-line.js';
import { currentSender, requestsOf, type Sender, type SentRequest } from '../../effects/index.js';
import { processWide } from '../../support/process-wide.js';
import { reportCallback } from '../../support/user-callback.js';
import { wrapMethods } from '../drivers/wrap.js';
import { isUndiciSocket } from './undici.js';
import { countRequest, headersOf, recordError, recordRequest, recordResponse } from './wire-request.js';

/** `node:http2`, and so some of AWS's SDKs and gRPC without `breakwaterGrpc`. Node 20 has no channel for it. */
export function patchHttp2(): void {
  processWide('http2', () => {
    wrapMethods(sessionPrototype(), {
      request: (request) =>
        function (this: ClientHttp2Session, ...args): ClientHttp2Stream {
          const stream = request.apply(this, args) as ClientHttp2Stream;
          try {
            if (!isUndiciSocket(this.socket)) follow(stream, currentSender());
          } catch (error) {
            reportCallback(follow, 'Watching HTTP/2', error);
          }
          return stream;
        },
    });
    return true;
  });
}

/** Node does not export the class, so a session is made on a stream that leads nowhere. */
function sessionPrototype(): unknown {
  const nowhere = new Duplex({ read: () => undefined, write: (_bytes, _encoding, done) => done() });
  const session = connect('http://localhost', { createConnection: () => nowhere }).on('error', () => undefined);
  session.destroy();
  return Object.getPrototypeOf(session);
}

function follow(stream: ClientHttp2Stream, sender: Sender | undefined): void {
  const header = (name: string): string | undefined => readHeader(stream.sentHeaders, name);
  const [origin, path] = [`${header(':scheme')}://${header(':authority') ?? header('host')}`, header(':path') ?? '/'];
  const isGrpc = header('content-type')?.startsWith('application/grpc') === true;
  const address = (): Address => (isGrpc ? grpcAddressOf(path) : addressOf(path, origin));
  const server = isGrpc ? (): string => addressOf('/', origin).origin : undefined;
  const request = { verb: header(':method') ?? 'GET', address, header, server };
  // A call that is intercepted is counted here too, since an interceptor is not told the host.
  if (!sender || (isGrpc && isIntercepted(sender, path))) return countRequest(request);
  const sent = recordRequest(request);
  if (!sent) return;
  sent.noteSent();
  let hasResponse = false;
  stream.once('response', (headers) => {
    hasResponse = true;
    if (isGrpc && headers[':status'] === 200) endGrpc(sent, headers, false);
    else recordResponse(sent, headers[':status'] ?? 0, headersOf(headers), () => origin);
  });
  if (isGrpc) stream.once('trailers', (trailers) => endGrpc(sent, trailers, true));
  stream.once(errorMonitor, (error) => recordError(sent, error, hasResponse, () => origin));
  stream.once('close', () => sent.endStep ?? sent.fail({ kind: 'unknown' }));
}

function isIntercepted(sender: Sender, path: string): boolean {
  return sender
    .nearby()
    .flatMap((scope) => requestsOf(scope))
    .some(({ isAdapted, line }) => isAdapted && line.path === path);
}

function endGrpc(sent: SentRequest, metadata: IncomingHttpHeaders, mayHaveReplied: boolean): void {
  const code = Number(metadata['grpc-status']);
  if (code === 0) sent.succeed();
  if (!code) return;
  const reading = classify({ code, details: String(metadata['grpc-message']), metadata });
  sent.fail(mayHaveReplied ? afterEarlierDelivery(reading) : reading);
}
