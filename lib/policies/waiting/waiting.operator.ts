import {
  isPolicyError,
  type PolicyExecution,
  type PolicyFailure,
  type PolicyRun,
  type PolicyWatcher,
  PRIORITIES,
  QueuedCall,
  ShuttingDownError,
} from '../../core/contract.js';
import { TooManyWaitingError } from './waiting.error.js';
import { type Guest, WaitingRoom } from './waiting-room.js';

const NO_WAIT = { wait: false };

/** The waiting calls of a dependency or of a partition. */
export class Waiting {
  /** Made for the first call that waits. */
  room: WaitingRoom | undefined = undefined;
  /** In a dependency's own state, those of its partitions too. */
  count = 0;

  constructor(
    public max: number,
    readonly whole: Waiting | undefined,
  ) {}
}

export function waitForRoom(call: PolicyExecution<Waiting>): void {
  const { runtime, state: waiting } = call;
  // A part of a call that has been admitted must not wait for the room that the call itself takes up.
  if (call.cancellation || call.enclosing()) {
    call.passOn(NO_WAIT);
    return void call.proceed();
  }
  const room = (waiting.room ??= new WaitingRoom(runtime.clock, runtime.timers));
  // A last flush still runs. It is handed back only if it would have to wait.
  if (runtime.shuttingDown) return void call.proceed(new WaitingCall(call, room));
  const total = waiting.whole ?? waiting;
  // Another partition's long line must not turn away a call that has nothing to wait for.
  if (total.count >= total.max && !(room.isClear && call.readyInMs() === 0)) {
    const error = call.explain(() => new TooManyWaitingError(call.dependency), `${total.max} calls may wait`);
    return call.fail(call.refusal('too-many-waiting', error));
  }
  new WaitingCall(call, room).wait(false);
}

class WaitingCall extends QueuedCall<Waiting> implements Guest, PolicyWatcher {
  private isCounted = false;
  private isFlowing = false;
  /** The last try. The body of its failure holds a socket until the retry starts or the call leaves. */
  private last: { readonly run: PolicyRun; readonly failure: PolicyFailure } | undefined = undefined;

  constructor(
    call: PolicyExecution<Waiting>,
    private readonly room: WaitingRoom,
  ) {
    // A stream holds its room until its reader's calls are done, so they go ahead of those that wait for that room.
    super(call, 1, !call.isStream && room.streams.get(call.caller ?? room) ? 0 : 1 + PRIORITIES.indexOf(call.priority));
  }

  wait(isRetry: boolean): void {
    this.count(true);
    this.waitFor(Infinity);
    if (this.isCounted) this.room.join(this, isRetry);
  }

  readyInMs(): number {
    return this.call.readyInMs();
  }

  admit(): void {
    const { call } = this;
    this.stopWaiting();
    this.count(false);
    call.resume(() => (call.runtime.shuttingDown ? this.onWake() : call.proceed(this)));
  }

  standAside(ms: number): void {
    this.call.after(ms, () => this.room.join(this, true));
  }

  onValue(): void {
    this.room.noteSuccess();
    if (this.call.isStream) this.setFlowing(true);
  }

  onFailure(failure: PolicyFailure, run: PolicyRun): PolicyFailure {
    const { outcome, error } = failure;
    const { call, room } = this;
    const verdict = run.verdictOn(failure);
    // A policy that was ready a moment ago may refuse after all. A lack of time does not pass by waiting, and a
    // user's own error may come for ever.
    const isRefusal = outcome.kind === 'local' && isPolicyError(error) && error.code !== 'DEADLINE_EXCEEDED';
    const wasRefused = isRefusal && !run.attempt;
    if (verdict === 'success') room.noteSuccess();
    else if (verdict === 'failure' || outcome.kind === 'busy' || wasRefused) room.noteFailure();
    if (!call.values.wait || call.cancellation || !(outcome.postponed || wasRefused)) return failure;
    run.takeOver();
    if (run.attempt) this.last = { run, failure };
    this.wait(call.attemptNumber > 1);
    return failure;
  }

  onEnd(): void {
    this.setFlowing(false);
    // Once its result has been heard, and has perhaps begun a pause.
    if (this.room.size > 0) void Promise.resolve().then(() => this.room.admit());
  }

  protected onLeft(): void {
    if (!this.isCounted) return;
    this.room.leave(this);
    this.count(false);
    this.last?.run.discard(this.last.failure);
  }

  /** Shutdown has begun. The failure is not final, so that a calling service may try another replica. */
  protected onWake(): void {
    const { call } = this;
    this.count(true);
    this.onLeft();
    const error = call.explain(() => new ShuttingDownError(call.dependency), 'it was waiting when shutdown began');
    call.fail(call.refusal('shutting-down', error, { final: false }));
  }

  private setFlowing(isFlowing: boolean): void {
    if (isFlowing === this.isFlowing) return;
    const { streams } = this.room;
    const { caller = this.room } = this.call;
    this.isFlowing = isFlowing;
    streams.set(caller, (streams.get(caller) ?? 0) + (isFlowing ? 1 : -1));
  }

  private count(isWaiting: boolean): void {
    const { state } = this.call;
    const change = Number(isWaiting) - Number(this.isCounted);
    this.isCounted = isWaiting;
    state.count += change;
    if (state.whole) state.whole.count += change;
  }
}
