import type { Attempt, IdleTimer } from '../../core/attempt.js';
import type { EventDetail } from '../../core/events.js';
import { Failure } from '../../core/outcome.js';
import { Scope } from '../../core/scope.js';
import type { DeadlineEvent } from './deadline.events.js';

/**
 * Limits the wait for each of an attempt's values. It is a scope of its own, outside the tree, since a limit on the
 * attempt would be passed on to the next service as the time for the whole stream.
 */
export class Watchdog extends Scope implements IdleTimer {
  private watching: 'first' | 'idle' = 'first';

  constructor(
    private readonly attempt: Attempt,
    firstMs: number | undefined,
    private readonly idleMs: number | undefined,
  ) {
    super();
    this.depth = attempt.depth;
    this.watch(firstMs);
    attempt.whenEnded(() => this.pause());
  }

  get kind(): 'marker' {
    return 'marker';
  }

  pause(): void {
    this.clearLimit();
  }

  resume(): void {
    this.watching = 'idle';
    this.watch(this.idleMs);
  }

  protected override timeOut(): void {
    const { attempt, limit: expired } = this;
    const { call } = attempt;
    if (attempt.cancellation) return;
    const event: EventDetail<DeadlineEvent> = { type: 'deadline', limit: this.watching, ms: expired?.ms ?? 0 };
    call.emit(event);
    const error = attempt.deadlineError(call.method, `${event.limit}Ms of ${event.ms} ms`);
    call.resume(() => attempt.cancel(new Failure(error, { kind: 'unknown', expired })));
  }

  private watch(ms: number | undefined): void {
    const { call } = this.attempt;
    if (ms !== undefined) this.setLimit(ms, 'declared', call.method.timers, call.now());
  }
}
