import { PolicyError } from '../core/errors.js';
import type { AttemptEndEvent, CallEventSource } from '../core/events.js';
import type { PolicyTypes } from '../core/policy.js';
import type * as list from '../policies/list.js';
import type { Mode } from './mode.js';

/** What any one of the policies adds to a part of the public types. */
export type AnyPolicy<Part extends keyof PolicyTypes> = Extract<
  (typeof list)[keyof typeof list]['types'],
  Record<Part, unknown>
>[Part];

/** What all of them together add to it. */
export type AllPolicies<Part extends keyof PolicyTypes, Each = AnyPolicy<Part>> = (
  Each extends unknown ? (part: Each) => void : never
) extends (part: infer All) => void
  ? All
  : never;

/** The stable `code` of an error raised by a policy. */
export type BreakwaterErrorCode = AnyPolicy<'errorCode'>;

/** An error raised by a policy. Its `message` and HTTP body are safe for clients, and its `stack` says what was hit. */
export type BreakwaterError = PolicyError<BreakwaterErrorCode>;
export const BreakwaterError: typeof PolicyError<BreakwaterErrorCode> = PolicyError;

/** An attempt was not started. */
export interface RefusedEvent extends CallEventSource {
  readonly type: 'refused';
  readonly reason: AnyPolicy<'refusal'>;
  readonly error: Error;
}

/** Something a policy did. */
export type BreakwaterEvent = RefusedEvent | AnyPolicy<'event'>;

/** How a call ended for its caller. `rejected` is an answer such as a 404. */
export type CallOutcome = 'success' | 'rejected' | 'failure' | 'cancelled' | AnyPolicy<'callOutcome'>;

/** A call ended. */
export interface CallEndEvent extends CallEventSource {
  readonly type: 'call';
  readonly outcome: CallOutcome;
  readonly durationMs: number;
}

/** One per call and one per attempt, whatever happened. */
export type TrafficEvent = CallEndEvent | AttemptEndEvent;

/** A dependency's keys, as counts, so that it stays small however many there are. */
export type PartitionsSnapshot = AllPolicies<'totals'> & { readonly keys: number };

/** A dependency's state at one moment, as plain data. */
export interface DependencySnapshot extends AllPolicies<'snapshot'> {
  readonly name: string;
  readonly critical: boolean;
  /** In `observe`, the rest is the state that the policies would have. */
  readonly mode: Mode;
  /** The policies that are switched off, if any are. */
  readonly off?: readonly string[];
  /** Refusals by their reason, `timeout`, `caller-timeout` and `no-budget`, over the last minute. Absent if there were none. */
  readonly recent?: Readonly<Record<string, number>>;
  /** Present once the dependency has been called with a `partitionBy` key. */
  readonly partitions?: PartitionsSnapshot;
}

/** The state of a dependency, or of one of its keys. */
export type GuardsHandle = AllPolicies<'handle'>;

/** A live view of a dependency. Its breaker's `forceOpen` and `reset` reach all of its keys. */
export interface DependencyHandle extends GuardsHandle {
  readonly name: string;
  /** The state of one `partitionBy` key, or `undefined` if it has not been used or was evicted. */
  partition(key: string | number): GuardsHandle | undefined;
  snapshot(): DependencySnapshot;
}
