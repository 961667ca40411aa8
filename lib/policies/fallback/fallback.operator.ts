import { catchError, defer, type Observable, tap, throwError } from 'rxjs';
import { isInDoubt } from '../../classify/outcomes.js';
import { discardBody } from '../../classify/responses.js';
import { isAttempt } from '../../core/attempt.js';
import type { Call } from '../../core/call.js';
import type { CallEventSource } from '../../core/events.js';
import type { Execution } from '../../core/execution.js';
import { Failure } from '../../core/outcome.js';
import type { Stage } from '../../core/policy.js';
import { Relay, type Watcher } from '../../core/relay.js';
import { kindOfValue } from '../../core/results/value-kinds.js';
import type { Scope } from '../../core/scope.js';
import { type Downstream, onSubscribe, subscribe } from '../../core/source.js';
import { scopeStorage } from '../../core/storage.js';
import { fallbackHazardOf, isInsideTransaction, nameWrite, standingWrite } from '../../effects/index.js';
import { askWhether } from '../../support/user-callback.js';
import type { FallbackHandler, FallbackSettings } from './fallback.options.js';

/** The fallback is about to run. */
export interface FallbackEvent extends CallEventSource {
  readonly type: 'fallback';
  readonly error: unknown;
}

/** The fallback would have covered the failure, but a write may have taken effect or a transaction been undone. */
export interface FallbackWithheldEvent extends CallEventSource {
  readonly type: 'fallback-withheld';
  readonly reason: 'unkeyed-write' | 'keyed-write' | 'transaction';
  readonly error: unknown;
}

export function fallbackStage(settings: FallbackSettings): Stage {
  return {
    operator: (next) =>
      onSubscribe((execution, downstream) =>
        new Relay(downstream, execution, new FallbackWatcher(execution, settings)).connect(next),
      ),
  };
}

class FallbackWatcher implements Watcher {
  constructor(
    private readonly execution: Execution,
    private readonly settings: FallbackSettings,
  ) {}

  onFailure(failure: Failure, relay: Relay): Failure {
    if (!this.covers(failure)) return failure;
    relay.takeOver();
    this.execution.call.resume(() => this.fallBack(failure, relay.downstream));
    return failure;
  }

  private covers({ error, outcome }: Failure): boolean {
    const { call } = this.execution;
    // An outer attempt that was cancelled has answered its caller already, so no one would get the value.
    if (outcome.kind === 'cancelled' || call.closest(isAttempt)?.cancellation) return false;
    const { when } = this.settings;
    const isChosen = when && askWhether('The fallback’s when', when, error, call.instance);
    if (isChosen === false) return false;
    // The statements after it would commit without those before it, which the database has undone.
    const mayBeUndone = outcome.kind === 'conflict' || (!isChosen && isInDoubt(outcome) && !outcome.request);
    if (mayBeUndone && isInsideTransaction(call)) return this.withhold('transaction', error);
    if (isChosen) return true;
    if (outcome.kind === 'answered' || outcome.kind === 'bug') return false;
    const hazard = fallbackHazardOf(call);
    return !hazard || this.withhold(hazard, error);
  }

  private withhold(reason: FallbackWithheldEvent['reason'], error: unknown): false {
    const { method } = this.execution.call;
    const verb = method.isShadow ? 'would not have fallen' : 'did not fall';
    method.warnOnce(`fallback ${reason}`, `${verb} back: ${explain(reason, this.execution.call)}`);
    this.execution.emit<FallbackWithheldEvent>({ type: 'fallback-withheld', reason, error });
    return false;
  }

  private fallBack(failure: Failure, downstream: Downstream): void {
    const { execution } = this;
    const { call } = execution;
    // From here on only an unsubscribe can cancel.
    call.end();
    call.answeredBy = 'fallback';
    call.returnedFailure = undefined;
    execution.emit<FallbackEvent>({ type: 'fallback', error: failure.error });
    if (call.method.isShadow) return downstream.complete();
    // It runs outside whatever expired, so that it can make protected calls of its own.
    const scope = call.enclosing?.closest(isNotCancelled);
    let handedOn = false;
    const substitute = defer(() => invoke(call, this.settings, failure.error)).pipe(
      tap({
        next: (value) => (handedOn ||= value === failure.error),
        complete: () => handedOn || discardBody(failure.error),
      }),
      catchError((error: unknown) => throwError(() => failureOfFallback(error, failure, call, scope))),
    );
    scopeStorage.run(scope, subscribe, substitute, downstream);
  }
}

function explain(reason: FallbackWithheldEvent['reason'], call: Call): string {
  if (reason === 'transaction') {
    return 'it is inside a transaction that its failure may have undone. If it does not use that database, give the fallback a when.';
  }
  const retry = call.method.traits.repeats
    ? 'idempotent: true on its @Retry'
    : '@Retry({ idempotent: true, attempts: 1 })';
  const advice =
    reason === 'keyed-write'
      ? 'Its key would not protect a write made elsewhere.'
      : `If that only reads, say so with ${retry}${standingWrite(call)?.isRequest ? ', or with ignoreRequests or grpcReads' : ''}.`;
  const problem = standingWrite(call)?.isTentative
    ? 'it was waiting for a connection, and may be about to write'
    : `it made a write (${nameWrite(call)}) that may have taken effect`;
  return `${problem}. ${advice} If the fallback writes nothing, give it a when.`;
}

function failureOfFallback(error: unknown, original: Failure, call: Call, scope: Scope | undefined): Failure {
  if (error === original.error) return new Failure(error, original.outcome);
  const { outcome } = call.method.interpreter.ofError(error, scope);
  const { final, expired } = original.outcome;
  return new Failure(error, { ...outcome, final: outcome.final || final, expired: outcome.expired ?? expired });
}

function isNotCancelled(scope: Scope): boolean {
  return !scope.cancellation;
}

function invoke({ instance, args, demand }: Call, { handler }: FallbackSettings, error: unknown): Observable<unknown> {
  const method = typeof handler === 'function' ? handler : (instance as Record<PropertyKey, unknown>)[handler];
  const result = (method as FallbackHandler).call(instance, error, ...args);
  return kindOfValue(result).toObservable(result, demand);
}
