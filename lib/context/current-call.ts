import type { Observable } from 'rxjs';
import { isAttempt } from '../core/attempt.js';
import { type PriorityLevel, priorityOf } from '../core/priority.js';
import { isRequest } from '../core/request-scope.js';
import { hasTarget, type InheritedValues, type Scope } from '../core/scope.js';
import { activeScope } from '../core/storage.js';
import { keyOf, sendWithKey } from '../effects/index.js';
import { fetchBoundTo } from '../transports/outbound/fetch.js';
import { systemClock } from '../support/clock.js';

/** It gives an Observable for a callback that returns one, and otherwise a Promise. */
export interface SendWithKey {
  <Result>(send: (key: string) => PromiseLike<Result>): Promise<Result>;
  <Result>(send: (key: string) => Observable<Result>): Observable<Result>;
  <Result>(send: (key: string) => Result): Promise<Result>;
}

/** What a protected method can learn about the call that it is running in. */
export interface CurrentCall {
  /** Aborts when the attempt runs out of time or its caller leaves. Each attempt has its own. */
  readonly signal: AbortSignal;
  /** The number of this attempt, from 1. */
  readonly attempt: number;
  /** Milliseconds until the nearest deadline, or `Infinity` if there is none. */
  readonly remainingMs: number;
  /** What it inherits from `withCallContext`, and from the policies of the calls around it. */
  readonly values: InheritedValues;
  /** That of its request, or of the `withCallContext` around it. */
  readonly priority: PriorityLevel;
  /** Where this attempt, or the one around it, is to go, if a policy has chosen that. */
  readonly target: string | undefined;
  /** The same on every attempt. Reading it has no effect. */
  readonly idempotencyKey: string | undefined;
  /** Gives `send` the idempotency key, and declares that every write of that callback carries it to a receiver that honours it. */
  readonly sendWithKey: SendWithKey;
  /** `breakwaterFetch`, bound to this attempt. Use it in a callback that a limiter or a lock may run in another context. */
  readonly fetch: typeof fetch;
}

export class CallView implements CurrentCall {
  readonly #scope: Scope;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  get signal(): AbortSignal {
    return this.#scope.signal;
  }

  get attempt(): number {
    const scope = this.#scope.kind === 'keyed' ? this.#scope.enclosing : this.#scope;
    return isAttempt(scope) ? scope.number : this.#scope.highestAttempt;
  }

  get remainingMs(): number {
    return this.#scope.remainingMs(systemClock.now());
  }

  get values(): InheritedValues {
    return this.#scope.values;
  }

  get priority(): PriorityLevel {
    return priorityOf(this.#scope.values);
  }

  get target(): string | undefined {
    return this.#scope.closest(hasTarget)?.target;
  }

  get idempotencyKey(): string | undefined {
    return keyOf(this.#scope);
  }

  get sendWithKey(): SendWithKey {
    return ((send: (key: string) => unknown) => sendWithKey(this.#scope, send)) as SendWithKey;
  }

  get fetch(): typeof fetch {
    return fetchBoundTo(this.#scope);
  }
}

/**
 * The call that the running code belongs to, or `undefined` outside one. An incoming request counts
 * as a call if it can be cancelled or is itself a retry.
 */
export function currentCall(): CurrentCall | undefined {
  const scope = activeScope();
  if (!scope || (isRequest(scope) && !scope.cancellable && scope.highestAttempt === 1)) return undefined;
  return new CallView(scope);
}
