import type { Unsubscribable } from 'rxjs';
import { withSource } from '../core/events.js';
import type { Policy, PolicyStates, StateHost } from '../core/policy.js';
import type { Runtime } from '../core/runtime.js';
import type { Clock } from '../support/clock.js';
import { Link } from '../support/linked-list.js';
import type { Mode } from './mode.js';
import { type ByPolicy, STATEFUL_POLICIES, type StatefulPolicy } from './policies.js';
import type { GuardsHandle } from './policy-types.js';

/** What a set of states asks of the dependency that it belongs to. */
export interface StateOwner {
  readonly name: string;
  readonly runtime: Runtime;
  readonly states: StateSet;
  readonly mode: Mode;
  /** The shadows that are still running. They may outlast their real calls. */
  readonly shadows: Set<Unsubscribable>;
  partitionStates(): StateSet[];
  /** A partition became busy or idle, or has started or stopped having something to report. */
  onPartitionChange(states: StateSet, change: 'use' | 'notable'): void;
}

/** Every policy's state for one dependency, or for one of its partitions. */
export class StateSet extends Link implements PolicyStates {
  /** Calls in flight, and work that outlives them. */
  users = 0;
  /** How many of its states have something to report. */
  notables = 0;
  idleSince = 0;
  evicted = false;

  private readonly states: unknown[];

  constructor(
    readonly partition: string | undefined,
    settings: ByPolicy,
    readonly owner: StateOwner,
  ) {
    super();
    this.states = STATEFUL_POLICIES.map((policy) => policy.state.create(settings[policy.name], new Host(this, policy)));
  }

  of<State>(policy: Policy): State {
    return this.states[STATEFUL_POLICIES.indexOf(policy as StatefulPolicy)] as State;
  }

  configure(settings: ByPolicy): void {
    for (const policy of STATEFUL_POLICIES) policy.state.configure(this.of(policy), settings[policy.name]);
  }

  switchOff(isOff: (policy: Policy) => boolean): void {
    for (const policy of STATEFUL_POLICIES.filter(isOff)) policy.state.switchOff?.(this.of(policy));
  }

  handles(): GuardsHandle {
    return this.describe((policy) => policy.state.handle?.(this.of(policy)) ?? this.of<object>(policy)) as GuardsHandle;
  }

  snapshot(): object {
    return this.describe((policy) => policy.state.snapshot(this.of(policy)));
  }

  retain(): void {
    if (this.users++ === 0 && this.partition !== undefined) this.owner.onPartitionChange(this, 'use');
  }

  release(): void {
    if (--this.users === 0 && this.partition !== undefined) this.owner.onPartitionChange(this, 'use');
  }

  private describe(view: (policy: StatefulPolicy) => object | undefined): object {
    const views = STATEFUL_POLICIES.map((policy) => [policy.name, view(policy)] as const);
    return Object.fromEntries(views.filter(([, shown]) => shown));
  }
}

class Host implements StateHost<unknown> {
  readonly whole: unknown;
  private notable = false;

  constructor(
    private readonly set: StateSet,
    private readonly policy: StatefulPolicy,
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

  get clock(): Clock {
    return this.set.owner.runtime.clock;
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

  emit(detail: object): void {
    this.runtime.events.emit(withSource({ ...detail }, this.dependency, this.partition, this.observed));
  }

  setNotable(notable: boolean): void {
    this.set.notables += Number(notable) - Number(this.notable);
    this.notable = notable;
    if (this.partition !== undefined) this.set.owner.onPartitionChange(this.set, 'notable');
  }
}
