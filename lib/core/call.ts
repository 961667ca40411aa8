import { AsyncResource } from 'node:async_hooks';
import type { Attempt } from './attempt.js';
import type { Chain } from './chain.js';
import type { Explanation } from './errors.js';
import { type AnyEvent, withSource } from './events.js';
import type { Callable, Method } from './method.js';
import type { Failure } from './outcome.js';
import type { PolicyStates } from './policy.js';
import type { Demand } from './results/demand.js';
import type { ResultReader } from './results/result-kind.js';
import { Scope } from './scope.js';
import type { Downstream } from './source.js';

/** A linked list of the stages that fail when the call is cancelled, newest first. */
interface CancelListener {
  readonly stage: Downstream;
  readonly earlier: CancelListener | undefined;
}

/** One call of a protected method, from the caller's side. */
export class Call extends Scope {
  method: Method;
  startedAt = 0;
  /** A call in flight keeps the chain that it started on. */
  chain!: Chain;
  states: PolicyStates | undefined = undefined;
  /** The attempt that started last. */
  lastAttempt: Attempt | undefined = undefined;
  /** The latest failure that is going up the chain as a value. */
  returnedFailure: Failure | undefined = undefined;
  /** What one of its attempts last failed with, other than an error of our own. */
  realFailure: Failure | undefined = undefined;
  /** What answered in the method's place, as the call's `outcome`. */
  answeredBy?: string;
  /** For a caller who pulls values. */
  demand: Demand | undefined = undefined;
  /** It was made from the context of an attempt whose body had ended. */
  leftBehind = false;
  /** Its attempt has been cancelled, but the call fails only once the body has ended. */
  settling = false;
  /** The chain is being subscribed to for the first time, so no time has passed since `startedAt`. */
  starting = false;

  private cancelListener: CancelListener | undefined = undefined;
  private callerContext: AsyncResource | undefined = undefined;

  constructor(
    public callable: Callable,
    public instance: unknown,
    public args: unknown[],
    public reader: ResultReader | undefined,
  ) {
    super();
    this.method = callable.method;
    this.runtime = this.method.runtime;
  }

  get kind(): 'call' {
    return 'call';
  }

  override open(parent: Scope | undefined): void {
    super.open(parent);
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

  /** Makes a cancellation an error for `stage`, which then unsubscribes from whatever the call is waiting on. */
  failOnCancel(stage: Downstream): void {
    this.cancelListener = { stage, earlier: this.cancelListener };
  }

  /** Listeners run in the caller's async context, so that they find its span or request id. */
  emit(detail: { readonly type: string }): void {
    this.resume(() => this.method.runtime.events.emit(this.describe(detail)));
  }

  /** Whether to build its `call` and `attempt` events. Those of a shadow would count the real call twice. */
  get reportsTraffic(): boolean {
    return this.method.runtime.traffic.hasListeners && !this.method.isShadow;
  }

  describe(detail: object): AnyEvent {
    const { dependency, label, isShadow } = this.method;
    return withSource(Object.assign({ method: label }, detail), dependency, this.states?.partition, isShadow);
  }

  /** What a policy says of an error that it raises for this call. */
  explain(limit: string, cause: unknown = this.realFailure?.asCause): Explanation {
    return { method: this.method.label, limit, cause };
  }

  protected override get lastRealFailure(): Failure | undefined {
    return this.realFailure;
  }

  protected override timeOut(): void {
    this.resume(() => {
      this.chain.onTimeout(this, this);
      this.expire(this.method, 'the call’s deadline');
    });
  }

  /** The caller has its answer, and the chain is done. */
  dropData(): void {
    this.instance = this.reader = this.callerContext = this.returnedFailure = this.cancelListener = undefined;
    this.demand = this.realFailure = undefined;
    this.callable = this.chain = this.args = undefined as never;
    if (this.lastAttempt?.live === false) this.lastAttempt.dropRecords();
    this.lastAttempt = undefined;
  }

  protected override reportCancel(failure: Failure): void {
    // An abort listener may have ended the call, which drops its chain.
    (this.chain as Chain | undefined)?.onCancel(this, failure);
  }

  protected override onCancel(failure: Failure): void {
    if (this.settling) return;
    for (let listener = this.cancelListener; listener; listener = listener.earlier) {
      const { stage } = listener;
      if (!stage.closed) this.resume(() => stage.error(failure));
    }
  }
}
