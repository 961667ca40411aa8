import { reportCallback, runCallback } from '../support/user-callback.js';
import type { Call } from './call.js';
import type { Failure, Outcome, Verdict } from './outcome.js';
import { Scope } from './scope.js';
import type { PolicyAttempt, PolicyRun } from './stage.js';

/**
 * Work can run on unseen after its attempt has ended: a branch of a `Promise.all` that failed, or the Promise behind
 * an Observable that timed out. For this long such a straggler still belongs to its attempt.
 */
export const STRAGGLERS_MS = 30_000;

const LISTENER = 'A policy’s listener';

export interface AttemptRunner {
  /** The run that the attempt is in, of the policy that has this state and is watching. */
  runOf(state: unknown): PolicyRun | undefined;
  onCancel(failure: Failure): void;
}

/** One run of the method's body, until the body really stops. A call may have several at once. */
export class Attempt extends Scope implements PolicyAttempt {
  startedAt = 0;
  override heedsCancel = false;
  /** A repeat has taken its place. */
  superseded = false;
  isStream = false;
  working = false;
  override target: string | undefined = undefined;
  labels: object | undefined = undefined;
  runner: AttemptRunner | undefined = undefined;
  flowListeners: ((isAwaited: boolean) => void)[] | undefined = undefined;

  private resultSeenAt: number | undefined = undefined;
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

  /** The policies that judge its first result share one reading of the clock. */
  get resultAt(): number {
    return (this.resultSeenAt ??= this.call.method.runtime.clock.now());
  }

  /** Without a caller's header, or anyone could change a policy's judgement by sending short deadlines. */
  get allowedMs(): number {
    const ownMs = Math.min(this.limit?.ms ?? Infinity, this.call.limit?.ms ?? Infinity);
    if (ownMs < Infinity) return ownMs;
    const inherited = this.call.bindingLimit;
    return inherited && inherited.source !== 'caller' ? inherited.ms : Infinity;
  }

  start(runner: AttemptRunner): void {
    const { call } = this;
    this.runner = runner;
    this.working = true;
    this.resultSeenAt = undefined;
    this.startedAt = call.starting ? call.startedAt : call.now();
    this.open(call);
  }

  /** Takes the attempt out of its call without ending it, since its body has run and may have started work. */
  suspend(): void {
    this.noteFlow(false);
    this.runner = this.flowListeners = undefined;
    this.working = false;
    this.clearLimit();
    this.linkTo(undefined);
  }

  whenEnded(listener: () => void): void {
    (this.endListeners ??= []).push(listener);
  }

  watchFlow(listener: (isAwaited: boolean) => void): void {
    (this.flowListeners ??= []).push(listener);
  }

  noteFlow(isAwaited: boolean): void {
    for (const listener of this.flowListeners ?? []) {
      try {
        listener(isAwaited);
      } catch (error) {
        reportCallback(listener, LISTENER, error);
      }
    }
  }

  keepStragglers(): void {
    this.stragglersUntil = this.call.now() + STRAGGLERS_MS;
  }

  /** For a repeat. The stragglers keep this attempt's idempotency keys, and lose its deadline once its body settles. */
  supersede(): void {
    if (!this.live) this.forgetCancellation();
    this.superseded = true;
    this.keepStragglers();
  }

  override end(): void {
    super.end();
    if (this.superseded) this.forgetCancellation();
    // An array that V8 has allocated as old would keep the whole call alive.
    if (this.flowListeners) this.flowListeners.length = 0;
    this.runner = this.flowListeners = undefined;
    this.working = false;
    this.endListeners?.splice(0).forEach((listener) => runCallback(LISTENER, listener));
  }

  verdictOn(outcome: Outcome): Verdict {
    const { kind } = outcome;
    if (!this.wasFairTrial(outcome)) return 'neutral';
    if (kind === 'answered') return 'success';
    return kind === 'refused' || kind === 'unavailable' || kind === 'unknown' ? 'failure' : 'neutral';
  }

  /** Whether the dependency was really asked, and had time to answer. */
  wasFairTrial({ blameless, kind, expired }: Outcome): boolean {
    // Anyone could otherwise open a circuit by sending short deadlines.
    if (blameless || kind === 'local' || kind === 'cancelled' || expired?.source === 'caller') return false;
    // Its own attempt timeout, or a nested call's deadline.
    if (!expired || expired.depth >= this.depth) return true;
    const declared = this.call.closest(hasDeclaredLimit)?.limit;
    return declared !== undefined && expired.expiresAt - this.startedAt >= declared.ms / 2;
  }

  protected override get lastRealFailure(): Failure | undefined {
    return this.call.realFailure;
  }

  protected override onCancel(failure: Failure): void {
    const { runner } = this;
    if (runner) this.call.resume(() => runner.onCancel(failure));
  }
}

const hasDeclaredLimit = (scope: Scope): boolean => scope.limit?.source === 'declared';

export function isAttempt(scope: Scope | undefined): scope is Attempt {
  return scope?.kind === 'attempt';
}
