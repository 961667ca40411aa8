import { config, Observable, type Observer, type Subscriber, tap } from 'rxjs';
import { reportCallback } from '../support/user-callback.js';
import { type Callable, CallRun, returning } from './call-run.js';
import { GuardedObservable } from './event-stream.js';
import type { Frame } from './frame.js';
import { Failure } from './outcome.js';
import type { OpenFork, Passage } from './passage.js';
import { hazardAfter, insteadOfRepeat, Repeat } from './repeat.js';
import { type Downstream, subscribe } from './source.js';
import type { ForkOptions, PolicyExecution } from './stage.js';
import { scopeStorage } from './storage.js';

/** RxJS's `retry()` subscribes again at once, for ever. After this many that reach no attempt, the call fails. */
const MAX_FRUITLESS = 100;
const PAUSE_MS = 50;
const ROLE = 'A policy’s own subscription to the rest of its call';

type Forking = Frame<CallRun> &
  PolicyExecution<unknown> & {
    proceed(watcher: undefined, target: string | undefined, adopt: (run: Frame<CallRun>) => void): unknown;
  };

/** The call whose result is on its way to a fork's subscribers. A policy may have joined other calls to it, as with `share`. */
let delivering: Passage | undefined;

/** The cancellations that have gone to such subscribers, and whether the work that each ended may have written. */
const cancellations = new WeakMap<object, boolean>();

const carriedOn = new WeakMap<Frame, Failure>();

/** Makes what the subscriber does, there and then, known to follow from the work of `root`. */
function deliveredBy(root: Passage, depth: number, subscriber: Observer<unknown>): Observer<unknown> {
  const deliver = (notify: () => void): void => {
    const outer = delivering;
    delivering = root;
    try {
      notify();
    } finally {
      delivering = outer;
    }
  };
  return {
    next: (value) => deliver(() => subscriber.next(value)),
    error(failure: Failure): void {
      // A copy, since one cancellation may end many calls.
      const given = root.isCancelledAt(depth) ? failure.with({}) : failure;
      if (given !== failure) cancellations.set(given, root.interpreter.rule.mayWrite(root.call));
      deliver(() => subscriber.error(given));
    },
    complete: () => deliver(() => subscriber.complete()),
  };
}

/** Makes the writes of the work that a call has detached, or is now hearing from, its own. */
export function absorbSharedWork(root: Passage): void {
  root.absorb(delivering);
  root.absorb(root.lastDetached);
}

/** Makes what the source gives a frame's answer. One that comes from another call's work brings that call's writes. */
export function replyWith(source: Observable<unknown>, frame: Frame<CallRun>): void {
  const { root } = frame;
  subscribe(source, {
    get closed(): boolean {
      return frame.closed;
    },
    waitOn: (subscription) => frame.waitOn(subscription),
    next(value): void {
      root.absorb(delivering);
      frame.next(value);
    },
    complete(): void {
      root.absorb(delivering);
      frame.complete();
    },
    error(error): void {
      root.absorb(delivering);
      if (Failure.is(error) && cancellations.has(error) && !root.call.cancellation) carryOn(frame as Forking, error);
      else frame.error(error);
    },
  });
}

/** The caller whose work it had joined has left. This one has its own deadline, so it comes by its policy again. */
function carryOn(frame: Forking, cancellation: Failure): void {
  // Its policy has kept the failure, and so would give it for ever.
  const isKept = carriedOn.get(frame) === cancellation;
  carriedOn.set(frame, cancellation);
  if (isKept) return frame.fail(cancellation);
  if (cancellations.get(cancellation)) {
    frame.root.noteForeignWrite();
    const error = new Error(`${frame.method}: the work that it had joined was cancelled, and may have written.`);
    return frame.fail(new Failure(error, { kind: 'unknown', final: true, blameless: true }));
  }
  // Once the policy has forgotten that work.
  void Promise.resolve().then(() => frame.resume(() => frame.step.stage.run(frame)));
}

/** The rest of a frame's chain as an Observable. */
export function forkOf(frame: Forking, options: ForkOptions): Observable<unknown> {
  const { target, detached } = options;
  const { root, step } = frame;
  let fruitless = 0;
  let attemptSeen: object | undefined;
  let lastError: Failure | undefined;
  let seenAt = 0;
  const source = new Observable((subscriber) => {
    const latest = root.lastDetached?.lastAttempt ?? root.lastAttempt;
    const now = root.call.method.runtime.clock.now();
    // Background work may poll for ever, as long as it pauses.
    const isAgain = latest === attemptSeen && (!frame.closed || now - seenAt < PAUSE_MS);
    fruitless = isAgain ? fruitless + 1 : 0;
    attemptSeen = latest;
    seenAt = now;
    if (fruitless >= MAX_FRUITLESS) {
      const failure = lastError ?? insteadOfRepeat(root, 'not-idempotent');
      return frame.closed ? reportCallback(step, ROLE, failure.error) : frame.fail(failure);
    }
    const { cancellation } = frame;
    if (cancellation && frame.inner && !detached && root.isCancelledAt(step.depth) && !root.settling) {
      // The call ends here, whatever the policy does next. Others who share the subscription must still hear of it.
      frame.fail(cancellation);
      return deliveredBy(root, step.depth, subscriber).error(cancellation);
    }
    if (detached || frame.closed) return detach(frame, options, subscriber);
    root.renewFor(frame);
    if (!root.lastAttempt || root.cleared || root.parked || root.openAttempts > 0)
      return new Fork(frame, target, subscriber).start();
    const withdraw = frame.whenClosed(() =>
      queueMicrotask(() => subscriber.closed || detach(frame, options, subscriber)),
    );
    Repeat.ofLast(root).whenSafe(frame, (hazard) => {
      withdraw();
      if (hazard) pass(insteadOfRepeat(root, hazard), root, subscriber);
      else if (!subscriber.closed) new Fork(frame, target, subscriber).start();
    });
  });
  guardProcess();
  return new GuardedObservable(source.pipe(tap({ error: (failure: Failure) => (lastError = failure) })), ROLE, step);
}

class Fork implements OpenFork {
  run!: Frame<CallRun>;
  readonly isAside: boolean;

  constructor(
    private readonly frame: Forking,
    private readonly target: string | undefined,
    private readonly subscriber: Subscriber<unknown>,
  ) {
    this.isAside = frame.upstream === undefined;
  }

  start(): void {
    this.frame.proceed(undefined, this.target, (run) => this.adopt(run));
  }

  private adopt(run: Frame<CallRun>): void {
    const { subscriber } = this;
    const { root } = (this.run = run);
    (root.forks ??= new Set()).add(this);
    const sink = deliveredBy(root, this.frame.step.depth, subscriber);
    run.sink = {
      next: sink.next,
      error: (failure): void => this.end(() => sink.error(failure)),
      complete: (): void => this.end(sink.complete),
    };
    subscriber.add(() => this.end(() => run.unsubscribe()));
  }

  moveOut(result: unknown): void {
    const { frame, run } = this;
    this.end(() => run.unsubscribe());
    startDetached(frame, returning(frame.root.callable, result), { target: this.target }, this.subscriber);
  }

  private end(finish: () => void): void {
    const { root } = this.run;
    if (!root.forks?.delete(this)) return;
    if (this.run.closed) root.dropUnusedLimit();
    finish();
    root.dropUnusedLimit();
    root.onForkEnd();
  }
}

function detach(frame: Forking, options: ForkOptions, subscriber: Subscriber<unknown>): void {
  const { root } = frame;
  const hazard = hazardAfter(root);
  if (hazard) pass(insteadOfRepeat(root, hazard), root, subscriber);
  else startDetached(frame, root.callable, options, subscriber);
}

/** Runs the rest of the chain as a call of its own, which has this one's values and a limit as long as this one's. */
function startDetached(
  frame: Forking,
  callable: Callable,
  { target, limitMs, watcher }: ForkOptions,
  subscriber: Subscriber<unknown>,
): void {
  const { root, step } = frame;
  const { limiter } = root;
  const limit = limiter && limiter.step.depth <= step.depth ? limiter.limit : undefined;
  // It takes this policy's place, so that the rest of the chain is as it was.
  const stage = {
    run(call: PolicyExecution<unknown>): void {
      if (limit) call.setLimit(limit);
      else if (limitMs !== undefined) call.setLimit({ ms: limitMs, name: 'the shared work’s deadline' });
      call.proceed(watcher, target ?? frame.target);
    },
  };
  const prepare = (run: CallRun): void => {
    callable.prepare(run);
    run.call.values = root.call.values;
    run.chain = { enter: root.chain.enter, first: { ...step, stage, policy: undefined, needs: undefined } };
  };
  const { method, kind, reader } = callable;
  const invoke: Callable['invoke'] = (attempt) => callable.invoke(attempt);
  const run = (root.lastDetached = new CallRun({ method, kind, reader, prepare, invoke }, root.instance, root.args));
  run.demand = root.demand?.follower();
  run.call.origin = root.call.enclosing ?? root.call.origin;
  run.worksFor = root;
  subscriber.add(() => run.unsubscribe());
  // Nothing but its own limit and a shutdown can cancel it, and those hold for all who share it.
  const sink = deliveredBy(run, -1, subscriber);
  scopeStorage.run(undefined, () =>
    run.start({
      next(value): void {
        root.returnedFailure = run.returnedFailure ?? root.returnedFailure;
        sink.next(value);
      },
      error: (_error, failure) => sink.error(failure),
      complete: sink.complete,
    }),
  );
}

function pass(failure: Failure, root: CallRun, subscriber: Pick<Downstream, 'next' | 'error' | 'complete'>): void {
  if (!failure.returned) return subscriber.error(failure);
  root.returnedFailure = failure;
  subscriber.next(failure.error);
  subscriber.complete();
}

let isGuarded = false;

/** A fork that reaches a subscriber with no error handler through `switchMap` or its like would end the process. */
function guardProcess(): void {
  if (isGuarded) return;
  isGuarded = true;
  const earlier = config.onUnhandledError;
  config.onUnhandledError = (error: unknown): void => {
    if (Failure.is(error)) reportCallback(guardProcess, ROLE, error.error);
    else if (earlier) earlier(error);
    else throw error;
  };
}
