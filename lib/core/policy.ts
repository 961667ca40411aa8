import type { Clock } from '../support/clock.js';
import type { Schema } from '../support/options.js';
import type { UserValue } from '../support/shapes.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import type { AnyEvent, EventDetail } from './events.js';
import type { Execution } from './execution.js';
import type { Traits } from './method.js';
import type { Failure } from './outcome.js';
import type { PolicyMetrics } from './policy-metrics.js';
import type { Runtime } from './runtime.js';
import type { Scope } from './scope.js';
import type { Next } from './source.js';

/** What a policy does for one method. Every member is optional. */
export interface Stage {
  /** Errors on the chain are `Failure`s. Any other error is given its meaning by the stage that gets it. */
  operator?(next: Next): Next;
  /** The reason that this policy would refuse an attempt in `delayMs`, so that no one waits for it in vain. */
  wouldRefuse?(execution: Execution, delayMs: number): string | undefined;
  /** Milliseconds until it would let an attempt through at once, ahead of no one. `Infinity` if that waits on other calls. */
  readyInMs?(execution: Execution): number;
  /** A last check, after every wait in the chain. */
  refuseAttempt?(execution: Execution): Failure | undefined;
  beforeAttempt?(attempt: Attempt, execution: Execution): void;
  /** The attempt gave its first result. */
  afterAttempt?(attempt: Attempt, execution: Execution, failure: Failure | undefined, value: unknown): void;
  /** The time limit of a call or of its attempt ran out. */
  onTimeout?(call: Call, scope: Scope): void;
  /** The call has been cancelled, for whatever reason. */
  onCancel?(call: Call, failure: Failure): void;
  readonly traits?: Traits;
  /** Throws a `BreakwaterConfigError` if the policy does not suit what the method's policies together declare. */
  check?(traits: Traits, place: string): void;
  /** From the method's arguments to its idempotency key. */
  readonly keyOf?: (...args: UserValue[]) => unknown;
}

export interface PolicyOptionsSpec<Given, Settings> {
  /** What `execute` takes under the policy's name. It gives `undefined` for a policy that is switched off. */
  readonly execute?: Schema<Given | undefined>;
  /** What `defaults` and `dependencies[name]` take under it. */
  readonly configured?: Schema<Given>;
  /** For a policy with state: the options that each method has for itself. */
  readonly perMethod?: readonly string[];
  /** Lays one layer of options over another. Default: option by option. */
  overlay?(lower: Given, upper: Given, place: string): Given;
  /** Fills in the defaults, and throws a `BreakwaterConfigError` for options that do not fit together. */
  resolve(given: Given, place: string): Settings;
}

/** The dependency, or the partition, that a state belongs to. */
export interface StateHost<State> {
  readonly dependency: string;
  readonly partition: string | undefined;
  /** The dependency's mode is `observe`. */
  readonly observed: boolean;
  readonly clock: Clock;
  /** @internal */
  readonly runtime: Runtime;
  /** For a partition, the same policy's state for the whole dependency. */
  readonly whole: State | undefined;
  /** For a dependency, the same policy's states for its partitions. */
  partitions(): State[];
  emit<Event extends AnyEvent>(detail: EventDetail<Event>): void;
  /** An idle partition is left out of `totals` unless its state says that it has something to report. */
  setNotable(notable: boolean): void;
  /** Keeps an idle partition from being evicted until `release`, for a state that must not be forgotten yet. */
  retain(): void;
  release(): void;
}

/** State that a dependency's methods share, so their options for it must agree. */
export interface PolicyStateSpec<Settings, State> {
  create(settings: Settings, host: StateHost<State>): State;
  configure(state: State, settings: Settings): void;
  /** The policy, or the whole dependency, has been switched off. */
  switchOff?(state: State): void;
  /** Plain data, for `snapshot()`, health and gauges. `undefined` leaves out a state that has not been used. */
  snapshot(state: State): object | undefined;
  /** What `registry.get(name)` shows. Default: the state itself. */
  handle?(state: State): object;
  /** Counts over the partitions that have something to report. */
  totals?(states: State[]): Record<string, number>;
}

/** What a policy adds to the library's public types. Each member is optional. */
export interface PolicyTypes {
  /** Its members of `DependencyOptions`. */
  configured?: object;
  /** Its members of `ExecuteOptions`. */
  execute?: object;
  /** Its members of `DependencyHandle`. */
  handle?: object;
  /** Its members of `DependencySnapshot`. */
  snapshot?: object;
  /** Its members of `PartitionsSnapshot`. */
  totals?: object;
  event?: object;
  /** Its `reason`s in a `refused` event. */
  refusal?: string;
  /** Its `outcome`s in a `call` event. */
  callOutcome?: string;
  errorCode?: string;
}

/** The contract between a policy and the engine. See docs/architecture.md. */
export interface Policy<
  Types extends PolicyTypes = PolicyTypes,
  Given = UserValue,
  Settings = UserValue,
  State = UserValue,
> {
  /** Its key in the configuration, in `execute` and in snapshots. */
  readonly name: string;
  /** The name of its decorator, if methods have to ask for it. The configuration can switch such a policy off. */
  readonly decorator?: string;
  /** Its place in the chain. Lower is nearer to the caller. */
  readonly order: number;
  /** @internal */
  readonly options: PolicyOptionsSpec<Given, Settings>;
  /** @internal */
  readonly state?: PolicyStateSpec<Settings, State>;
  /**
   * The stage of a method that asks for this policy.
   * @internal
   */
  stage?(settings: Settings): Stage;
  /**
   * The stage of a method that does not.
   * @internal
   */
  readonly defaultStage?: Stage;
  /**
   * What is left of either when the policy is switched off. It gets the method's own options, if it asks for the policy.
   * @internal
   */
  stageWhenOff?(given: Given | undefined): Stage | undefined;
  /** @internal */
  readonly metrics?: PolicyMetrics;
  /** Never set: it only carries the types. */
  readonly types?: Types;
}

/** For `satisfies`: it checks a policy against its own types, which stay out of the public declarations. */
export type PolicyOf<Given, Settings, State = never> = Policy<PolicyTypes, Given, Settings, State>;

/** Every policy's state for one dependency, or for one of its partitions. */
export interface PolicyStates {
  readonly partition: string | undefined;
  of<State>(policy: Policy): State;
  /** Keeps a partition from being evicted until `release`. */
  retain(): void;
  release(): void;
}
