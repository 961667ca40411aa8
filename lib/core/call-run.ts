import type { Observer, Unsubscribable } from 'rxjs';
import { onShallowStack } from '../support/trampoline.js';
import { isAttempt } from './attempt.js';
import type { Call } from './call.js';
import { isDeadlineError, isPolicyError } from './errors.js';
import { Execution } from './execution.js';
import { type Failure, UNSUBSCRIBED } from './outcome.js';
import { connect, crash, type Downstream } from './source.js';
import { activeScope, scopeStorage } from './storage.js';

/** One call on its way through its method's chain. The caller gets plain values and the user's own errors. */
export class CallRun implements Downstream, Unsubscribable {
  closed = false;
  private readonly execution: Execution;
  private upstream: Unsubscribable | undefined = undefined;
  private answered = false;
  private failure: Failure | undefined = undefined;

  constructor(
    private readonly call: Call,
    private readonly caller: Observer<unknown>,
  ) {
    this.execution = new Execution(call);
  }

  start(): void {
    onShallowStack(CallRun.begin, this);
  }

  private static begin(run: CallRun): void {
    run.begin();
  }

  private begin(): void {
    if (this.closed) return;
    const { call } = this;
    try {
      const context = scopeStorage.getStore();
      call.leftBehind = isAttempt(context) && !context.working;
      call.open(context && activeScope());
      call.callable.prepare(call);
      call.starting = true;
      connect(call.chain.run, this.execution, this);
    } catch (error) {
      crash(this, error);
    }
    call.starting = false;
  }

  add(upstream: Unsubscribable): void {
    if (this.closed) upstream.unsubscribe();
    else this.upstream = upstream;
  }

  next(value: unknown): void {
    if (this.closed) return;
    const failure = this.call.returnedFailure;
    if (!this.answered && failure && failure.error === value) this.noteFailure(failure);
    this.answered = true;
    this.caller.next(value);
  }

  error(error: unknown): void {
    if (this.closed) return;
    const failure = this.execution.failureOf(error);
    this.noteFailure(failure);
    this.finish();
    this.caller.error(failure.error);
    this.call.dropData();
  }

  complete(): void {
    if (this.closed) return;
    this.finish();
    this.caller.complete();
    this.call.dropData();
  }

  unsubscribe(): void {
    const { call } = this;
    if (this.closed) return;
    // The call starts again for its first subscriber.
    if (call.lastAttempt?.parked) return this.close();
    if (!this.answered) call.cancel((this.failure = UNSUBSCRIBED));
    if (this.closed) return;
    this.finish();
    call.dropData();
  }

  private noteFailure(failure: Failure): void {
    this.failure = failure;
    if (failure.outcome.kind !== 'cancelled') this.call.method.interpreter.passUp(failure, this.call);
  }

  private close(): void {
    this.closed = true;
    this.upstream?.unsubscribe();
    this.call.end();
    this.call.states?.release();
  }

  private finish(): void {
    const { call } = this;
    this.close();
    if (!call.reportsTraffic) return;
    const durationMs = call.now() - call.startedAt;
    call.method.runtime.traffic.emit(
      call.describe({ type: 'call', outcome: outcomeOf(call, this.failure), durationMs }),
    );
  }
}

function outcomeOf(call: Call, failure: Failure | undefined): string {
  if (!failure) return call.answeredBy ?? 'success';
  const { error, outcome } = failure;
  if (isPolicyError(error)) return isDeadlineError(error) ? 'deadline' : error.code.toLowerCase().replaceAll('_', '-');
  if (outcome.kind === 'cancelled') return 'cancelled';
  return outcome.kind === 'answered' ? 'rejected' : 'failure';
}
