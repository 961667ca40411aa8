import { HttpException, HttpStatus } from '@nestjs/common';
import type { InboundScope } from './inbound-scope.js';
import { isDeadlineError, isPolicyError, type PolicyError } from '../../core/errors.js';
import { GRPC_PUSHBACK_HEADER, SHOULD_RETRY_HEADER } from '../../classify/headers.js';
import { GRPC_STATUS, INTERNAL_ERROR_REPLY } from '../../classify/readers/rpc.js';
import { logger } from '../../support/logger.js';
import { isShape, type Shape } from '../../support/shapes.js';

export interface GrpcMetadata {
  set(name: string, value: string): void;
}

/** The user's `RpcException`, told by shape because `@nestjs/microservices` is optional. */
function payloadOf(error: unknown): Shape | undefined {
  if (!isShape(error) || typeof error.getError !== 'function') return undefined;
  const payload: unknown = error.getError();
  if (payload instanceof Error) return undefined;
  return isShape(payload) ? payload : { status: INTERNAL_ERROR_REPLY.status, message: payload };
}

function adviceFor(error: unknown, scope: InboundScope): Record<string, string> {
  return scope.adviceFor(error instanceof HttpException ? error.getStatus() : HttpStatus.INTERNAL_SERVER_ERROR);
}

/** Nest hides an unknown error from the caller and logs it. An error that is replaced here gets the same. */
function concealed(error: unknown): Shape {
  if (!(error instanceof HttpException)) logger.error(error);
  return INTERNAL_ERROR_REPLY;
}

/** All that another process may learn of a policy's error. */
export function policyReply(error: PolicyError): Shape {
  return { status: INTERNAL_ERROR_REPLY.status, ...(error.getResponse() as Shape) };
}

/** What a `ClientProxy` caller gets for this error, or `undefined` to leave the error to Nest. */
export function messageReply(error: unknown, scope: InboundScope): Shape | undefined {
  const headers = adviceFor(error, scope);
  if (isPolicyError(error)) return { ...policyReply(error), headers };
  // An RpcException is the application's answer, which no caller retries.
  if (Object.keys(headers).length === 0 || (isShape(error) && 'getError' in error)) return undefined;
  return { ...concealed(error), statusCode: HttpStatus.INTERNAL_SERVER_ERROR, headers };
}

/** The gRPC status for this error, or `undefined` to leave the error to Nest. */
export function grpcReply(error: unknown, scope: InboundScope, emptyMetadata: GrpcMetadata): Shape | undefined {
  const headers = adviceFor(error, scope);
  const isOurs = isPolicyError(error);
  if (!isOurs && Object.keys(headers).length === 0) return undefined;

  const code = isDeadlineError(error) ? GRPC_STATUS.deadlineExceeded : GRPC_STATUS.unavailable;
  const reply = isOurs ? { code, message: policyReply(error).message } : (payloadOf(error) ?? concealed(error));
  const metadata = ((reply as Shape).metadata as GrpcMetadata | undefined) ?? emptyMetadata;
  for (const [name, value] of Object.entries(headers)) {
    if (name === SHOULD_RETRY_HEADER) metadata.set(GRPC_PUSHBACK_HEADER, '-1');
    else metadata.set(name, value);
  }
  return { ...reply, metadata };
}
