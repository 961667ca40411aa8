import { sharedSymbol } from '../support/process-wide.js';
import { isShape } from '../support/shapes.js';

/**
 * What a failure says about the work that was asked for.
 *
 * - `refused`: it never began, so repeating it is harmless.
 * - `busy`: it was turned away by a healthy dependency.
 * - `conflict`: the whole transaction that it was part of is undone, and may succeed if it runs again.
 * - `unavailable`: it probably never began, but a proxy says the same after a reset.
 * - `unknown`: it may have been done.
 * - `answered`: the dependency is well and said no.
 * - `bug`: the fault is in the calling code.
 * - `local`: a policy in this process refused it.
 * - `cancelled`: the caller left.
 */
export type OutcomeKind =
  'refused' | 'busy' | 'conflict' | 'unavailable' | 'unknown' | 'answered' | 'bug' | 'local' | 'cancelled';

/** When several things failed at once, the first of these among them decides. */
export const OUTCOME_KINDS: readonly OutcomeKind[] = [
  'bug',
  'cancelled',
  'local',
  'answered',
  'unknown',
  'unavailable',
  'conflict',
  'refused',
  'busy',
];

/** What an attempt says about the dependency's health. */
export type Verdict = 'success' | 'failure' | 'neutral';

/** Why running a method again could do something twice, or by half. */
export type Hazard =
  /** A write may have taken effect, and carried no key, or none that this method declares. */
  | 'unkeyed-write'
  /** The outcome is unknown, and nothing says that the method is safe to repeat. */
  | 'not-idempotent'
  /** An argument is a stream or a generator that has been read. */
  | 'spent-argument'
  /** The method is only a part of a transaction, or does not say that it is a whole one. */
  | 'transaction'
  /** A limiter or a lock runs the method's requests in other calls' contexts. */
  | 'crossed-context'
  /** The attempt that failed has not stopped, and might yet write. */
  | 'still-running';

export interface TimeLimit {
  /** On the monotonic clock. */
  readonly expiresAt: number;
  readonly ms: number;
  /** A `@Deadline` in this process, a caller's header, or `withCallContext`. */
  readonly source: 'declared' | 'caller' | 'context';
  /** The depth of the scope that has it. */
  readonly depth: number;
  /** How long after `expiresAt` its timer ran, if that was noticeable. */
  lateMs?: number;
}

export interface KnownRequest {
  /** Its verb may be repeated: anything but POST and PATCH, in practice. */
  readonly idempotent: boolean;
  readonly keyed: boolean;
}

export interface Outcome {
  readonly kind: OutcomeKind;
  readonly status?: number;
  readonly retryAfterMs?: number;
  /** The dependency, or a layer below, said not to retry. */
  readonly final?: boolean;
  /** The request that it came from, which is in the log. */
  readonly request?: KnownRequest;
  /** It came from a callback of `sendWithKey`. */
  readonly sentWithKey?: boolean;
  /** It says nothing of the dependency's health: this process, the caller's upload or a stored reply caused it. */
  readonly blameless?: boolean;
  /** An overloaded service turned it away by its priority. */
  readonly shed?: boolean;
  /** The policy that gave it will go on if the call comes by again, once every policy is ready. */
  readonly postponed?: boolean;
  /** A caller that keeps coming straight back waits for this refusal, for as long as the call would have taken, or a given number of milliseconds if that is less. */
  readonly paced?: boolean | number;
  /** The dependency says that the time we gave it ran out. */
  readonly outOfTime?: boolean;
  /** The deadline in this process that ended the work. */
  readonly expired?: TimeLimit;
}

const FAILURE = sharedSymbol('failure');

/** What travels on the chain's error channel: the user's own error, untouched, beside its meaning. */
export class Failure {
  static is(value: unknown): value is Failure {
    return isShape(value) && FAILURE in value;
  }

  constructor(
    readonly error: unknown,
    readonly outcome: Outcome,
    /** The method returned `error` (a failing `Response`) and did not throw it. */
    readonly returned = false,
  ) {}

  /** What an error that follows it gets as its `cause`. A value that the method returned stays with its own caller. */
  get asCause(): unknown {
    const { status } = this.outcome;
    if (!this.returned) return this.error;
    return Object.assign(new Error(`The method returned ${status ? `a ${status} response` : 'a failure'}`), { status });
  }

  with(changes: Partial<Outcome>): Failure {
    return new Failure(this.error, { ...this.outcome, ...changes }, this.returned);
  }
}

// `instanceof` would miss the failures of another copy of the library.
Object.defineProperty(Failure.prototype, FAILURE, { value: true });

/** Shared, since a stack trace for each unsubscribe would cost more than the call. */
export const UNSUBSCRIBED = new Failure(new DOMException('The caller unsubscribed', 'AbortError'), {
  kind: 'cancelled',
});
