import type { Unsubscribable } from 'rxjs';
import { Attempt, type AttemptRunner } from './attempt.js';
import { isPolicyError } from './errors.js';
import type { AttemptEndEvent, EventDetail } from './events.js';
import type { Execution } from './execution.js';
import { type Failure, UNSUBSCRIBED } from './outcome.js';
import { passFailure } from './relay.js';
import { readResult } from './results/value-kinds.js';
import type { ResultSink } from './results/result-kind.js';
import { crash, type Downstream, onSubscribe } from './source.js';
import { runInScope } from './storage.js';

/** The innermost stage of every chain. Each subscription is one attempt, and unsubscribing cancels it. */
export const runBody = onSubscribe((execution, downstream) => {
  const { call } = execution;
  // The call is being ended from further out. An error here would only invite another try.
  if (call.cancellation) return;
  const refusal = call.chain.refuseAttempt(execution);
  if (refusal) return downstream.error(refusal);
  const last = call.lastAttempt;
  const attempt = last?.parked ? last : new Attempt(call, (last?.number ?? 0) + 1);
  runInScope(attempt, start, new BodyRun(execution, attempt, downstream));
});

function start(run: BodyRun): void {
  try {
    run.start();
  } catch (error) {
    run.crash(error);
  }
}

class BodyRun implements AttemptRunner, ResultSink, Unsubscribable {
  private state: 'waiting' | 'answered' | 'over' = 'waiting';
  /** Absent for work that cannot be made to stop, such as a Promise's. */
  private source: Unsubscribable | undefined = undefined;
  /** The failure to give once the body of a cancelled attempt has ended. */
  private heldFailure: Failure | undefined = undefined;
  private isSlowToStop = false;
  private lastValue: unknown = undefined;
  /** A generator has given a value, and its `attempt` event waits for its end. */
  private isStreaming = false;

  constructor(
    readonly execution: Execution,
    readonly attempt: Attempt,
    private readonly downstream: Downstream,
  ) {}

  start(): void {
    const { attempt, execution } = this;
    const { call, parked } = attempt;
    attempt.start(this);
    this.downstream.add(this);
    execution.noteAttempt((call.lastAttempt = attempt));
    call.chain.beforeAttempt(attempt, execution);
    call.starting = false;
    if (parked) return readResult(parked.result, this);
    const fault = call.callable.injectedFault(attempt);
    if (!fault) return this.invoke();
    fault.then(
      () => (attempt.cancellation ? this.complete() : this.invoke()),
      (error: unknown) => this.error(error),
    );
  }

  get closed(): boolean {
    return this.state === 'over' || this.attempt.cancellation !== undefined;
  }

  add(source: Unsubscribable): void {
    this.attempt.heedsCancel = true;
    this.source = source;
  }

  addSlowToStop(source: Unsubscribable): void {
    this.add(source);
    this.isSlowToStop = true;
  }

  resolve(value: unknown): void {
    this.attempt.end();
    this.next(value);
    this.complete();
  }

  next(value: unknown): void {
    if (this.heldFailure) return this.complete();
    if (this.closed) return;
    this.lastValue = value;
    const { idleTimer } = this.attempt;
    idleTimer?.pause();
    if (this.state === 'answered') this.downstream.next(value);
    else this.passFirst(value);
    // A generator says itself when its reader wants more.
    if (idleTimer && !this.attempt.isStream && this.attempt.working) idleTimer.resume();
  }

  error(error: unknown): void {
    if (this.heldFailure) return this.complete();
    this.stop();
    if (!this.closed) this.fail(() => this.attempt.call.method.interpreter.ofError(error, this.attempt));
  }

  complete(): void {
    const { heldFailure } = this;
    this.heldFailure = undefined;
    this.stop();
    if (heldFailure) return this.failWithHeld(heldFailure);
    if (this.closed) return;
    try {
      this.report(undefined);
      this.state = 'over';
      this.downstream.complete();
    } catch (error) {
      this.crash(error);
    }
  }

  onCancel(failure: Failure): void {
    const { attempt } = this;
    const { call } = attempt;
    const { interpreter } = call.method;
    if (
      this.state === 'waiting' &&
      failure !== UNSUBSCRIBED &&
      interpreter.mustSettle(call, () => this.stopHolding())
    ) {
      call.settling = true;
      this.heldFailure = interpreter.ofCancellation(failure, attempt);
      return;
    }
    if (this.source) {
      this.interrupt();
      if (failure.outcome.expired && !this.isSlowToStop) attempt.keepStragglers();
    }
    if (this.state !== 'over') this.fail(() => interpreter.ofCancellation(failure, attempt));
  }

  unsubscribe(): void {
    const { attempt, state } = this;
    if (state === 'over' || attempt.parked) return;
    if (this.heldFailure) return this.abandon();
    if (state === 'waiting') return attempt.cancel(UNSUBSCRIBED);
    // The attempt has answered, so it is not cancelled, and the calls that it started carry on.
    this.state = 'over';
    if (this.isStreaming) this.emitAttemptEvent(undefined);
    attempt.call.method.interpreter.onSubscriberLeft(attempt, this.lastValue);
    this.interrupt();
  }

  private passFirst(value: unknown): void {
    try {
      const failure = this.attempt.call.method.interpreter.ofValue(value, this.attempt);
      this.report(failure, value);
      if (failure) passFailure(failure, this.downstream, this.execution);
      else this.downstream.next(value);
    } catch (error) {
      this.crash(error);
    }
  }

  private stopHolding(): void {
    const { heldFailure } = this;
    if (!heldFailure) return;
    this.heldFailure = undefined;
    if (this.source) this.interrupt();
    this.failWithHeld(heldFailure);
  }

  private failWithHeld(failure: Failure): void {
    const { call } = this.attempt;
    call.settling = false;
    call.resume(() => this.fail(() => failure));
  }

  private abandon(): void {
    this.heldFailure = undefined;
    this.attempt.call.settling = false;
    this.state = 'over';
    if (this.source) this.interrupt();
  }

  private invoke(): void {
    const { attempt } = this;
    const { callable, reader = readResult } = attempt.call;
    try {
      reader(callable.invoke(attempt), this);
    } catch (error) {
      this.error(error);
    }
  }

  private fail(explain: () => Failure): void {
    try {
      const failure = explain();
      this.report(failure);
      this.state = 'over';
      this.downstream.error(failure);
    } catch (error) {
      this.crash(error);
    }
  }

  crash(error: unknown): void {
    this.state = 'over';
    this.stop();
    crash(this.downstream, error);
  }

  private interrupt(): void {
    if (this.isSlowToStop) this.source?.unsubscribe();
    else this.stop();
  }

  private stop(): void {
    this.attempt.end();
    this.source?.unsubscribe();
  }

  /** Tells the policies of the attempt's first result, and the listeners how it went. */
  private report(failure: Failure | undefined, value?: unknown): void {
    if (this.state !== 'waiting') {
      if (this.isStreaming) this.emitAttemptEvent(failure);
      return;
    }
    this.state = 'answered';
    const { attempt } = this;
    if (failure && !attempt.cancellation && !isPolicyError(failure.error)) attempt.call.realFailure = failure;
    attempt.call.chain.afterAttempt(attempt, this.execution, failure, value);
    if (attempt.isStream && attempt.working && !failure) this.isStreaming = true;
    else this.emitAttemptEvent(failure);
  }

  private emitAttemptEvent(failure: Failure | undefined): void {
    const { attempt } = this;
    const { call } = attempt;
    this.isStreaming = false;
    if (!call.reportsTraffic) return;
    const outcome = failure?.outcome.kind ?? 'success';
    const durationMs = call.now() - attempt.startedAt;
    const event: EventDetail<AttemptEndEvent> = { type: 'attempt', attempt: attempt.number, outcome, durationMs };
    call.method.runtime.traffic.emit(call.describe(attempt.isHedge ? { ...event, hedge: true } : event));
  }
}
