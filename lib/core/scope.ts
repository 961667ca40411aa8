import type { Timer, Timers, TimerTarget } from '../support/timers.js';
import { DeadlineExceededError, PolicyError } from './errors.js';
import { Failure, type TimeLimit } from './outcome.js';
import type { Runtime } from './runtime.js';
import { TreeNode } from './scope-tree.js';

const NOTICEABLY_LATE_MS = 3;
const MAX_GRACE_MS = 50;

/** What work inherits from the work around it, such as a priority. */
export type InheritedValues = Readonly<Record<string, unknown>>;

export const NO_VALUES: InheritedValues = Object.freeze({});

interface Named {
  readonly dependency: string;
  readonly label: string;
}

/** Whoever set a limit, and says what its end means. */
export interface LimitOwner {
  onLimit(scope: Scope): void;
}

/** Used in place of `instanceof`, since a scope may come from another copy of the library. */
export type ScopeKind = 'request' | 'context' | 'call' | 'attempt' | 'keyed' | 'handler' | 'marker';

/**
 * A stretch of work that can run out of time or be cancelled: a request, a job, a call or an attempt.
 * A socket or timer that was made in a scope keeps it for as long as it lasts, so one that ends drops its data.
 */
export abstract class Scope extends TreeNode<Scope> implements TimerTarget {
  abstract readonly kind: ScopeKind;
  /** The highest attempt number here or above. Above 1, this work is part of a retry. */
  highestAttempt = 1;
  values = NO_VALUES;
  /** Its work has taken the signal, or can be unsubscribed from. */
  heedsCancel?: boolean;
  /** Its application. A context outside every call and request has none. */
  runtime: Runtime | undefined = undefined;
  limit: TimeLimit | undefined = undefined;
  /** Why the work was cancelled. The scope itself lasts until the work really stops. */
  cancellation: Failure | undefined = undefined;
  /** What the work has done, the failures that it was handed, and its idempotency keys. Only effects/ reads them. */
  log: object | undefined = undefined;
  failures: object | undefined = undefined;
  keys: object | undefined = undefined;
  /** Its work has failed, and what is left of that work keeps the keys until then. */
  keysUntil?: number;

  /** Where a policy has sent this work. */
  target?: string;

  private timer: Timer | undefined = undefined;
  private limitOwner: LimitOwner | undefined = undefined;
  private controller: AbortController | undefined = undefined;

  /** Made on first use, since an `AbortController` costs more than the rest of a call. */
  get signal(): AbortSignal {
    if (!this.controller) {
      this.heedsCancel = true;
      this.controller = new AbortController();
      if (this.cancellation) this.controller.abort(this.cancellation.error);
    }
    return this.controller.signal;
  }

  /** The limit, here or above, that expires first. */
  get bindingLimit(): TimeLimit | undefined {
    return this.parent ? this.choose(expiresFirst, expiresFirst)?.limit : this.limit;
  }

  remainingMs(now: number): number {
    return this.cancellation ? 0 : Math.max(0, (this.bindingLimit?.expiresAt ?? Infinity) - now);
  }

  open(parent: Scope | undefined): void {
    this.attachTo(parent);
    if (!parent) return;
    this.runtime ??= parent.runtime;
    this.highestAttempt = Math.max(this.highestAttempt, parent.highestAttempt);
    this.values = this.values === NO_VALUES ? parent.values : { ...parent.values, ...this.values };
    this.cancellation ??= parent.cancellation;
    if (this.cancellation) this.linkTo(undefined);
  }

  setLimit(ms: number, source: TimeLimit['source'], timers: Timers, now: number, owner?: LimitOwner): void {
    this.timer?.cancel();
    this.limitOwner = owner;
    this.limit = { expiresAt: now + ms, ms, source, depth: this.depth };
    if (ms > 0) this.timer = timers.set(ms, this, now);
    else this.timeOut();
  }

  clearLimit(): void {
    this.timer?.cancel();
    this.limit = this.limitOwner = undefined;
  }

  /** A timer that is late was held up by this process, and answers may be waiting unread in their sockets. */
  onTimer(timers: Timers): void {
    const limit = this.limit as TimeLimit;
    const lateMs = timers.clock.now() - limit.expiresAt;
    if (limit.lateMs !== undefined || lateMs < NOTICEABLY_LATE_MS) return this.timeOut();
    limit.lateMs = lateMs;
    // Sockets are read before an immediate, and not between two timers.
    setImmediate(() => {
      if (this.limit !== limit || this.ended || this.cancellation) return;
      this.timer = timers.set(Math.min(Math.ceil(lateMs), MAX_GRACE_MS), this);
    });
  }

  /** Cancels this scope and all below it. The innermost hear of it first. */
  cancel(failure: Failure): void {
    if (this.cancellation || this.ended) return;
    const scopes = this.subtree();
    for (const scope of scopes) {
      scope.cancellation = failure;
      scope.timer?.cancel();
      // Work that ignores its signal may never end, and must not stay in a long-lived parent's list.
      scope.linkTo(undefined);
    }
    for (const scope of scopes) {
      scope.controller?.abort(failure.error);
      scope.reportCancel(failure);
    }
    for (const scope of scopes.reverse()) scope.onCancel(failure);
  }

  /** Work that was started here and is still running is not cancelled. */
  end(): void {
    if (this.ended) return;
    this.timer?.cancel();
    this.limitOwner = undefined;
    this.detach();
    if (!this.cancellation) this.controller = undefined;
  }

  /** For a scope that has ended, since an idle socket may keep it. */
  dropRecords(): void {
    this.log = this.failures = undefined;
    if (this.keysUntil === undefined) this.keys = undefined;
  }

  /** Hears of a failure that a nested call or an adapter handed to this scope's code. */
  onFailure(_failure: Failure): void {
    // Only a scope that answers to another service needs to know.
  }

  /** Aborts the signal without cancelling the scope. It still works once the scope has ended. */
  aborter(): (failure: Failure) => void {
    const { controller } = this;
    return (failure) => controller?.abort(failure.error);
  }

  /** The error for a time limit that ran out on this work. */
  deadlineError(method: Named | undefined, limit: string): DeadlineExceededError {
    const failure = this.subtree().findLast((scope) => scope.lastRealFailure)?.lastRealFailure;
    return PolicyError.explained(() => new DeadlineExceededError(method?.dependency), {
      method: method?.label,
      limit,
      cause: failure?.asCause,
    });
  }

  /** What the work last failed with, other than an error of our own. */
  protected get lastRealFailure(): Failure | undefined {
    return undefined;
  }

  /** The failure for its limit, which has run out. */
  expiry(method: Named | undefined, limitName: string, expired = this.limit): Failure {
    return new Failure(this.deadlineError(method, `${limitName} of ${expired?.ms} ms`), { kind: 'unknown', expired });
  }

  private timeOut(): void {
    if (this.limitOwner) return this.limitOwner.onLimit(this);
    const name = this.limit?.source === 'caller' ? 'the caller’s deadline' : 'the context’s timeout';
    this.cancel(this.expiry(undefined, name));
  }

  protected forgetCancellation(): void {
    if (this.cancellation) this.cancellation = this.controller = undefined;
    this.clearLimit();
  }

  /** Comes before any `onCancel`, which may end the scopes above its own. */
  protected reportCancel(_failure: Failure): void {
    // Only a call has events.
  }

  protected onCancel(_failure: Failure): void {
    // Only a scope that has someone waiting on it needs to act.
  }
}

export function hasTarget({ target }: Scope): boolean {
  return target !== undefined;
}

function expiresFirst(above: Scope | undefined, scope: Scope): Scope | undefined {
  if (!scope.limit) return above;
  return above?.limit && above.limit.expiresAt < scope.limit.expiresAt ? above : scope;
}
