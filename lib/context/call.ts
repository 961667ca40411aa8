import { AsyncResource } from 'node:async_hooks';
import type { Observable } from 'rxjs';
import type { Failure, Outcome } from '../outcome/outcome.js';
import type { BreakwaterEvent, CallEventDetail, TrafficEvent } from './events.js';
import type { Runtime } from './runtime.js';
import { Scope } from './scope.js';

/** What the calls of one protected method have in common. */
export interface CallSite {
  readonly runtime: Runtime;
  readonly dependency: string;
  /** The method's own name, which goes into idempotency keys. */
  readonly name: string;
  /** `Class.method`, for people. */
  readonly label: string;
  readonly retries: boolean;
  readonly idempotent: boolean;
  readonly generatesKey: boolean;
}

/** Whatever an attempt is waiting on: a backoff, a queue, or the method's body. */
export interface Waiter {
  interrupt(failure: Failure): void;
}

/** One call of a protected method, from the caller's side. `Guards` is the shared state that its policies use. */
export class Call<Guards = unknown> extends Scope {
  attempt: Attempt = new Attempt(this, 1);
  startedAt = 0;
  guards!: Guards;
  partition: string | undefined = undefined;
  /** The result of the method's key function. */
  ownKey: string | undefined = undefined;
  /** What this call's keys, and those of its nested calls, are derived from. */
  seed: string | undefined = undefined;
  usedFallback = false;

  private callerContext!: AsyncResource;

  constructor(
    readonly site: CallSite,
    readonly instance: unknown,
    readonly args: unknown[],
  ) {
    super();
  }

  override open(parent: Scope | undefined): void {
    super.open(parent);
    this.startedAt = this.attempt.startedAt = this.site.runtime.clock.now();
    this.attempt.highestAttempt = this.highestAttempt;
    this.callerContext = new AsyncResource('BreakwaterCall');
  }

  /** Runs in the caller's async context, whichever timer, socket or other call woke this one. */
  resume<Result>(work: () => Result): Result {
    return this.callerContext.runInAsyncScope(work);
  }

  nextAttempt(): Attempt {
    return (this.attempt = new Attempt(this, this.attempt.number + 1));
  }

  /** Listeners run in the caller's async context, so that they find its span or request id. */
  emit(detail: CallEventDetail<BreakwaterEvent>): void {
    const { events } = this.site.runtime;
    if (events.observed) this.resume(() => events.emit(this.describe(detail)));
  }

  emitTraffic(detail: CallEventDetail<TrafficEvent>): void {
    this.site.runtime.traffic.emit(this.describe(detail));
  }

  override onTimer(): void {
    this.resume(() => {
      this.emit({ type: 'deadline', limit: 'call', ms: this.limit?.ms ?? 0 });
      this.expire(this.site.dependency);
    });
  }

  protected override onCut(failure: Failure): void {
    this.attempt.cutOff(failure);
  }

  private describe<Detail>(detail: Detail): Detail & { dependency: string; method: string; partition?: string } {
    const source = { ...detail, dependency: this.site.dependency, method: this.site.label };
    return this.partition === undefined ? source : { ...source, partition: this.partition };
  }
}

/** A breaker's leave to run, which may lapse while the attempt waits in a queue. */
export interface Admission {
  refusal(): Failure | undefined;
}

/** One run of the method's body. It exists from the start of its backoff until the body really stops. */
export class Attempt extends Scope {
  /** When it was last admitted: after its backoff, and again after its wait for a slot. */
  startedAt = 0;
  started = false;
  /** An earlier attempt ended with its outcome unknown, and may still be running. */
  followsDoubt = false;
  waiter: Waiter | undefined = undefined;
  admission: Admission | undefined = undefined;
  /** The breaker's verdict on the last nested call to the same dependency. */
  nestedVerdict: string | undefined = undefined;
  /** The bulkhead's slot, for nested calls to borrow. */
  slot: object | undefined = undefined;
  /** The body's Promise has not settled. Unlike an Observable, it cannot be made to stop. */
  working = false;
  onStart: (() => void) | undefined = undefined;
  onEnd: (() => void) | undefined = undefined;
  /** While true, an Observable that the body returns is put in `held` and not subscribed to. */
  holdsObservable = false;
  held: Observable<unknown> | undefined = undefined;

  constructor(
    readonly call: Call,
    readonly number: number,
  ) {
    super();
    // The call passes its cancellation straight to its current attempt, so it keeps no list of them.
    this.parent = call;
    this.highestAttempt = Math.max(number, call.highestAttempt);
  }

  /** The nearest attempt above this one, of another call, that passes the test. */
  findOuter(test: (outer: Attempt) => boolean): Attempt | undefined {
    for (let scope = this.call.enclosing; scope; scope = scope.enclosing) {
      if (scope instanceof Attempt && test(scope)) return scope;
    }
    return undefined;
  }

  /** Stops an Observable that has given a value. It did its job, so the calls it started carry on. */
  stop(failure: Failure, abortsSignal: boolean): void {
    if (!this.live) return;
    this.end();
    if (abortsSignal) this.abortSignal(failure);
    this.onCut(failure);
  }

  /** Whether the request behind this outcome carried an idempotency key. */
  isKeyed(outcome: Outcome): boolean {
    return outcome.request?.keyed === true || this.knownTrail?.keyUsed === true;
  }

  override interpret(error: unknown): Outcome {
    const outcome = super.interpret(error);
    const racesFirstTry = this.followsDoubt && outcome.status === 409 && this.isKeyed(outcome);
    return racesFirstTry ? { ...outcome, kind: 'busy' } : outcome;
  }

  override end(): void {
    super.end();
    this.working = false;
    this.onEnd?.();
  }

  override onTimer(): void {
    this.call.resume(() => {
      this.call.emit({ type: 'deadline', limit: 'attempt', ms: this.limit?.ms ?? 0 });
      this.expire(this.call.site.dependency);
    });
  }

  protected override onCut(failure: Failure): void {
    const { waiter } = this;
    this.waiter = undefined;
    if (waiter) this.call.resume(() => waiter.interrupt(failure));
  }
}
