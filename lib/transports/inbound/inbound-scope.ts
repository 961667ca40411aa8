import { AsyncResource } from 'node:async_hooks';
import {
  DEADLINE_OWNER_HEADER,
  EXPIRED_HEADER,
  OVERLOADED_HEADER,
  SHOULD_RETRY_HEADER,
  SHUTTING_DOWN_HEADER,
} from '../../classify/headers.js';
import { formatRetryAfter } from '../../classify/retry-after.js';
import { DeadlineExceededError, isPolicyError, isShuttingDownError } from '../../core/errors.js';
import { Failure } from '../../core/outcome.js';
import { RequestScope } from '../../core/request-scope.js';
import { mayWrite } from '../../effects/index.js';

/** A request from another service. It gathers what the caller should be told if the request fails. */
export abstract class InboundScope extends RequestScope {
  /** How many handlers are running in it, which may be after the response has gone. */
  runningHandlers = 0;

  private noRetry = false;
  private cancelListeners: Set<(failure: Failure) => void> | undefined = undefined;
  private lastFailure: Failure | undefined = undefined;

  /** Whether an async handler keeps the scope going after its caller has been answered or has left. */
  get outlivesCaller(): boolean {
    return this.cancellation !== undefined;
  }

  override onFailure(failure: Failure): void {
    this.lastFailure = failure;
    this.noRetry ||= failure.outcome.final === true;
    this.onAdvice();
  }

  forbidRetry(): void {
    this.noRetry = true;
    this.onAdvice();
  }

  /** The headers for a response with this status. */
  adviceFor(status: number): Record<string, string> {
    const headers: Record<string, string> = {};
    if (status < 500 && status !== 429) return headers;
    if (this.noRetry) headers[SHOULD_RETRY_HEADER] = 'false';

    const failure = this.cancellation ?? this.lastFailure;
    const expired = failure?.outcome.expired;
    if (expired && status >= 500) {
      headers[EXPIRED_HEADER] = 'true';
      if (expired.source !== 'caller') headers[DEADLINE_OWNER_HEADER] = 'service';
    }
    // A 503 with Retry-After tells the caller that nothing was done, which is untrue after a write.
    const retryAfterMs = isPolicyError(failure?.error) ? failure.error.retryAfterMs : undefined;
    if (status === 503 && retryAfterMs !== undefined && !mayWrite(this)) {
      headers['retry-after'] = formatRetryAfter(retryAfterMs);
    }
    if (status === 503 && isShuttingDownError(failure?.error)) headers[SHUTTING_DOWN_HEADER] = 'true';
    // Or the caller's circuit would open on the low priorities, and then refuse the high ones too.
    if (failure?.outcome.shed && status >= 500) headers[OVERLOADED_HEADER] = 'true';
    return headers;
  }

  /** Treats a caller that hung up like a deadline that it set. */
  abandon(): void {
    const expired = { expiresAt: 0, ms: 0, source: 'caller', depth: 0 } as const;
    this.cancel(new Failure(new DeadlineExceededError(), { kind: 'cancelled', expired }));
  }

  override end(): void {
    super.end();
    this.lastFailure = undefined;
  }

  /** Called when the last running handler stops. */
  abstract onHandlersDone(): void;

  /** Gives the function that removes the listener. */
  whenCancelled(listener: (failure: Failure) => void): () => void {
    // A timer is shared by requests with the same timeout, and runs in the async context of just one of them.
    const bound = AsyncResource.bind(listener);
    (this.cancelListeners ??= new Set()).add(bound);
    return () => void this.cancelListeners?.delete(bound);
  }

  protected override onCancel(failure: Failure): void {
    this.onAdvice();
    this.cancelListeners?.forEach((listener) => listener(failure));
  }

  protected onAdvice(): void {
    // A transport that must prepare to add headers does so here, so that healthy requests pay nothing.
  }
}
