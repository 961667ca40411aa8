import type { Unsubscribable } from 'rxjs';
import { runCallback } from '../support/user-callback.js';
import { Attempt, type AttemptRunner } from './attempt.js';
import type { CallRun } from './call-run.js';
import { isPolicyError } from './errors.js';
import type { Execution } from './execution.js';
import { bug } from './frame.js';
import { type Failure, UNSUBSCRIBED } from './outcome.js';
import { refuseRepeat } from './repeat.js';
import type { Pull } from './results/demand.js';
import type { ResultSink } from './results/value-kind.js';
import { readResult } from './results/value-kinds.js';
import type { PolicyRun, PolicyStage } from './stage.js';
import { runInScope } from './storage.js';

/** The innermost stage of every chain. Each run of it is one attempt, and stopping the run cancels that. */
export const bodyStage: PolicyStage = {
  run(given): void {
    const frame = given as Execution;
    const { root } = frame;
    const { call, lastAttempt, parked } = root;
    // The call is being ended from further out. An error here would only invite another try.
    if (call.cancellation) return;
    let refusal = call.starting ? undefined : lastCheck(frame);
    if ((lastAttempt ?? root.lastDetached ?? root.hasForeignWrite) && !parked)
      refusal ??= refuseRepeat(root, frame.target);
    if (refusal) return frame.fail(refusal);
    const attempt = lastAttempt && parked ? lastAttempt : new Attempt(call, (lastAttempt?.number ?? 0) + 1);
    runInScope(attempt, new BodyRun(frame, root, attempt));
  },
};

/** Outermost first. */
function lastCheck(run: Execution): Failure | undefined {
  return (run.owner && lastCheck(run.owner)) ?? run.watcher?.lastCheck?.(run);
}

class BodyRun implements AttemptRunner, ResultSink, Unsubscribable {
  /** It is `streaming` from a generator's first value, since its `attempt` event waits for its end. */
  private state: 'waiting' | 'answered' | 'streaming' | 'over' = 'waiting';
  /** How to stop the work, unless nothing can, as with a Promise's. Work that `lingers` goes on for a while after that. */
  private source: Unsubscribable | undefined = undefined;
  private lingers = false;
  /** The failure to give once the body of a cancelled attempt has ended. */
  private heldFailure: Failure | undefined = undefined;
  private lastValue: unknown = undefined;

  constructor(
    private readonly frame: Execution,
    private readonly root: CallRun,
    readonly attempt: Attempt,
  ) {}

  start(): void {
    const { attempt, frame, root } = this;
    const { parked, lastAttempt, cleared } = root;
    try {
      root.parked = root.cleared = undefined;
      root.openAttempts++;
      root.lastAttempt = attempt;
      attempt.target = frame.target;
      attempt.start(this);
      frame.upstream = this;
      if (lastAttempt && !parked)
        root.interpreter.rule.onRepeat(attempt, cleared?.attempt ?? lastAttempt, cleared?.failure);
      for (let run: Execution | undefined = frame; run; run = run.owner) {
        run.attempt = attempt;
        run.watcher?.onAttempt?.(attempt, run);
      }
      attempt.call.starting = false;
      if (parked) return readResult(parked.result, this);
      const fault = root.faults?.fault?.(attempt);
      if (!fault) return this.invoke(undefined);
      fault.then(
        (change) => (attempt.cancellation ? this.complete() : this.invoke(change)),
        (error: unknown) => this.error(error),
      );
    } catch (error) {
      this.crash(error);
    }
  }

  get closed(): boolean {
    return this.state === 'over' || this.attempt.cancellation !== undefined;
  }

  get demand(): Pull | undefined {
    return this.root.demand;
  }

  runOf(state: unknown): PolicyRun | undefined {
    let run = this.frame;
    while (run.owner && run.owner.state !== state) run = run.owner;
    return run.watcher && run;
  }

  waitOn(subscription: Unsubscribable, lingers = false): void {
    this.attempt.heedsCancel = true;
    this.source = subscription;
    this.lingers = lingers;
  }

  park(result: unknown): void {
    this.attempt.suspend();
    this.root.parked = { result };
    this.finish();
  }

  resolve(value: unknown): void {
    const { attempt } = this;
    if (attempt.flowListeners) attempt.noteFlow(false);
    attempt.end();
    if (this.state === 'waiting' && !attempt.cancellation) return this.passFirst(value, true);
    for (let run: Execution | undefined = this.frame; run; run = run.owner) {
      const { watcher } = run;
      if (watcher?.onLateValue) runCallback('A policy’s onLateValue', () => watcher.onLateValue?.(value), watcher);
    }
    this.complete();
  }

  next(value: unknown): void {
    const { attempt } = this;
    if (this.heldFailure) return this.complete();
    if (this.closed) return;
    this.lastValue = value;
    if (attempt.flowListeners) attempt.noteFlow(false);
    if (this.state === 'waiting') this.passFirst(value, false);
    else this.frame.give(value, false);
    // A generator says itself when its reader wants more.
    if (attempt.flowListeners && !attempt.isStream) attempt.noteFlow(true);
  }

  error(error: unknown): void {
    if (this.heldFailure) return this.complete();
    this.stop();
    if (!this.closed) this.fail(() => this.root.interpreter.ofError(error, this.attempt));
  }

  complete(): void {
    const { heldFailure } = this;
    this.heldFailure = undefined;
    this.stop();
    if (heldFailure) return this.failWithHeld(heldFailure);
    if (this.closed) return;
    this.report(undefined);
    this.finish();
    this.frame.complete();
  }

  onCancel(failure: Failure): void {
    const { attempt, root, source } = this;
    const { interpreter } = root;
    if (
      this.state === 'waiting' &&
      failure !== UNSUBSCRIBED &&
      interpreter.mustSettle(attempt.call, () => this.stopHolding())
    ) {
      root.settling = true;
      this.heldFailure = interpreter.ofCancellation(failure, attempt);
      return;
    }
    this.interrupt();
    if (source && !this.lingers && failure.outcome.expired) attempt.keepStragglers();
    if (this.state !== 'over') this.fail(() => interpreter.ofCancellation(failure, attempt));
  }

  unsubscribe(): void {
    const { attempt, root, state } = this;
    if (state === 'over') return;
    if (this.heldFailure) {
      this.heldFailure = undefined;
      root.settling = false;
    } else if (state === 'waiting') return attempt.cancel(UNSUBSCRIBED);
    else {
      if (state === 'streaming') this.report(undefined);
      // The attempt has answered, so the calls that it started carry on, unless it is stuck on them for its next value.
      if (attempt.isStream && root.demand?.wasLeftWaiting) {
        this.finish();
        return attempt.cancel(UNSUBSCRIBED);
      }
      root.interpreter.onSubscriberLeft(attempt, this.lastValue);
    }
    this.finish();
    this.interrupt();
  }

  private invoke(change: ((result: unknown) => unknown) | undefined): void {
    const { callable, reader = readResult } = this.root;
    try {
      const result = callable.invoke(this.attempt);
      reader(change ? change(result) : result, this);
    } catch (error) {
      this.error(error);
    }
  }

  private passFirst(value: unknown, isLast: boolean): void {
    const { root, frame } = this;
    try {
      const failure = root.interpreter.ofValue(value, this.attempt);
      this.report(failure);
      if (failure) root.returnedFailure = failure;
    } catch (error) {
      return this.crash(error);
    }
    if (isLast) this.finish();
    frame.give(value, isLast);
  }

  private stopHolding(): void {
    const { heldFailure } = this;
    if (!heldFailure) return;
    this.heldFailure = undefined;
    this.interrupt();
    this.failWithHeld(heldFailure);
  }

  private failWithHeld(failure: Failure): void {
    const { root } = this;
    const { call } = root;
    root.settling = false;
    call.resume(() => this.fail(() => failure));
    if (call.cancellation) root.onCancel(call.cancellation);
  }

  private fail(explain: () => Failure): void {
    try {
      const failure = explain();
      this.report(failure);
      this.finish();
      this.frame.error(failure);
    } catch (error) {
      this.crash(error);
    }
  }

  private crash(error: unknown): void {
    this.finish();
    this.stop();
    this.frame.error(bug(error));
  }

  /** It has nothing more to tell its frame. */
  private finish(): void {
    if (this.state !== 'over') this.root.openAttempts--;
    this.state = 'over';
    this.frame.upstream = undefined;
  }

  private interrupt(): void {
    if (this.lingers) this.source?.unsubscribe();
    else if (this.source) this.stop();
  }

  private stop(): void {
    this.attempt.end();
    this.source?.unsubscribe();
  }

  /** Notes the attempt's first result, or the end of its stream, and tells the listeners how it went. */
  private report(failure: Failure | undefined): void {
    const { attempt, root, state } = this;
    const { call } = attempt;
    if (failure || state === 'waiting') root.lastFailure = failure;
    if (state === 'answered') return;
    const isFirst = state === 'waiting';
    if (isFirst && failure && !attempt.cancellation && !isPolicyError(failure.error)) call.realFailure = failure;
    this.state = isFirst && attempt.isStream && attempt.working && !failure ? 'streaming' : 'answered';
    const { runtime, isShadow } = call.method;
    if (isFirst && !isShadow)
      root.timing.noteAttempt((attempt.isStream ? call.now() : attempt.resultAt) - attempt.startedAt, failure?.outcome);
    if (this.state === 'streaming' || !runtime.traffic.hasListeners || isShadow) return;
    const outcome = failure?.outcome.kind ?? 'success';
    const event = { type: 'attempt', attempt: attempt.number, outcome, durationMs: call.now() - attempt.startedAt };
    runtime.traffic.emit(root.describe({ ...event, ...attempt.labels }, this.frame.states));
  }
}
