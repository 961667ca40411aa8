import { isObservable, Observable, type Observer, type Subscriber, Subscription, throwError } from 'rxjs';
import { Call } from '../call.js';
import type { Callable } from '../method.js';
import { readResult } from './value-kinds.js';
import { observableKind, subscribeTo } from './observable.js';
import { promiseKind } from './promise.js';
import type { ResultKind, ResultSink } from './result-kind.js';
import { Demand } from './demand.js';
import { streamKind } from './stream.js';
import { isAsyncGenerator } from './stream-value.js';
import { isUndecided, undecidedResult } from './undecided-result.js';

/** A method with no return type. It starts at once, as a Promise would, and its first result says which kind it is. */
export const undecidedKind: ResultKind = {
  call: (method, instance, args) => new FirstCall(method, instance, args).start(),
  fail: (error) =>
    undecidedResult(
      throwError(() => error),
      (listener) => listener(),
      () => streamKind.fail(error),
    ),
};

type Notice = (observer: Observer<unknown>) => void;

class FirstCall extends Subscription implements Observer<unknown> {
  private readonly call: Call;
  private readonly observers: Observer<unknown>[] = [];
  /** Everything so far, until the first subscriber has had it. From then on only the last value. */
  private values: unknown[] = [];
  private ending: Notice | undefined = undefined;
  private claimed = false;
  private ran = false;
  /** What the body returned, if its later subscribers must share it. */
  private shared: unknown = undefined;

  constructor(
    private readonly method: Callable,
    private readonly instance: unknown,
    private readonly args: unknown[],
  ) {
    super();
    this.call = new Call(method, instance, args, (result, sink) => this.read(result, sink));
  }

  start(): unknown {
    subscribeTo(this.call, this, this);
    const parked = this.call.lastAttempt?.parked;
    if (parked) return isAsyncGenerator(parked.result) ? this.iterate() : this.source();
    if (this.method.kind === observableKind) return this.source();
    if (this.method.kind !== promiseKind)
      return undecidedResult(
        this.source(),
        (listener) => this.add(listener),
        () => this.iterate(),
      );
    this.claimed = true;
    return new Promise((resolve, reject) =>
      this.follow({ next: () => undefined, error: reject, complete: () => resolve(this.values.at(-1)) }),
    );
  }

  next(value: unknown): void {
    if (this.claimed) this.values = [value];
    else this.values.push(value);
    for (const observer of this.observers) observer.next(value);
  }

  error(error: unknown): void {
    this.settle((observer) => observer.error(error));
  }

  complete(): void {
    this.settle((observer) => observer.complete());
  }

  private read(result: unknown, sink: ResultSink): void {
    const { method, call } = this;
    this.ran = true;
    if (!call.method.isEnforced) this.shared = result;
    // Another method's undecided result says nothing about this one.
    if (isObservable(result) && isUndecided(result)) return readResult(result, sink);
    const kind = isObservable(result) ? observableKind : isAsyncGenerator(result) ? streamKind : promiseKind;
    if (method.kind === undecidedKind) method.kind = kind;
    if (kind === promiseKind || this.claimed || sink.attempt.cancellation) return readResult(result, sink);
    // It is cold, so it must hold no slot and no timer until someone reads it.
    sink.attempt.park(result);
    call.clearLimit();
    this.unsubscribe();
  }

  private source(): Observable<unknown> {
    return new Observable((subscriber) => this.serve(subscriber));
  }

  private iterate(): AsyncGenerator<unknown> {
    const demand = (this.call.demand = new Demand());
    return demand.read(() => this.source().subscribe(demand));
  }

  private serve(subscriber: Subscriber<unknown>): void {
    const { method, call, claimed } = this;
    this.claimed = true;
    if (!claimed && call.lastAttempt?.parked) return subscribeTo(call, subscriber, subscriber);
    // An Observable method is cold, and a refused call never ran. A Promise's result is only read again.
    const wasRefused = method.kind === undecidedKind && this.ending !== undefined && !this.ran;
    if (claimed && (method.kind === observableKind || wasRefused)) {
      const again = this.shared === undefined ? method : returning(method, this.shared);
      return void observableKind.call(again, this.instance, this.args).subscribe(subscriber);
    }
    if (!claimed) subscriber.add(this);
    this.follow(subscriber);
  }

  private follow(observer: Observer<unknown>): void {
    for (const value of this.values) observer.next(value);
    if (this.ending) this.ending(observer);
    else this.observers.push(observer);
  }

  private settle(ending: Notice): void {
    this.ending = ending;
    this.unsubscribe();
    this.observers.forEach(ending);
  }
}

/** The same method, with a body that has run already. */
function returning(callable: Callable, result: unknown): Callable {
  return {
    method: callable.method,
    kind: callable.kind,
    prepare: (call) => callable.prepare(call),
    injectedFault: () => undefined,
    invoke: () => result,
  };
}
