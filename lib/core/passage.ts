import type { Attempt } from './attempt.js';
import { Call, type CallRunner } from './call.js';
import { type CallerDeadlineEvent, type EventDetail, withSource } from './events.js';
import type { Frame, Root } from './frame.js';
import type { Interpreter } from './interpreter.js';
import type { Method } from './method.js';
import type { Failure } from './outcome.js';
import type { PolicyStates } from './policy.js';
import type { LimitOwner } from './scope.js';
import { Timing } from './timing.js';

/** An attempt that the repeat rule has let be repeated. */
export interface Cleared {
  readonly attempt: Attempt;
  readonly failure: Failure;
}

/** A subscription to the rest of the chain. It may outlast the call's own caller. */
export interface OpenFork {
  readonly run: Frame;
  /** It was subscribed to before the policy replied, so it is no part of that reply. */
  readonly isAside: boolean;
  /** Moves the subscriber to a call of its own, whose body has returned this already. */
  moveOut(result: unknown): void;
}

/** What the frames of one call share, and what becomes of them when the call is cancelled. */
export abstract class Passage implements Root, CallRunner {
  readonly call: Call;
  interpreter!: Interpreter;
  states: PolicyStates | undefined = undefined;
  first: Frame | undefined = undefined;
  returnedFailure: Failure | undefined = undefined;
  kept: Map<unknown, unknown> | undefined = undefined;

  /** The attempt that started last. */
  lastAttempt: Attempt | undefined = undefined;
  /** The first result of the attempt that gave one last, unless that was a value. */
  lastFailure: Failure | undefined = undefined;
  /** The frames of its attempts that are open. */
  openAttempts = 0;
  cleared: Cleared | undefined = undefined;
  /** What the body returned, while that waits for a first subscriber to carry its attempt on. */
  parked: { readonly result: unknown } | undefined = undefined;

  limitUsers = 0;
  /** The frame that limited the call last. */
  limiter: (Frame & LimitOwner) | undefined = undefined;
  /** Its attempt has been cancelled, but the call fails only once the body has ended. */
  settling = false;
  /** The frame that is answering in the method's place. Only a limit further out can cut that short. */
  substitute: Frame | undefined = undefined;

  forks: Set<OpenFork> | undefined = undefined;
  /** The call that was last detached from this one. */
  lastDetached: Passage | undefined = undefined;
  /** Work that was done for it in another call, detached or joined, may have written. */
  hasForeignWrite = false;

  constructor(method: Method, instance: unknown, args: unknown[]) {
    this.call = new Call(method, instance, args);
  }

  /** One tenant's latency says nothing of another's. */
  get timing(): Timing {
    const { states } = this;
    return states?.partition === undefined ? this.call.method.timing : (states.timing ??= new Timing());
  }

  /** Counts another call's writes as its own, and so as those of the work around it, since that call worked for it. */
  absorb(other: Passage | undefined): void {
    if (!other || other === this || this.hasForeignWrite) return;
    other.absorb(other.lastDetached);
    if (this.interpreter.rule.mayWrite(other.call)) this.noteForeignWrite();
  }

  noteForeignWrite(): void {
    if (this.hasForeignWrite || this.call.method.isShadow) return;
    this.hasForeignWrite = true;
    this.interpreter.rule.noteForeignWrite(this.call);
  }

  /** Whether the call has been cancelled in a way that ends a frame at this depth. */
  isCancelledAt(depth: number): boolean {
    const { cancellation } = this.call;
    return cancellation !== undefined && depth >= this.reachOf(cancellation);
  }

  /** Listeners run in the caller's async context, so that they find its span or request id. */
  emit(detail: object, states = this.states): void {
    const { call } = this;
    call.resume(() => call.method.runtime.events.emit(this.describe(detail, states)));
  }

  describe(detail: object, states = this.states): ReturnType<typeof withSource> {
    const { dependency, label, isShadow } = this.call.method;
    return withSource(Object.assign({ method: label }, detail), dependency, states?.partition, isShadow);
  }

  /** A limit ends with the frames that set it, so a call that comes by again gets a new one. */
  dropUnusedLimit(): void {
    if (this.limitUsers > 0 || !this.limiter || this.first?.closed || this.call.cancellation) return;
    this.call.clearLimit();
    this.limiter = undefined;
  }

  /** For a frame that goes on after the call's own limit, which is further in, has run out. */
  renewFor({ step }: Frame): void {
    const { call } = this;
    if (!call.cancellation || this.settling || this.isCancelledAt(step.depth)) return;
    this.limiter = undefined;
    call.renew();
  }

  reportCancel({ outcome: { expired, kind } }: Failure): void {
    if (!expired || expired.source === 'declared' || kind === 'cancelled' || this.call.method.isShadow) return;
    if (this.substitute?.closed === false) return;
    this.emit({ type: 'caller-deadline', ms: expired.ms } satisfies EventDetail<CallerDeadlineEvent>);
  }

  /** The running attempts have failed through their stages. This ends whatever else the call is waiting on. */
  onCancel(failure: Failure): void {
    const { call, first } = this;
    if (this.settling || !first || call.cancellation !== failure) return;
    this.absorb(this.lastDetached);
    const outermost = this.reachOf(failure);
    const forks = [...(this.forks ?? [])].map(({ run }) => run);
    call.resume(() => [...forks, first].forEach((frame) => this.failOutwards(frame, failure, outermost)));
    if (first.closed || this.substitute || call.cancellation !== failure || outermost === 0) return;
    this.renewFor(first);
    if (call.cancellation) this.onCancel(call.cancellation);
  }

  /** The depth of the outermost frame that a cancellation ends. The call's own limit spares the policies outside it. */
  private reachOf({ outcome }: Failure): number {
    const { limiter, call } = this;
    return limiter && outcome.expired && outcome.expired === call.limit ? limiter.step.depth : 0;
  }

  /** Innermost first, so that each policy can hear of it through its watcher before it is cut off. */
  private failOutwards(frame: Frame, failure: Failure, outermost: number): void {
    const { depth } = frame.step;
    if (frame.closed) return;
    for (let run = frame.inner; run; run = run.earlier) this.failOutwards(run, failure, outermost);
    const { substitute, call } = this;
    const isSpared =
      substitute?.closed === false && depth <= substitute.step.depth && !this.isLimitedOutside(substitute);
    if (depth < outermost || isSpared || call.cancellation !== failure) return;
    frame.cancelListener?.(failure);
    frame.error(failure);
  }

  private isLimitedOutside({ step }: Frame): boolean {
    return this.limiter !== undefined && this.limiter.step.depth < step.depth;
  }
}
