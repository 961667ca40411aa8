import type { Observer, Unsubscribable } from 'rxjs';
import type { Execution } from './execution.js';
import { type Failure, UNSUBSCRIBED } from './outcome.js';
import { connect, crash, type Downstream, type Next } from './source.js';

/** What a policy wants to hear of the stages inside it. A stream is judged by its first result. */
export interface Watcher {
  onValue?(value: unknown, relay: Relay): void;
  /** Gives the failure to pass on. If the method returned it as a value, the source may have more to give. */
  onFailure?(failure: Failure, relay: Relay): Failure;
  /** The source completed, failed or was unsubscribed from. It is called once, before anything further out hears of it. */
  onEnd?(failure: Failure | undefined): void;
}

/** Passes a source on, and tells a watcher. It is `tap` and `catchError` in one object, at a fraction of their cost. */
export class Relay implements Downstream, Unsubscribable {
  closed = false;
  private state: 'waiting' | 'answered' | 'taken over' = 'waiting';
  private upstream: Unsubscribable | undefined = undefined;

  constructor(
    readonly downstream: Downstream,
    private readonly execution: Execution,
    private readonly watcher: Watcher,
  ) {
    downstream.add(this);
  }

  connect(next: Next): void {
    if (!this.closed) connect(next, this.execution, this);
  }

  /** For a watcher that answers `downstream` itself. Nothing more is passed on, not even the present result. */
  takeOver(): void {
    this.state = 'taken over';
    this.unsubscribe();
  }

  add(upstream: Unsubscribable): void {
    if (this.closed) upstream.unsubscribe();
    else this.upstream = upstream;
  }

  next(value: unknown): void {
    if (this.closed) return;
    if (this.state !== 'waiting') return this.downstream.next(value);
    this.state = 'answered';
    try {
      const failure = this.execution.call.returnedFailure;
      if (failure && failure.error === value) return this.fail(failure);
      this.watcher.onValue?.(value, this);
      if (this.state === 'answered') this.downstream.next(value);
    } catch (error) {
      crash(this.downstream, error);
    }
  }

  error(error: unknown): void {
    if (this.closed) return;
    try {
      const failure = this.execution.failureOf(error);
      this.close(failure);
      if (this.state === 'waiting') this.fail(failure);
      else this.downstream.error(failure);
    } catch (cause) {
      crash(this.downstream, cause);
    }
  }

  complete(): void {
    if (this.closed) return;
    try {
      this.close(undefined);
      this.downstream.complete();
    } catch (error) {
      crash(this.downstream, error);
    }
  }

  unsubscribe(): void {
    if (!this.closed) this.close(UNSUBSCRIBED);
  }

  private fail(failure: Failure): void {
    const passed = this.watcher.onFailure?.(failure, this) ?? failure;
    if (this.state !== 'taken over') passFailure(passed, this.downstream, this.execution);
  }

  private close(failure: Failure | undefined): void {
    this.closed = true;
    this.upstream?.unsubscribe();
    this.watcher.onEnd?.(failure);
  }
}

/** A failure that the method returned stays a value, so that a stream can go on after it. */
export function passFailure(failure: Failure, downstream: Observer<unknown>, { call }: Execution): void {
  if (!failure.returned) return downstream.error(failure);
  call.returnedFailure = failure;
  downstream.next(failure.error);
}

/** Ends a stage with the failure of an earlier attempt, whose source is gone and so cannot complete it. */
export function giveUp(failure: Failure, downstream: Downstream, execution: Execution): void {
  passFailure(failure, downstream, execution);
  downstream.complete();
}
