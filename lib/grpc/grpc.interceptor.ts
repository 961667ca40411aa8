import { InterceptingCall, type Interceptor, type Metadata, status as Status, type StatusObject } from '@grpc/grpc-js';
import { classify } from '../classify/classify.js';
import { ATTEMPT_HEADER, EXPIRED_HEADER, GRPC_ATTEMPTS_HEADER, KEY_HEADER, readHeader } from '../classify/headers.js';
import { afterEarlierDelivery } from '../classify/outcomes.js';
import type { Reading } from '../classify/reading.js';
import { isGrpcRead } from '../classify/rules.js';
import { isAttempt } from '../core/attempt.js';
import type { Scope } from '../core/scope.js';
import { activeScope } from '../core/storage.js';
import { Announcement } from '../repeat-safety/announce.js';
import type { MethodInterpreter } from '../repeat-safety/interpreter.js';
import { signalFor } from '../transports/outbound/exchange.js';
import { attemptToSend, timeToGiveMs } from '../transports/outbound/propagation.js';

/** How far ahead of its deadline a call may end, through rounding, and still have run out of time. */
const DEADLINE_SLACK_MS = 2;

/**
 * A grpc-js client interceptor. Inside a call it sends the deadline, the attempt number and the idempotency key,
 * cancels with the call, and tells the call what was sent. In Nest: `channelOptions: { interceptors: [breakwaterGrpc] }`.
 */
export const breakwaterGrpc: Interceptor = (options, nextCall) => {
  const scope = activeScope();
  if (!scope) return new InterceptingCall(nextCall(options));

  const ourDeadline = Date.now() + (timeToGiveMs(scope) ?? Infinity);
  const deadline = Math.min(ourDeadline, Number(options.deadline ?? Infinity));
  const signal = signalFor(scope, undefined) ?? AbortSignal.any([]);
  const cancel = (): void => call.cancelWithStatus(Status.CANCELLED, 'Cancelled on client: the call was cut off');

  const call: InterceptingCall = new InterceptingCall(nextCall({ ...options, deadline }), {
    start(metadata, listener, next): void {
      // The user may pass the same metadata to the next attempt.
      const sent = metadata.clone();
      let exchange: Announcement;
      try {
        exchange = announce(scope, options.method_definition.path, sent);
      } catch (error) {
        // Never started, so that nothing is sent.
        const refusal = { code: Status.FAILED_PRECONDITION, details: (error as Error).message, metadata: sent };
        return void process.nextTick(() => listener.onReceiveStatus(refusal));
      }
      let hasReply = false;
      next(sent, {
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
    },
  });
  return call;
};

function readingOf(status: StatusObject, hasReply: boolean): Reading {
  if (hasReply) return afterEarlierDelivery(classify(status));
  return status.code === Status.UNAUTHENTICATED ? { ...classify(status), status: 401 } : classify(status);
}

/** Nothing in a gRPC call says whether it writes, so it does unless its dependency declares it a read. */
function announce(scope: Scope, path: string, metadata: Metadata): Announcement {
  const rules = (scope.closest(isAttempt)?.call.method.interpreter as MethodInterpreter | undefined)?.rules ?? {};
  const line = {
    verb: 'POST',
    origin: path.slice(0, path.lastIndexOf('/')),
    path,
    idempotent: isGrpcRead(rules, path),
  };
  const exchange = new Announcement(scope, line, { url: path, body: undefined }, readHeader(metadata, KEY_HEADER));
  if (exchange.derivedKey !== undefined) metadata.set(KEY_HEADER, exchange.derivedKey);
  const attempt = attemptToSend(scope);
  if (attempt > 1) {
    metadata.set(ATTEMPT_HEADER, String(attempt));
    metadata.set(GRPC_ATTEMPTS_HEADER, String(attempt - 1));
  }
  exchange.request.begin();
  return exchange;
}
