import { EMPTY, type Observer, type Unsubscribable } from 'rxjs';
import { methodInLog } from '../support/log-line.js';
import { onShallowStack } from '../support/trampoline.js';
import { type Attempt, isAttempt } from './attempt.js';
import { isDeadlineError, isPolicyError, PolicyError, ShuttingDownError } from './errors.js';
import { bug, type Step } from './frame.js';
import type { Method } from './method.js';
import { Failure, UNSUBSCRIBED } from './outcome.js';
import { Passage } from './passage.js';
import type { PolicyStates } from './policy.js';
import type { Pull } from './results/demand.js';
import type { ResultReader } from './results/value-kind.js';
import type { RunningCall } from './running-calls.js';
import { NO_VALUES } from './scope.js';
import { activeScope, scopeStorage } from './storage.js';

/** Everything that depends on what a method returns. */
export interface ResultKind {
  /** Makes a call, and gives its caller the kind of value that the method itself would. */
  call(method: Callable, instance: unknown, args: unknown[]): unknown;
  /** Such a value for an error from before a call could start. */
  fail(error: unknown): unknown;
}

/** The stages of one method, outermost first, around its body. */
export interface Chain {
  readonly first: Step;
  enter(run: CallRun, step: Step): void;
}

/** A fault that a test has injected. The body waits for it, and it may give a function that changes the body's result. */
export type InjectedFault = (attempt: Attempt) => Promise<((result: unknown) => unknown) | undefined> | undefined;

/** What runs the calls of a protected method. */
export interface Callable {
  readonly method: Method;
  kind: ResultKind;
  /** Reads what `invoke` gives, in place of the reader for its kind. */
  readonly reader?: ResultReader;
  /** Gives a call that has just been opened its chain, interpreter and states. It throws if the arguments are unusable. */
  prepare(run: CallRun): void;
  invoke(attempt: Attempt): unknown;
}

/** The same method, with a body that has run already. */
export function returning(callable: Callable, result: unknown): Callable {
  return {
    method: callable.method,
    kind: callable.kind,
    prepare(run): void {
      callable.prepare(run);
      run.faults = undefined;
    },
    invoke: () => result,
  };
}

/** It gets plain values and the user's own errors. */
export interface Caller {
  /** Without it, `complete` is given the last value. */
  next?(value: unknown): void;
  complete(lastValue: unknown): void;
  error(error: unknown, failure: Failure): void;
}

/** One call on its way through its method's chain, from its start to its caller's answer. */
export class CallRun extends Passage implements Observer<unknown>, RunningCall, Unsubscribable {
  closed = false;
  place = -1;
  /** A call in flight keeps the chain that it started on. */
  chain!: Chain;
  /** Where tests put a fault. */
  faults: { readonly fault: InjectedFault | undefined } | undefined = undefined;
  reader: ResultReader | undefined;
  /** For a caller who pulls values. */
  demand: Pull | undefined = undefined;
  /** What answered in the method's place, as the call's `outcome`. */
  answeredBy: string | undefined = undefined;
  /** It was made in some scope's async context, even one that has ended. */
  hadContext = false;
  /** The states of its targets. */
  retained: Set<PolicyStates> | undefined = undefined;

  /** The call that it was detached from. While that waits for it, the two count as one call. */
  worksFor?: CallRun;

  caller!: Caller;
  /** Its caller has had a value. */
  answered = false;
  private lastValue: unknown = undefined;
  /** The caller has its answer, and a fork is still at work. */
  private isOutlived = false;
  private failure: Failure | undefined = undefined;
  /** Gives the caller the refusal that is being held back. */
  private endPace: (() => void) | undefined = undefined;

  constructor(
    readonly callable: Callable,
    readonly instance: unknown,
    readonly args: unknown[],
  ) {
    super(callable.method, instance, args);
    this.reader = callable.reader;
  }

  /** A call that was parked starts again for its first subscriber. */
  start(caller: Caller): void {
    this.caller = caller;
    if (this.closed) this.call.values = NO_VALUES;
    this.closed = false;
    onShallowStack(CallRun.begin, this);
  }

  private static begin(run: CallRun): void {
    if (run.closed) return;
    const { call } = run;
    try {
      const context = scopeStorage.getStore();
      run.hadContext = context !== undefined;
      call.leftBehind = run.hadContext && isAttempt(context) && !context.working;
      call.start(context && activeScope(), run);
      run.states = run.first = undefined;
      run.callable.prepare(run);
      const { isEnforced, runtime } = call.method;
      runtime.pacing.noteStart(call);
      if (isEnforced) runtime.running.add(run);
      else runtime.running.onUnenforced?.(run);
      call.starting = true;
      run.chain.enter(run, run.chain.first);
    } catch (error) {
      (run.first ?? run).error(bug(error));
    }
    call.starting = false;
    if (call.cancellation) run.onCancel(call.cancellation);
  }

  next(value: unknown): void {
    if (this.closed) return;
    const failure = this.returnedFailure;
    if (!this.answered && failure && failure.error === value) this.noteFailure(failure);
    this.answered = true;
    if (this.caller.next) this.caller.next(value);
    else this.lastValue = value;
  }

  error(failure: Failure): void {
    if (this.closed) return;
    const { runtime, isEnforced, isShadow } = this.call.method;
    const isPaced = isEnforced && !isShadow && !this.worksFor && !runtime.skipsBackoff && !runtime.shuttingDown;
    const paceMs = isPaced ? runtime.pacing.paceMs(this.call, failure.outcome, this.timing) : 0;
    if (paceMs > 0) this.pace(failure, paceMs);
    else this.reject(failure);
  }

  override onCancel(failure: Failure): void {
    if (this.endPace) this.endPace();
    else super.onCancel(failure);
  }

  complete(): void {
    if (this.closed) return;
    this.close();
    this.caller.complete(this.lastValue);
    this.dropData();
  }

  unsubscribe(): void {
    if (this.closed) return;
    if (this.parked) return this.unwind(this.parked.result);
    if (!this.answered) this.call.cancel((this.failure = UNSUBSCRIBED));
    if (this.closed) return;
    this.close();
    this.endPace?.();
    this.dropData();
  }

  get name(): string {
    return methodInLog(this.call.method.label, this.call.method.dependency);
  }

  cutOff(timeoutMs: number): void {
    const { call } = this;
    const { dependency, label } = call.method;
    const limit = `the shutdown’s timeout of ${timeoutMs} ms`;
    const error = this.lastAttempt
      ? call.deadlineError(call.method, limit)
      : PolicyError.explained(() => new ShuttingDownError(dependency), { method: label, limit });
    const failure = new Failure(error, { kind: 'cancelled' });
    // Its policies see a cancellation. To the code around it, a call that never started was refused.
    if (!this.lastAttempt) this.interpreter.passUp(new Failure(error, { kind: 'local' }), call.enclosing);
    call.cancel(failure);
    // A fallback that is running is spared a cancellation. A body in its caller's transaction must still end first.
    if (!this.settling) call.resume(() => this.first?.error(failure));
  }

  /** The last fork of a call that has been answered ends the call. */
  onForkEnd(): void {
    if (!this.isOutlived || this.forks?.size) return;
    this.isOutlived = false;
    this.release();
    this.dropData();
  }

  private reject(failure: Failure): void {
    this.noteFailure(failure);
    this.close();
    this.caller.error(failure.error, failure);
    this.dropData();
  }

  private pace(failure: Failure, paceMs: number): void {
    const { call } = this;
    const { runtime } = call.method;
    const { pacing, timers } = runtime;
    const hand = (): void => {
      pacing.note(call, paceMs, this.timing);
      this.reject(failure);
    };
    const leftMs = Math.floor(Math.min(paceMs, call.limit?.ms ?? Infinity) - (call.now() - call.startedAt));
    const mayHold = failure.outcome.paced && leftMs > 0 && !call.cancellation;
    if (!mayHold || !pacing.isLooping(call, paceMs, this.timing)) return hand();
    call.clearLimit();
    const timer = timers.set(leftMs, { onTimer: () => this.endPace?.() });
    const shutdown = runtime.whenShuttingDown(() => this.endPace?.());
    this.endPace = (): void => {
      this.endPace = undefined;
      timer.cancel();
      shutdown.unsubscribe();
      if (!this.closed) call.resume(hand);
    };
  }

  /** A cold result must hold no slot and no timer until someone reads it. */
  private unwind(result: unknown): void {
    this.closed = true;
    this.first?.unsubscribe();
    // A fork that is still subscribed to takes the result, which must not be subscribed to twice.
    if (this.forks?.size) this.parked = { result: EMPTY };
    for (const fork of [...(this.forks ?? [])]) fork.moveOut(result);
    this.call.clearLimit();
    this.limiter = undefined;
    this.release();
  }

  private noteFailure(failure: Failure): void {
    this.failure = failure;
    if (failure.outcome.kind !== 'cancelled') this.interpreter.passUp(failure, this.call.enclosing);
  }

  private close(): void {
    const { call } = this;
    this.closed = true;
    if (this.first?.closed === false) this.first.unsubscribe();
    if (this.lastDetached) this.absorb(this.lastDetached);
    this.isOutlived = Boolean(this.forks?.size);
    if (this.isOutlived) call.leaveCaller();
    else this.release();
    const { runtime, isShadow } = call.method;
    // Those of a shadow would count the real call twice.
    const isCounted = this.worksFor?.closed === false;
    this.worksFor &&= undefined;
    if (!runtime.traffic.hasListeners || isShadow || isCounted) return;
    const durationMs = call.now() - call.startedAt;
    runtime.traffic.emit(this.describe({ type: 'call', outcome: this.outcome(), durationMs }));
  }

  private release(): void {
    this.call.end();
    if (this.states?.partition !== undefined) this.states.release();
    this.retained?.forEach((states) => states.release());
    this.retained = undefined;
    this.call.method.runtime.running.remove(this);
  }

  private dropData(): void {
    if (this.isOutlived) return;
    this.call.dropData();
    const { lastAttempt } = this;
    const hasRecords = lastAttempt && (lastAttempt.log ?? lastAttempt.failures ?? lastAttempt.keys);
    if (hasRecords && !lastAttempt.live) lastAttempt.dropRecords();
  }

  private outcome(): string {
    if (!this.failure) return this.answeredBy ?? 'success';
    const { error, outcome } = this.failure;
    if (isPolicyError(error))
      return isDeadlineError(error) ? 'deadline' : error.code.toLowerCase().replaceAll('_', '-');
    if (outcome.kind === 'cancelled') return 'cancelled';
    return outcome.kind === 'answered' ? 'rejected' : 'failure';
  }
}
