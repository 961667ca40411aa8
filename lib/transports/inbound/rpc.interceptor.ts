import { type CallHandler, type ExecutionContext, Inject, Injectable, type NestInterceptor } from '@nestjs/common';
import { catchError, defer, finalize, type Observable } from 'rxjs';

import { runHandler } from './run-handler.js';
import { readHeader } from '../../classify/headers.js';
import { dig } from '../../support/shapes.js';
import { arrivalOf, InboundGate } from './gate.js';
import { type HeaderSource, plausibleMs } from './request-headers.js';
import { type RoutePriority, routePriorityOf } from './route-priority.js';
import { type GrpcMetadata, grpcReply, messageReply } from './rpc-reply.js';
import { RpcScope } from './rpc-scope.js';

interface GrpcServerCall {
  readonly metadata: GrpcMetadata;
  getDeadline(): Date | number;
  prependOnceListener(event: 'cancelled', listener: () => void): unknown;
}

/**
 * Reads the deadline and attempt of a gRPC call, and turns policy errors into proper RPC errors on any transport.
 * The module installs it. A hybrid app needs `inheritAppConfig: true`, or `@UseInterceptors(RpcInterceptor)`.
 */
@Injectable()
export class RpcInterceptor implements NestInterceptor {
  /** @internal */
  constructor(@Inject(InboundGate) private readonly gate: InboundGate) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'rpc') return next.handle();
    const grpcCall = context
      .getArgs()
      .find((arg): arg is GrpcServerCall => typeof dig(arg, 'getDeadline') === 'function');
    return defer(() => {
      const scope = new RpcScope();
      const route = routePriorityOf(context.getHandler());
      if (grpcCall) this.admit(scope, grpcCall, route);
      else if (route) scope.values = { priority: route };
      return runHandler(scope, context, next).pipe(
        catchError(async (error: unknown) => {
          const reply = grpcCall ? grpcReply(error, scope, emptyMetadata(grpcCall)) : messageReply(error, scope);
          if (!reply) throw error;
          const { RpcException } = await import('@nestjs/microservices');
          throw new RpcException(reply);
        }),
        finalize(() => scope.runningHandlers === 0 && scope.onHandlersDone()),
      );
    });
  }

  private admit(scope: RpcScope, call: GrpcServerCall, route: RoutePriority | undefined): void {
    const header: HeaderSource = (name) => readHeader(call.metadata, name);
    // grpc-js has taken `grpc-timeout` out of the metadata and made it a time of day.
    const untilDeadlineMs = plausibleMs(Math.max(0, Number(call.getDeadline()) - Date.now()));
    const arrival = arrivalOf(call, header, false, route);
    arrival.timeoutMs = Math.min(untilDeadlineMs, arrival.timeoutMs);
    const endsOnDisconnect = this.gate.admit(scope, arrival);
    // Ahead of Nest's own listener, which unsubscribes.
    call.prependOnceListener('cancelled', () => {
      scope.callerLeft = true;
      if (endsOnDisconnect) scope.abandon();
    });
  }
}

function emptyMetadata({ metadata }: GrpcServerCall): GrpcMetadata {
  return new (metadata.constructor as new () => GrpcMetadata)();
}
