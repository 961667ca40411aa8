import type { Observer, Unsubscribable } from 'rxjs';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import type { Interpreter } from './interpreter.js';
import { Failure, UNSUBSCRIBED } from './outcome.js';
import type { PolicySpec, PolicyStates } from './policy.js';
import { type Downstream, unsubscribeSafely } from './source.js';
import type { PolicyLimit, PolicyRun, PolicyStage, PolicyWatcher } from './stage.js';

/** One stage in a method's chain. The last is the body, which has no policy and nothing inside it. */
export interface Step {
  readonly stage: PolicyStage;
  readonly policy: PolicySpec | undefined;
  /** The stage's own, kept here since every stage has another shape and reading it there is slow. */
  readonly needs: string | undefined;
  /** From 0, the outermost. */
  readonly depth: number;
  readonly inner: Step;
  /** All the steps of the chain. */
  readonly all: readonly Step[];
}

/** What all the frames of one call share. */
export interface Root {
  readonly call: Call;
  readonly interpreter: Interpreter;
  /** Those of its dependency or partition, whatever the target. */
  readonly states: PolicyStates | undefined;
  /** The latest failure that is going up the chain as a value. */
  returnedFailure: Failure | undefined;
  /** What policies have kept for the length of the call. */
  kept: Map<unknown, unknown> | undefined;
  /** The open frames that have limited the call. */
  limitUsers: number;
}

/** A fault in a policy rejects its call. Left to RxJS, it would be thrown again from a timer and end the process. */
export const bug = (error: unknown): Failure => new Failure(error, { kind: 'bug' });

/**
 * A call's stay in one stage. That stage's policy knows it as its execution, and the policy outside as its run.
 * Results climb from frame to frame, past each one's watcher, until they reach a frame with a `sink`.
 */
export abstract class Frame<Shared extends Root = Root> implements Downstream, Unsubscribable {
  readonly step: Step;
  readonly state: unknown;
  kept: unknown;
  closed = false;
  attempt: Attempt | undefined = undefined;
  target: string | undefined;
  /** Gets its results in the outer frame's place: the caller, or a subscriber to a fork. */
  sink: Observer<unknown> | undefined = undefined;
  /** Its latest run, and through that one's `earlier` those that may still be open. */
  inner: this | undefined = undefined;
  earlier: this | undefined = undefined;
  /** What its stage is waiting on. */
  upstream: Unsubscribable | undefined = undefined;
  /** The one that it has given the call. */
  limit: PolicyLimit | undefined = undefined;

  cancelListener?: (failure: Failure) => void;

  protected progress: 'waiting' | 'answered' | 'taken over' = 'waiting';
  protected teardowns: Set<() => void> | undefined = undefined;

  constructor(
    readonly root: Shared,
    step: Step,
    /** The frame outside it, whose run it is. */
    readonly owner: Frame<Shared> | undefined,
    readonly watcher: PolicyWatcher | undefined,
    readonly states: PolicyStates,
  ) {
    while (step.needs !== undefined && !root.call.values[step.needs]) step = step.inner;
    const { policy } = (this.step = step);
    const own = policy?.state?.sharedByTargets ? (root.states as PolicyStates) : states;
    this.state = policy?.state && ((policy.slot >= 0 && own.listed[policy.slot]) || own.of(policy));
    this.kept = root.kept?.get(policy);
    this.target = owner?.target;
  }

  waitOn(upstream: Unsubscribable): void {
    if (this.closed) upstream.unsubscribe();
    else this.upstream = upstream;
  }

  next(value: unknown): void {
    this.give(value, false);
  }

  /** Passes a value up. If it `isLast`, each frame ends as the value passes, which saves a second climb. */
  give(value: unknown, isLast: boolean): void {
    const returned = this.root.returnedFailure;
    let failure = returned && returned.error === value ? returned : undefined;
    for (let run = this as Frame; !run.closed; run = run.owner as Frame) {
      const { watcher, owner, sink } = run;
      try {
        if (run.progress === 'waiting') {
          run.progress = 'answered';
          if (owner && run.attempt) owner.attempt = run.attempt;
          if (failure) failure = run.tellOfFailure(failure);
          else watcher?.onValue?.(value, run as never);
          if (run.closed) return;
          if (failure && !failure.returned) return run.error(failure);
          if (failure) value = (this.root.returnedFailure = failure).error;
        }
        if (isLast) {
          run.closed = true;
          if (run.upstream ?? run.teardowns ?? run.inner?.earlier ?? run.inner?.closed === false) run.tearDown();
          if (run.limit) this.root.limitUsers--;
          watcher?.onEnd?.(undefined, run as never);
        }
      } catch (error) {
        return run.crash(error);
      }
      if (!sink) continue;
      sink.next(value);
      return isLast ? sink.complete() : undefined;
    }
  }

  error(error: unknown): void {
    if (!this.closed) this.end(this.failureOf(error));
  }

  complete(): void {
    this.end(undefined);
  }

  /** A failure that the method returned stays a value. */
  fail(failure: Failure): void {
    if (!Failure.is(failure) || !failure.returned) return this.error(failure);
    this.root.returnedFailure = failure;
    this.give(failure.error, true);
  }

  unsubscribe(): void {
    if (this.closed) return;
    this.close();
    try {
      this.watcher?.onEnd?.(UNSUBSCRIBED, this as unknown as PolicyRun);
    } catch (error) {
      this.crash(error);
    }
  }

  /** Gives an error from a stock RxJS operator its meaning. */
  failureOf(error: unknown): Failure {
    return Failure.is(error) ? error : this.root.interpreter.ofError(error, this.attempt ?? this.root.call);
  }

  /** Gives the function that withdraws it. */
  whenClosed(teardown: () => void): () => void {
    (this.teardowns ??= new Set()).add(teardown);
    return () => void this.teardowns?.delete(teardown);
  }

  private end(given: Failure | undefined): void {
    let failure = given;
    for (let run = this as Frame; !run.closed; run = run.owner as Frame) {
      const { watcher, owner, sink } = run;
      const ending = failure;
      run.close();
      try {
        try {
          if (run.progress === 'waiting') {
            if (owner && run.attempt) owner.attempt = run.attempt;
            if (failure) failure = run.tellOfFailure(failure);
            else watcher?.onEmpty?.(run as never);
          }
        } finally {
          watcher?.onEnd?.(ending, run as never);
        }
      } catch (error) {
        return run.crash(error);
      }
      if (run.progress === 'taken over') return;
      if (sink) return failure ? sink.error(failure) : sink.complete();
    }
  }

  private tellOfFailure(failure: Failure): Failure {
    const given: unknown = this.watcher?.onFailure?.(failure, this as never) ?? failure;
    if (Failure.is(given)) return given;
    throw new TypeError(`${this.owner?.step.policy?.name}: onFailure must return a PolicyFailure, and not be async.`);
  }

  /** Its watcher has thrown. */
  private crash(error: unknown): void {
    (this.owner ?? this).error(bug(error));
  }

  private close(): void {
    this.closed = true;
    this.tearDown();
    if (this.limit) this.root.limitUsers--;
  }

  private tearDown(): void {
    if (this.upstream) unsubscribeSafely(this.upstream);
    this.teardowns?.forEach((teardown) => teardown());
    // A fork belongs to its subscriber.
    for (let run = this.inner; run; run = run.earlier) if (!run.sink) run.unsubscribe();
  }
}
