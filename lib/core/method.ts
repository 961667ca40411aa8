import type { Timers } from '../support/timers.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import type { Failure } from './outcome.js';
import type { ResultKind } from './results/result-kind.js';
import type { Runtime } from './runtime.js';
import type { Scope } from './scope.js';

/** What a method's policies declare about it. */
export interface Traits {
  /** A policy may run the body again. */
  readonly repeats?: boolean;
  /** Running it twice does no harm. */
  readonly idempotent?: boolean;
  /** It begins and ends a transaction of its own. */
  readonly transaction?: boolean;
  /** A policy looks into the values that it returns. */
  readonly readsValues?: boolean;
  /** A circuit counts its results. */
  readonly hasCircuit?: boolean;
  /** It has an idempotency key. */
  readonly keyed?: boolean;
}

/** Says what results mean. The engine itself knows no protocol and no client. */
export interface Interpreter {
  ofError(error: unknown, scope: Scope | undefined): Failure;
  /** `undefined` for a value that is a success. */
  ofValue(value: unknown, attempt: Attempt): Failure | undefined;
  ofCancellation(failure: Failure, attempt: Attempt): Failure;
  /** The subscriber has left after a value. Aborts the attempt's signal, unless that would do harm. */
  onSubscriberLeft(attempt: Attempt, lastValue: unknown): void;
  /** Whether the caller must wait for the body to end, even once the call is cancelled. `release` ends that wait. */
  mustSettle(call: Call, release: () => void): boolean;
  /** Tells the scope around a call how the call failed. */
  passUp(failure: Failure, call: Call): void;
}

/** What is known of a protected method. It outlasts its calls, so it holds no function that one `execute` was given. */
export interface Method {
  readonly runtime: Runtime;
  readonly dependency: string;
  /** The method's own name, which goes into idempotency keys. */
  readonly name: string;
  /** `Class.method`, for people. */
  readonly label: string;
  readonly traits: Traits;
  readonly interpreter: Interpreter;
  /** Those of a shadow do not keep the process alive. */
  readonly timers: Timers;
  /** False in `observe` and `off`, where its calls must go as they would with no decorators. */
  readonly isEnforced: boolean;
  /** Its calls only follow real ones, to say what the policies would do. They must leave the results alone. */
  readonly isShadow: boolean;
  /** Logs a warning about the method, the first time that it has this `topic`. */
  warnOnce(topic: string, message: string): void;
}

/** What runs the calls of a protected method. */
export interface Callable {
  readonly method: Method;
  kind: ResultKind;
  /** Gives a call that has just been opened its chain and its state. It throws if the arguments are unusable. */
  prepare(call: Call): void;
  /** A fault that a test has injected, to be awaited before the body. */
  injectedFault(attempt: Attempt): Promise<void> | undefined;
  invoke(attempt: Attempt): unknown;
}
