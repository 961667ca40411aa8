import type { Unsubscribable } from 'rxjs';
import { verdictOf } from '../../classify/verdict.js';
import { isDeadlineError, isPolicyError, raise } from '../../core/errors.js';
import type { Attachment, Execution } from '../../core/execution.js';
import type { Failure } from '../../core/outcome.js';
import { Relay, type Watcher } from '../../core/relay.js';
import type { ShutdownListener } from '../../core/runtime.js';
import { connect, type Downstream, type Next } from '../../core/source.js';
import { discardFailure } from '../../effects/index.js';
import { TooManyWaitingError } from './waiting.error.js';
import { Waiter, WaitingRoom } from './waiting-room.js';

/** The waiting calls of a dependency or of a partition. */
export class Waiting implements ShutdownListener {
  /** Made for the first call that waits. */
  room: WaitingRoom | undefined = undefined;
  /** In a dependency's own state, those of its partitions too. */
  count = 0;

  constructor(
    public max: number,
    readonly whole: Waiting | undefined,
  ) {}

  onShutdown(): void {
    this.room?.admitAll();
  }
}

export function waitForRoom(waiting: Waiting, execution: Execution, next: Next, downstream: Downstream): void {
  const { call } = execution;
  const { runtime, dependency } = call.method;
  // A part of a call that has been admitted must not wait for the room that the call itself takes up.
  if (execution.cancellation || runtime.shuttingDown || execution.attachedOutside(waiting)) {
    call.waits = false;
    return connect(next, execution, downstream);
  }
  const room = (waiting.room ??= new WaitingRoom(runtime.clock, runtime.timers));
  const total = waiting.whole ?? waiting;
  // Another partition's long line must not turn away a call that has nothing to wait for.
  if (total.count >= total.max && !(room.isClear && call.chain.readyInMs(execution) === 0)) {
    const error = raise(() => new TooManyWaitingError(dependency), call.explain(`${total.max} calls may wait`));
    return downstream.error(execution.refuse('too-many-waiting', error));
  }
  call.failOnCancel(downstream);
  new WaitingCall(waiting, room, execution, next, downstream).wait(false);
}

class WaitingCall extends Waiter implements Watcher, Attachment, Unsubscribable {
  readonly inForce = true;
  private current: Execution;
  private isCounted = false;
  /** What the last try failed with. Its body holds a socket until the retry starts or the call leaves. */
  private lastError: unknown = undefined;

  constructor(
    readonly owner: Waiting,
    private readonly room: WaitingRoom,
    private readonly execution: Execution,
    private readonly rest: Next,
    private readonly downstream: Downstream,
  ) {
    super();
    this.current = execution;
  }

  wait(isRetry: boolean): void {
    this.count(true);
    this.downstream.add(this);
    if (this.isCounted) this.room.join(this, isRetry);
  }

  readyInMs(): number {
    return this.execution.call.chain.readyInMs(this.execution);
  }

  admit(): void {
    const { call } = this.execution;
    this.count(false);
    if (call.method.runtime.shuttingDown) call.waits = false;
    this.current = this.execution.fork(this);
    call.resume(() => new Relay(this.downstream, this.current, this).connect(this.rest));
  }

  unsubscribe(): void {
    if (!this.isCounted) return;
    this.room.leave(this);
    this.count(false);
    discardFailure(this.lastError, this.execution.attempt);
  }

  onValue(): void {
    this.room.noteSuccess();
  }

  onFailure(failure: Failure, relay: Relay): Failure {
    const { outcome, error } = failure;
    const { call, attempt } = this.current;
    const verdict = verdictOf(attempt, outcome);
    // A policy that was ready a moment ago may refuse after all. A lack of time does not pass by waiting, and a
    // user's own policy may refuse for ever.
    const wasRefused = !attempt && outcome.kind === 'local' && isPolicyError(error) && !isDeadlineError(error);
    if (verdict === 'success') this.room.noteSuccess();
    else if (verdict === 'failure' || outcome.kind === 'busy' || wasRefused) this.room.noteFailure();
    if (!call.waits || call.cancellation || !(outcome.postponed || wasRefused)) return failure;
    relay.takeOver();
    if (attempt) this.lastError = error;
    // Its deadline starts again when it is admitted.
    call.clearLimit();
    this.wait(call.lastAttempt !== undefined);
    return failure;
  }

  onEnd(): void {
    // Once its result has been heard, and has perhaps begun a pause.
    if (this.room.size > 0) void Promise.resolve().then(() => this.room.admit());
  }

  private count(isWaiting: boolean): void {
    const { owner } = this;
    const { shutdownListeners } = this.execution.call.method.runtime;
    const change = Number(isWaiting) - Number(this.isCounted);
    this.isCounted = isWaiting;
    owner.count += change;
    if (owner.whole) owner.whole.count += change;
    if (isWaiting) shutdownListeners.add(owner);
    else if (this.room.size === 0) shutdownListeners.delete(owner);
  }
}
