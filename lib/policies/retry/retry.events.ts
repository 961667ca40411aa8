import type { CallEventSource } from '../../core/events.js';

/** Why a failure that was worth retrying was not retried. */
export type WithheldReason =
  /** The dependency or a lower layer said not to retry. */
  | 'pushback'
  | 'attempts'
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
  | 'still-running'
  /** This call is itself part of a retry. */
  | 'outer-retry'
  | 'shutdown'
  /** The retry could not start within the deadline or `maxElapsedMs`. */
  | 'deadline'
  /** The dependency asked for a longer wait than the time left. */
  | 'retry-after'
  | 'circuit-open'
  /** The retry's permit would come too late. */
  | 'rate-limited'
  /** Above `maxFailureRate`, or other calls are failing too and none succeeds. */
  | 'failure-rate'
  | 'budget';

/** Attempt number `attempt` will start in `delayMs`. */
export interface RetryEvent extends CallEventSource {
  readonly type: 'retry';
  readonly attempt: number;
  readonly delayMs: number;
  readonly error: unknown;
}

/** Attempt number `attempt` failed and is the last. */
export interface RetryWithheldEvent extends CallEventSource {
  readonly type: 'retry-withheld';
  readonly attempt: number;
  readonly reason: WithheldReason;
  readonly error: unknown;
}
