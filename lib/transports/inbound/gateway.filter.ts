import { type ArgumentsHost, Catch, type ExceptionFilter } from '@nestjs/common';
import { isPolicyError, type PolicyError } from '../../core/errors.js';
import { policyReply } from './rpc-reply.js';

const EVENT = 'exception';

/** A Socket.IO socket, or a plain WebSocket, which has a numeric `readyState` and whose `emit` sends nothing. */
interface GatewayClient {
  readonly readyState?: unknown;
  send?(frame: string): unknown;
  emit?(event: string, data: unknown): unknown;
}

/** Nest picks a filter with `instanceof`, which would miss the errors of another copy of the library. */
class AnyPolicyError {
  static [Symbol.hasInstance](value: unknown): boolean {
    return isPolicyError(value);
  }
}

@Catch(AnyPolicyError)
class GatewayFilter implements ExceptionFilter<PolicyError> {
  catch(error: PolicyError, host: ArgumentsHost): void {
    const message = host.switchToWs();
    const client = message.getClient<GatewayClient>();
    // `cause.pattern` is where Nest's own error replies say which message they answer.
    const data = { ...policyReply(error), cause: { pattern: message.getPattern() } };
    if (typeof client.readyState === 'number') client.send?.(JSON.stringify({ event: EVENT, data }));
    else client.emit?.(EVENT, data);
  }
}

/** Tells a WebSocket client of a policy's error. As a filter, it leaves the error as it is for the user's own filters. */
export const gatewayFilter: ExceptionFilter<PolicyError> = new GatewayFilter();
