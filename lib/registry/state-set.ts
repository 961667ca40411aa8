import { withSource } from '../core/events.js';
import { type PolicyHost, type PolicySpec, type PolicyStates, qualified } from '../core/policy.js';
import type { Runtime } from '../core/runtime.js';
import type { Timing } from '../core/timing.js';
import { Link } from '../support/linked-list.js';
import type { UserValue } from '../support/shapes.js';
import { runCallback } from '../support/user-callback.js';
import type { Mode } from './mode.js';
import { POLICIES } from './policies.js';
import type { GuardsHandle } from './policy-types.js';

/** What a set of states asks of the dependency that it belongs to. */
export interface StateOwner {
  readonly name: string;
  readonly runtime: Runtime;
  readonly states: StateSet;
  readonly mode: Mode;
  /** The built-in policies, and those of the user's that its methods have. */
  readonly policies: readonly PolicySpec[];
  /** Those that a policy's state is made from. */
  optionsOf(policy: PolicySpec): object;
  statesAt(target: string, partition: string | undefined): StateSet;
  partitionStates(): StateSet[];
  /** A partition became busy or idle, or has started or stopped having something to report. */
  onPartitionChange(states: StateSet, change: 'use' | 'notable'): void;
}

type View = (policy: PolicySpec) => object | undefined;

/** The built-in policies' views by name, and those of the user's under `custom`. A view that throws is left out. */
export function viewsOf(policies: readonly PolicySpec[], view: View): { custom?: object } {
  const views: Record<string, object> = {};
  for (const policy of policies) {
    const shown = policy.state && runCallback(`The state of ${policy.name}`, () => view(policy), policy);
    if (shown && policy.slot >= 0) views[policy.name] = shown;
    else if (shown) views.custom = { ...views.custom, [policy.name]: shown };
  }
  return views;
}

/** Every policy's state for one dependency, or for one of its partitions. */
export class StateSet extends Link implements PolicyStates {
  /** Calls in flight, and work that outlives them. */
  users = 0;
  /** How many of its states have something to report. */
  notables = 0;
  idleSince = 0;
  evicted = false;
  timing: Timing | undefined = undefined;
  readonly listed: unknown[];

  /** Made on first use. */
  private custom: WeakMap<PolicySpec, unknown> | undefined = undefined;

  constructor(
    readonly partition: string | undefined,
    readonly owner: StateOwner,
  ) {
    super();
    // A partition's are made on first use, since most of its methods have few of the policies.
    this.listed = POLICIES.map((policy) => (partition === undefined ? this.create(policy) : undefined));
  }

  of<State>(policy: PolicySpec): State {
    if (policy.slot >= 0) return (this.listed[policy.slot] ??= this.create(policy)) as State;
    const custom = (this.custom ??= new WeakMap());
    if (!custom.has(policy)) custom.set(policy, this.create(policy));
    return custom.get(policy) as State;
  }

  at(target: string): StateSet {
    return this.owner.statesAt(target, this.partition);
  }

  configure(): void {
    this.forEach((policy, state) => policy.state?.configure?.(state, this.owner.optionsOf(policy)));
  }

  switchOff(isOff: (policy: PolicySpec) => boolean): void {
    this.forEach((policy, state) => isOff(policy) && policy.state?.switchOff?.(state));
  }

  handles(): GuardsHandle {
    return viewsOf(this.owner.policies, (policy) => policy.state?.handle?.(this.of(policy))) as GuardsHandle;
  }

  snapshot(): object {
    return viewsOf(this.owner.policies, (policy) => policy.state?.snapshot?.(this.of(policy)));
  }

  retain(): void {
    if (this.users++ === 0 && this.partition !== undefined) this.owner.onPartitionChange(this, 'use');
  }

  release(): void {
    if (--this.users === 0 && this.partition !== undefined) this.owner.onPartitionChange(this, 'use');
  }

  private create(policy: PolicySpec): unknown {
    return policy.state?.create(this.owner.optionsOf(policy), new Host(this, policy));
  }

  /** Over the states that have been made. One that throws does not stop the others. */
  private forEach(act: (policy: PolicySpec, state: UserValue) => unknown): void {
    for (const policy of this.owner.policies) {
      if (policy.state && (this.listed[policy.slot] !== undefined || this.custom?.has(policy)))
        runCallback(`The state of ${policy.name}`, () => act(policy, this.of(policy)), policy);
    }
  }
}

class Host implements PolicyHost<unknown> {
  readonly whole: unknown;
  private notable = false;

  constructor(
    private readonly set: StateSet,
    private readonly policy: PolicySpec,
  ) {
    this.whole = set.partition === undefined ? undefined : set.owner.states.of(policy);
  }

  get dependency(): string {
    return this.set.owner.name;
  }

  get partition(): string | undefined {
    return this.set.partition;
  }

  get observed(): boolean {
    return this.set.owner.mode === 'observe';
  }

  get runtime(): Runtime {
    return this.set.owner.runtime;
  }

  retain(): void {
    this.set.retain();
  }

  release(): void {
    this.set.release();
  }

  partitions(): unknown[] {
    return this.partition === undefined ? this.set.owner.partitionStates().map((set) => set.of(this.policy)) : [];
  }

  emit(detail: UserValue): void {
    const event = { ...detail, type: qualified(this.policy, detail.type) };
    this.runtime.events.emit(withSource(event, this.dependency, this.partition, this.observed));
  }

  setNotable(notable: boolean): void {
    this.set.notables += Number(notable) - Number(this.notable);
    this.notable = notable;
    if (this.partition !== undefined) this.set.owner.onPartitionChange(this.set, 'notable');
  }
}
