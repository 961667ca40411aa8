import { AsyncResource } from 'node:async_hooks';
import type { Method } from './method.js';
import type { Failure } from './outcome.js';
import { Scope } from './scope.js';

/** What runs a call, and must hear of its cancellation. The members are those of a `Scope`. */
export interface CallRunner {
  reportCancel(failure: Failure): void;
  onCancel(failure: Failure): void;
}

/** One call of a protected method, from the caller's side. */
export class Call extends Scope {
  startedAt = 0;
  /** What one of its attempts last failed with, other than an error of our own. */
  realFailure: Failure | undefined = undefined;
  /** It was made from the context of an attempt whose body had ended. */
  leftBehind = false;
  /** It is going down its chain for the first time, so no time has passed since `startedAt`. */
  starting = false;

  /** For a detached call, the work around the call that began it. It may borrow that work's slot. */
  origin?: Scope;

  runner: CallRunner | undefined = undefined;
  private callerContext: AsyncResource | undefined = undefined;

  constructor(
    public method: Method,
    public instance: unknown,
    public args: unknown[],
  ) {
    super();
    this.runtime = method.runtime;
  }

  get kind(): 'call' {
    return 'call';
  }

  start(parent: Scope | undefined, runner: CallRunner): void {
    if (parent || this.ended) this.open(parent);
    this.runner = runner;
    this.startedAt = this.method.runtime.clock.now();
    this.callerContext = new AsyncResource('BreakwaterCall');
  }

  now(): number {
    return this.starting ? this.startedAt : this.method.runtime.clock.now();
  }

  /** Runs in the caller's async context, whichever timer, socket or other call woke this one. */
  resume<Result>(work: () => Result): Result {
    return this.callerContext ? this.callerContext.runInAsyncScope(work) : work();
  }

  /** Its work outlives its caller, so its caller's deadline and cancellation no longer reach it. */
  leaveCaller(): void {
    this.attachTo(undefined);
  }

  /** Its own limit has run out, and a policy outside that limit goes on. */
  renew(): void {
    this.forgetCancellation();
    this.open(this.enclosing);
  }

  /** The caller has its answer, and the chain is done. */
  dropData(): void {
    this.instance = this.runner = this.callerContext = this.realFailure = undefined;
    this.args = undefined as never;
    this.origin &&= undefined;
  }

  protected override get lastRealFailure(): Failure | undefined {
    return this.realFailure;
  }

  protected override reportCancel(failure: Failure): void {
    this.runner?.reportCancel(failure);
  }

  protected override onCancel(failure: Failure): void {
    this.runner?.onCancel(failure);
  }
}
