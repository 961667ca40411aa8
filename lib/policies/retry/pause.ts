import type { Unsubscribable } from 'rxjs';
import type { Execution } from '../../core/execution.js';
import { giveUp } from '../../core/relay.js';
import type { ShutdownListener } from '../../core/runtime.js';
import type { Downstream } from '../../core/source.js';
import type { Timer, TimerTarget } from '../../support/timers.js';
import type { FailedTry } from './failed-try.js';

/** The wait between two tries. */
export class Backoff implements ShutdownListener, TimerTarget, Unsubscribable {
  private timer: Timer | undefined = undefined;

  constructor(
    private readonly execution: Execution,
    private readonly downstream: Downstream,
    private readonly failed: FailedTry,
    private readonly retry: () => void,
  ) {}

  start(delayMs: number, canBeSkipped = true): void {
    const { runtime } = this.execution.call.method;
    runtime.shutdownListeners.add(this);
    if (canBeSkipped && runtime.skipBackoff) void Promise.resolve().then(() => this.onTimer());
    else this.timer = runtime.timers.set(delayMs, this);
    this.downstream.add(this);
  }

  onTimer(): void {
    if (this.wake()) this.execution.call.resume(this.retry);
  }

  onShutdown(): void {
    const { execution } = this;
    this.wake();
    execution.call.resume(() => giveUp(this.failed.failure, this.downstream, execution));
  }

  unsubscribe(): void {
    if (this.wake()) this.failed.discard();
  }

  /** Ends the wait, and says whether it was still going on. */
  private wake(): boolean {
    this.timer?.cancel();
    return this.execution.call.method.runtime.shutdownListeners.delete(this);
  }
}
