import type { Observable } from 'rxjs';
import type { UserValue } from '../support/shapes.js';
import type { AnyEvent, EventDetail } from './events.js';
import type { PolicyRuntime } from './runtime.js';
import type { PolicyExecution, PolicyStage } from './stage.js';
import type { PolicyTelemetry } from './telemetry.js';
import type { Timing } from './timing.js';

/** A Standard Schema whose answer is synchronous, as from Zod, Valibot or ArkType. */
export interface OptionsSchema<Output> {
  readonly '~standard': {
    readonly validate: (value: unknown) => unknown;
    readonly types?: { readonly output: Output };
  };
}

/** For options whose layers are checked one by one, before they are laid over each other. */
export interface OptionRules<Given, Options> {
  /** What the decorator and `execute` take. */
  readonly given?: OptionsSchema<Given>;
  /** What `defaults` and `dependencies[name]` take. Default: the same. */
  readonly configured?: OptionsSchema<Given>;
  /** Lays one layer over another. Default: option by option. */
  overlay?(lower: Given, upper: Given, place: string): Given;
  /** Fills in the defaults, and throws for options that do not fit together. */
  resolve?(given: Given, place: string): Options;
}

/** The dependency, or the partition, that a state belongs to. */
export interface PolicyHost<State> {
  readonly dependency: string;
  readonly partition: string | undefined;
  /** The dependency's mode is `observe`. */
  readonly observed: boolean;
  readonly runtime: PolicyRuntime;
  /** For a partition, the same policy's state for the whole dependency. */
  readonly whole: State | undefined;
  /** For a dependency, the same policy's states for its partitions. */
  partitions(): State[];
  emit<Event extends AnyEvent = AnyEvent & Record<string, unknown>>(detail: EventDetail<Event>): void;
  /** An idle partition is left out of `totals` unless its state says that it has something to report. */
  setNotable(notable: boolean): void;
  /** Keeps an idle partition from being evicted until `release`, for a state that must not be forgotten yet. */
  retain(): void;
  release(): void;
}

/** State that a dependency's methods share, so their options for it must agree. */
export interface PolicyState<Options, State> {
  create(options: Options, host: PolicyHost<State>): State;
  /** The options on which methods may differ. */
  readonly perMethod?: readonly string[];
  /** The targets whose states are there from the start, and are never evicted. */
  targets?(options: Options): readonly string[] | undefined;
  /** Targets use their dependency's or partition's, and have none of their own. */
  readonly sharedByTargets?: boolean;
  /** The options have changed. */
  configure?(state: State, options: Options): void;
  /** The policy, or the whole dependency, has been switched off. */
  switchOff?(state: State): void;
  /** Plain data, for `snapshot()`, health and gauges. `undefined` leaves out a state that has not been used. */
  snapshot?(state: State): object | undefined;
  /** What `registry.get(name)` shows. Default: nothing. */
  handle?(state: State): object;
  /** Counts over the partitions that have something to report. */
  totals?(states: State[]): Record<string, number>;
}

/** What a policy's options say about the method itself. It holds in every mode. */
export interface MethodDeclaration {
  /** Running it twice does no harm. */
  readonly idempotent?: boolean;
  /** It has a `@Deadline`. */
  readonly hasDeadline?: boolean;
  /** It is an `async *` method. */
  readonly isStream?: boolean;
  /** It begins and ends a transaction of its own. */
  readonly transaction?: boolean;
  /** `true` to generate a key for each call, or a function from its arguments to its key. */
  readonly idempotencyKey?: boolean | ((...args: UserValue[]) => unknown);
}

/** Gets the rest of the chain. Each subscription to `next` runs the method, if that is safe, and unsubscribing cancels it. */
export type PolicyStep<State> = (next: Observable<UserValue>, call: PolicyExecution<State>) => Observable<unknown>;

/** A policy, built in or your own. It has a `stage` or an `operator`. */
export interface PolicyDefinition<Options, State, Given = UserValue> {
  /** Its key in the configuration and in snapshots. It must differ from the names of the built-in policies. */
  name: string;
  /** Its place, outermost first: fallback 100, cache 120, deadline 200, retry 300, hedge 350, failover 370, breaker 400, rate limit 450, bulkhead 500. */
  order: number;
  /** What messages call its decorator. Default: its name. */
  decorator?: string;
  /** A schema checks the options once the decorator's and the configured ones have been laid over each other. */
  options?: OptionsSchema<Options> | OptionRules<Given, Options>;
  /** What each dependency, or each partition, keeps for it. */
  state?: (() => State) | PolicyState<Options, State>;
  telemetry?: PolicyTelemetry;
  /** It runs in `observe` mode too, on a stand-in for each call, and so must leave values as they are. Default false. */
  observes?: boolean;
  /** The built-in policies that a method gets along with it, by their keys in the configuration. */
  brings?: readonly string[];
  declares?(given: Given): MethodDeclaration;
  /** Called at boot and on each change of options. An error that it throws fails that, and names the method. */
  stage?(options: Options, method: MethodDeclaration): PolicyStage<State>;
  /** What the method cannot do without. It stands in the policy's place while that is switched off or only observed. */
  whenOff?(options: Options): PolicyStage<State>;
  /** The same as `stage`, as an RxJS operator. */
  operator?(options: Options): PolicyStep<State>;
}

/** A definition in the one form that the engine reads. */
export interface PolicySpec {
  readonly name: string;
  readonly order: number;
  readonly decorator: string;
  readonly options: OptionRules<UserValue, UserValue>;
  readonly state: PolicyState<UserValue, UserValue> | undefined;
  /** Its state is made from its options, so the methods of a dependency must agree on them. */
  readonly sharesOptions: boolean;
  readonly telemetry: PolicyTelemetry;
  readonly observes: boolean;
  /** For a built-in policy, its place in the list. -1 for a user's. */
  slot: number;
  readonly brings: readonly string[];
  declares?(given: UserValue): MethodDeclaration;
  whenOff?(options: UserValue): PolicyStage;
  stage(options: UserValue, method: MethodDeclaration): PolicyStage;
}

/** What the outside sees of a user's policy has that policy's name before it, so that it is never taken for a built-in one's. */
export function qualified(policy: PolicySpec | undefined, name: string): string {
  return policy && policy.slot < 0 ? `${policy.name}.${name}` : name;
}

/** Every policy's state for one dependency, or for one of its partitions. */
export interface PolicyStates {
  readonly partition: string | undefined;
  /** Those of the built-in policies, by `slot`, if they have been made. */
  readonly listed: readonly unknown[];
  /** A partition's, once it has had an attempt. */
  timing: Timing | undefined;
  of<State>(policy: PolicySpec): State;
  /** Those of one target of this dependency or partition. */
  at(target: string): PolicyStates;
  /** Keeps a partition from being evicted until `release`. */
  retain(): void;
  release(): void;
}
