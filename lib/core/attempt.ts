import type { Call } from './call.js';
import type { Execution } from './execution.js';
import type { Failure } from './outcome.js';
import { Scope } from './scope.js';

/**
 * Work can run on unseen after its attempt has ended: a branch of a `Promise.all` that failed, or the Promise behind
 * an Observable that timed out. For this long such a straggler still belongs to its attempt.
 */
export const STRAGGLERS_MS = 30_000;

/** Times the wait for an attempt's next value. It is paused when one comes, and resumed when another is wanted. */
export interface IdleTimer {
  pause(): void;
  resume(): void;
}

export interface AttemptRunner {
  readonly execution: Execution;
  onCancel(failure: Failure): void;
}

/** One run of the method's body, until the body really stops. A call may have several at once. */
export class Attempt extends Scope {
  startedAt = 0;
  override heedsCancel = false;
  /** A retry has taken its place. */
  superseded = false;
  /** Its body is an async generator, which is judged by how it ends. */
  isStream = false;
  /** It runs beside an earlier attempt, and not in its place. */
  isHedge?: boolean;
  idleTimer: IdleTimer | undefined = undefined;
  /** Its shadow, in `observe` mode. Only registry/shadow.ts reads it. */
  shadow?: object;
  /** What the body returned, while it waits for a first subscriber to carry the attempt on. */
  parked: { readonly result: unknown; readonly execution: Execution } | undefined = undefined;

  private resultSeenAt: number | undefined = undefined;
  private runner: AttemptRunner | undefined = undefined;
  private endListeners: (() => void)[] | undefined = undefined;
  private stragglersUntil: number | undefined = undefined;

  constructor(
    readonly call: Call,
    readonly number: number,
  ) {
    super();
    this.highestAttempt = number;
  }

  get kind(): 'attempt' {
    return 'attempt';
  }

  override get live(): boolean {
    return !this.ended || (this.stragglersUntil !== undefined && this.call.now() < this.stragglersUntil);
  }

  /** The real work is going on. A Promise's may do so after the attempt was cancelled. */
  get working(): boolean {
    return this.runner !== undefined;
  }

  /** When its first result came. The policies that judge that result share one reading of the clock. */
  get resultAt(): number {
    return (this.resultSeenAt ??= this.call.now());
  }

  get execution(): Execution | undefined {
    return this.runner?.execution;
  }

  start(runner: AttemptRunner): void {
    this.runner = runner;
    this.parked = undefined;
    this.resultSeenAt = undefined;
    this.startedAt = this.call.now();
    this.open(this.call);
  }

  /** Takes the attempt out of its call without ending it, since its body has run and may have started work. */
  park(result: unknown): void {
    this.parked = { result, execution: this.runner?.execution as Execution };
    this.runner = undefined;
    this.idleTimer?.pause();
    this.clearLimit();
    this.unlink();
  }

  /** Calls the listener when the real work ends. */
  whenEnded(listener: () => void): void {
    (this.endListeners ??= []).push(listener);
  }

  keepStragglers(): void {
    this.stragglersUntil = this.call.now() + STRAGGLERS_MS;
  }

  /** For a retry. The stragglers keep this attempt's idempotency keys, and lose its deadline once its body settles. */
  supersede(): void {
    if (!this.live) this.forgetCancellation();
    this.superseded = true;
    this.keepStragglers();
  }

  override end(): void {
    super.end();
    if (this.superseded) this.forgetCancellation();
    this.runner = undefined;
    this.endListeners?.splice(0).forEach((listener) => listener());
  }

  protected override get lastRealFailure(): Failure | undefined {
    return this.call.realFailure;
  }

  protected override timeOut(): void {
    const { call } = this;
    call.resume(() => {
      call.chain.onTimeout(call, this);
      this.expire(call.method, 'the attempt’s deadline');
    });
  }

  protected override onCancel(failure: Failure): void {
    const { runner } = this;
    if (runner) this.call.resume(() => runner.onCancel(failure));
  }
}

export function isAttempt(scope: Scope | undefined): scope is Attempt {
  return scope?.kind === 'attempt';
}
