import { PolicyError } from '../core/errors.js';
import type { AttemptEndEvent, CallerDeadlineEvent, CallEventSource, DependencyEventSource } from '../core/events.js';
import type { ListedTypes } from '../policies/list.js';
import type { UserValue } from '../support/shapes.js';
import type { OverloadEvent, ShedEvent } from '../transports/inbound/shedding/report.js';
import type { Mode } from './mode.js';

/**
 * The parts of the public types that a built-in policy can add to: its members of `DependencyOptions`, `ExecuteOptions`,
 * `DependencyHandle`, `DependencySnapshot` and `PartitionsSnapshot`, its events, the `reason`s of its refusals, its
 * `outcome`s in a `call` event, and the codes of its errors.
 */
export type PolicyPart =
  'configured' | 'execute' | 'handle' | 'snapshot' | 'totals' | 'event' | 'refusal' | 'callOutcome' | 'errorCode';

/** What any one of the policies adds to a part of the public types. */
export type AnyPolicy<Part extends PolicyPart> = Extract<ListedTypes, Record<Part, unknown>>[Part];

/** What all of them together add to it. */
export type AllPolicies<Part extends PolicyPart, Each = AnyPolicy<Part>> = (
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

/** An event from a policy of your own. Its `type` is the policy's name, a dot, and the type that the policy gave. */
export interface CustomPolicyEvent extends DependencyEventSource {
  readonly type: `${string}.${string}`;
  readonly method?: string;
}

/** By their names, what policies of your own show. Absent if none shows anything. */
export interface CustomViews {
  readonly custom?: Readonly<Record<string, UserValue>>;
}

/** Something a policy did. */
export type BreakwaterEvent =
  ShedEvent | OverloadEvent | RefusedEvent | CallerDeadlineEvent | CustomPolicyEvent | AnyPolicy<'event'>;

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
export type PartitionsSnapshot = AllPolicies<'totals'> & CustomViews & { readonly keys: number };

/** A dependency's state at one moment, as plain data. */
export interface DependencySnapshot extends AllPolicies<'snapshot'>, CustomViews {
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
export type GuardsHandle = AllPolicies<'handle'> & CustomViews;

/** A live view of a dependency. Its breaker's `forceOpen` and `reset` reach all of its keys. */
export interface DependencyHandle extends GuardsHandle {
  readonly name: string;
  /** The state of one `partitionBy` key, or `undefined` if it has not been used or was evicted. */
  partition(key: string | number): GuardsHandle | undefined;
  snapshot(): DependencySnapshot;
}
