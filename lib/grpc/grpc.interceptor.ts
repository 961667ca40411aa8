import {
  InterceptingCall,
  type InterceptingListener,
  type Requester,
  type Interceptor,
  type Metadata,
  status as Status,
  type StatusObject,
} from '@grpc/grpc-js';
import { classify } from '../classify/classify.js';
import {
  ATTEMPT_HEADER,
  EXPIRED_HEADER,
  GRPC_ATTEMPTS_HEADER,
  KEY_HEADER,
  PRIORITY_HEADER,
  readHeader,
} from '../classify/headers.js';
import { afterEarlierDelivery } from '../classify/outcomes.js';
import type { Reading } from '../classify/reading.js';
import { grpcAddressOf, lineOf } from '../classify/request-line.js';
import { priorityOf } from '../core/priority.js';
import type { Scope } from '../core/scope.js';
import { Announcement, isUnderKey, leftoverScope, Payload } from '../effects/index.js';
import { sendingScope, signalFor } from '../transports/outbound/exchange.js';
import { attemptToSend, timeToGiveMs } from '../transports/outbound/propagation.js';

type StartNext = Parameters<NonNullable<Requester['start']>>[2];

/** How far ahead of its deadline a call may end, through rounding, and still have run out of time. */
const DEADLINE_SLACK_MS = 2;

/**
 * A grpc-js client interceptor. Inside a call it sends the deadline, the attempt number and the idempotency key,
 * cancels with the call, and tells the call what was sent. In Nest: `channelOptions: { interceptors: [breakwaterGrpc] }`.
 */
export const breakwaterGrpc: Interceptor = (options, nextCall) => {
  const scope = sendingScope();
  if (!scope) return new InterceptingCall(nextCall(options));

  const ourDeadline = Date.now() + (timeToGiveMs(scope) ?? Infinity);
  const deadline = Math.min(ourDeadline, Number(options.deadline ?? Infinity));
  const signal = signalFor(scope, undefined) ?? AbortSignal.any([]);
  const cancel = (): void => call.cancelWithStatus(Status.CANCELLED, 'Cancelled on client: the call was cut off');

  const { path, requestStream, requestSerialize } = options.method_definition;
  /** A keyed call starts with its message, which tells a resend from a new write. */
  let startWith: ((message: unknown) => void) | undefined;

  function start(metadata: Metadata, listener: InterceptingListener, next: StartNext, body: unknown): void {
    let exchange: Announcement;
    try {
      exchange = announce(scope as Scope, path, metadata, body);
    } catch (error) {
      // Never started, so that nothing is sent.
      const refusal = { code: Status.FAILED_PRECONDITION, details: (error as Error).message, metadata };
      return void process.nextTick(() => listener.onReceiveStatus(refusal));
    }
    let hasReply = false;
    next(metadata, {
      onReceiveMessage(message, deliver): void {
        hasReply ||= message !== null;
        deliver(message);
      },
      onReceiveStatus(status, deliver): void {
        signal.removeEventListener('abort', cancel);
        const timedOut = status.code === Status.DEADLINE_EXCEEDED && Date.now() >= ourDeadline - DEADLINE_SLACK_MS;
        if (timedOut) status.metadata.set(EXPIRED_HEADER, 'true');
        if (status.code === Status.OK) exchange.succeed();
        else exchange.fail(status.metadata, readingOf(status, hasReply));
        deliver(status);
      },
    });
    if (signal.aborted) cancel();
    else signal.addEventListener('abort', cancel);
  }

  const call: InterceptingCall = new InterceptingCall(nextCall({ ...options, deadline }), {
    start(metadata, listener, next): void {
      // The user may pass the same metadata to the next attempt.
      const sent = metadata.clone();
      if (requestStream || !isUnderKey(leftoverScope() ?? scope)) return start(sent, listener, next, undefined);
      startWith = (message): void => start(sent, listener, next, bytesOf(message, requestSerialize));
    },
    sendMessage(message, next): void {
      startWith?.(message);
      startWith = undefined;
      next(message);
    },
  });
  return call;
};

/** grpc-js reports a message that cannot be serialized itself. */
function bytesOf(message: unknown, serialize: (message: unknown) => Buffer): Buffer | undefined {
  try {
    return serialize(message);
  } catch {
    return undefined;
  }
}

function readingOf(status: StatusObject, hasReply: boolean): Reading {
  if (hasReply) return afterEarlierDelivery(classify(status));
  return status.code === Status.UNAUTHENTICATED ? { ...classify(status), status: 401 } : classify(status);
}

function announce(scope: Scope, path: string, metadata: Metadata, body: unknown): Announcement {
  const line = lineOf(scope, 'POST', grpcAddressOf(path), (name) => readHeader(metadata, name));
  const exchange = new Announcement(scope, line, new Payload(path, body), readHeader(metadata, KEY_HEADER));
  if (exchange.derivedKey !== undefined) metadata.set(KEY_HEADER, exchange.derivedKey);
  const attempt = attemptToSend(scope);
  if (attempt > 1) {
    metadata.set(ATTEMPT_HEADER, String(attempt));
    metadata.set(GRPC_ATTEMPTS_HEADER, String(attempt - 1));
  }
  const priority = priorityOf(scope.values);
  if (priority !== 'normal') metadata.set(PRIORITY_HEADER, priority);
  exchange.request?.begin();
  return exchange;
}
