import { isObservable, Observable, type Observer, type Subscriber, Subscription, throwError } from 'rxjs';
import { type Callable, CallRun, type ResultKind, returning } from '../call-run.js';
import { readResult } from './value-kinds.js';
import { expectSubscriber, leave, Notifier, observableKind, subscribeTo } from './observable.js';
import { Awaiter, promiseKind } from './promise.js';
import type { ResultSink } from './value-kind.js';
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
  private readonly run: CallRun;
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
    super(() => leave(this.run));
    this.run = new CallRun(method, instance, args);
    this.run.reader = (result, sink): void => this.read(result, sink);
  }

  start(): unknown {
    this.run.start(new Notifier(this.run, this));
    const { parked, call } = this.run;
    if (parked && isAsyncGenerator(parked.result)) return this.iterate();
    if (parked || this.method.kind === observableKind)
      return expectSubscriber(call.method, (subscriber) => this.serve(subscriber));
    if (this.method.kind !== promiseKind)
      return undecidedResult(
        this.source(),
        (listener) => this.add(listener),
        () => this.iterate(),
      );
    this.claimed = true;
    return new Promise((resolve, reject) => {
      // From here it is as the call of an `async` method.
      if (!this.run.closed && !this.run.answered) this.run.caller = new Awaiter(resolve, reject);
      else this.follow({ next: () => undefined, error: reject, complete: () => resolve(this.values.at(-1)) });
    });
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
    const { method, run } = this;
    this.ran = true;
    if (!run.call.method.isEnforced) this.shared = result;
    // Another method's undecided result says nothing about this one.
    if (isObservable(result) && isUndecided(result)) return readResult(result, sink);
    const kind = isObservable(result) ? observableKind : isAsyncGenerator(result) ? streamKind : promiseKind;
    if (method.kind === undecidedKind) method.kind = kind;
    const isWanted = this.claimed || run.closed || [...(run.forks ?? [])].some(({ isAside }) => isAside);
    if (kind === promiseKind || isWanted || sink.attempt.cancellation) return readResult(result, sink);
    // It is cold, so it must hold no slot and no timer until someone reads it.
    sink.park(result);
    this.unsubscribe();
  }

  private source(): Observable<unknown> {
    return new Observable((subscriber) => this.serve(subscriber));
  }

  private iterate(): AsyncGenerator<unknown> {
    const demand = (this.run.demand = new Demand(this.method.method.runtime.backgroundTimers));
    return demand.read(() => this.source().subscribe(demand));
  }

  private serve(subscriber: Subscriber<unknown>): void {
    const { method, run, claimed } = this;
    this.claimed = true;
    if (!claimed && run.parked) return subscribeTo(run, subscriber);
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
