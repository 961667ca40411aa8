import type { Observable, Unsubscribable } from 'rxjs';
import type { Attempt } from '../attempt.js';
import type { Callable } from '../method.js';
import type { Scope } from '../scope.js';
import type { Downstream } from '../source.js';
import type { Demand } from './demand.js';

/** Where the result of a method's body goes. Unless `add` says how to stop the work, it lasts until it ends by itself. */
export interface ResultSink extends Downstream {
  readonly attempt: Attempt;
  /** The work has ended, with its only value. */
  resolve(value: unknown): void;
  /** As `add`, for work that goes on after it is told to stop, until it calls `complete` or `error`. */
  addSlowToStop(source: Unsubscribable): void;
}

export type ResultReader = (result: unknown, sink: ResultSink) => void;

/** A context that some work runs in, until `leave`. */
export interface Entered {
  readonly scope: Scope | undefined;
  /** Comes before `leave` if the work has failed. */
  fail(): void;
  leave(): void;
}

/** Everything that depends on what a method returns. */
export interface ResultKind {
  /** Makes a call, and gives its caller the kind of value that the method itself would. */
  call(method: Callable, instance: unknown, args: unknown[]): unknown;
  /** Such a value for an error from before a call could start. */
  fail(error: unknown): unknown;
}

/** What is done with a value of one kind that user code has returned. */
export interface ValueKind<Value = unknown> {
  read(result: Value, sink: ResultSink): void;
  toObservable(result: Value, demand: Demand | undefined): Observable<unknown>;
  /** Keeps the context for as long as the work behind the value lasts. `enter` makes a new one like it. */
  keepContext(result: Value, entered: Entered, enter: () => Entered): unknown;
}
