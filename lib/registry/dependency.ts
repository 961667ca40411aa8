import type { Unsubscribable } from 'rxjs';
import type { InjectedFault } from '../core/call-run.js';
import type { PolicySpec } from '../core/policy.js';
import type { Runtime } from '../core/runtime.js';
import type { Configuration } from './configuration.js';
import { Declarations } from './declarations.js';
import {
  type Layers,
  type MethodPlan,
  type MethodSpec,
  planMethod,
  policiesOf,
  resolve,
  resolveShared,
  type SharedSettings,
} from './dependency-settings.js';
import type { Journal } from './journal.js';
import { MethodLabels } from './method-labels.js';
import type { Mode } from './mode.js';
import { Partitions, toPartitionKey } from './partitions.js';
import { POLICIES } from './policies.js';
import type { DependencyHandle, DependencySnapshot } from './policy-types.js';
import { type StateOwner, StateSet } from './state-set.js';

/** The state and settings of one named dependency in one application. */
export class DependencyState implements StateOwner {
  readonly states: StateSet;
  readonly handle: DependencyHandle;
  readonly labels: MethodLabels;
  /** Set by tests: runs before each attempt's body, to delay it or to fail it. */
  fault: InjectedFault | undefined = undefined;
  policies = POLICIES;
  hasTargets = false;

  /** The shadows that are still running. They may outlast their real calls. */
  readonly shadows = new Set<Unsubscribable>();
  /** The decorated methods, so that a new configuration can be checked against them. */
  readonly methods: MethodSpec[] = [];
  /** By label, the latest options of each `execute`. */
  readonly operations = new Map<string, MethodSpec>();
  /** The policies that a method or an `execute` has asked for. The others have a state too, which stays idle. */
  readonly usedPolicies = new Set<string>();
  /** Replaced, never changed, so that methods can tell by identity when to rebuild their chains. */
  layers: Layers;
  /** Made for the first key. */
  partitions: Partitions | undefined = undefined;

  private settings: SharedSettings;
  /** For each of the user's policies, the options of the first method that has it, and those of its state. */
  private readonly custom = new WeakMap<PolicySpec, { readonly own: object; options: object }>();
  private targetStates: StateSet[] = [];
  private declarations = new Declarations();

  constructor(
    readonly name: string,
    public configuration: Configuration,
    readonly runtime: Runtime,
    private readonly journal: Journal,
  ) {
    const place = `Dependency "${name}"`;
    this.labels = new MethodLabels(name);
    this.layers = { ...configuration.layers(place), declared: {} };
    this.settings = resolveShared(this.layers, place);
    this.states = new StateSet(undefined, this);
    this.keepTargets();
    const { states } = this;
    this.handle = {
      ...states.handles(),
      get custom(): DependencyHandle['custom'] {
        return states.handles().custom;
      },
      name,
      partition: (key) => this.partitions?.find(toPartitionKey(key, 'partition') ?? '')?.handles(),
      snapshot: () => this.snapshot(),
    };
  }

  get mode(): Mode {
    return this.settings.mode;
  }

  /** Whether a policy's state decides on real calls. */
  enforces(policy: string): boolean {
    return this.mode === 'enforce' && !this.settings.off.includes(policy);
  }

  /** Takes in a method's options for the shared policies. It changes nothing if it throws. */
  declare(method: MethodSpec): MethodPlan {
    const declarations = this.declarations.plus(method, this.name);
    const layers = declarations === this.declarations ? this.layers : { ...this.layers, declared: declarations.shared };
    const plan = planMethod(layers, method, method.place, this.shadows);
    for (const policy of method.custom ?? []) this.journal.catalogue.add(policy);
    if (layers !== this.layers) this.apply(layers, method.place);
    this.declarations = declarations;
    for (const policy of method.custom ?? []) this.adopt(policy, method);
    if (method.lasting) this.methods.push(method);
    else this.operations.set(method.label, method);
    for (const [policy, own] of Object.entries(policiesOf(method))) if (own) this.usedPolicies.add(policy);
    return plan;
  }

  /** It changes nothing if it throws. */
  configure(configuration: Configuration, place: string): void {
    const layers = { ...this.layers, ...configuration.layers(place) };
    for (const method of this.methods) planMethod(layers, method, `${place}, for ${method.place}`, this.shadows);
    this.apply(layers, place);
    this.configuration = configuration;
  }

  optionsOf(policy: PolicySpec): object {
    return this.custom.get(policy)?.options ?? this.settings.policies[policy.name] ?? {};
  }

  statesAt(target: string, partition: string | undefined): StateSet {
    this.hasTargets = true;
    const key = toPartitionKey(partition === undefined ? target : JSON.stringify([partition, target]), this.name);
    return this.statesFor(key, this.runtime.clock.now());
  }

  statesFor(key: string | undefined, now: number): StateSet {
    if (key === undefined) return this.states;
    return (this.partitions ??= new Partitions(this.settings.partitions, this)).findOrCreate(key, now) ?? this.states;
  }

  partitionStates(): StateSet[] {
    return this.partitions?.all() ?? [];
  }

  onPartitionChange(states: StateSet, change: 'use' | 'notable'): void {
    this.partitions?.onChange(states, change);
  }

  snapshot(): DependencySnapshot {
    const { critical, mode, off } = this.settings;
    const recent = this.journal.recentOf(this.name, mode === 'observe');
    return {
      name: this.name,
      critical,
      mode,
      ...(off.length > 0 && { off: [...off] }),
      ...(recent && { recent }),
      ...this.states.snapshot(),
      ...(this.partitions && { partitions: this.partitions.snapshot() }),
    } as DependencySnapshot;
  }

  private adopt(policy: PolicySpec, { policies, place }: MethodSpec): void {
    if (this.custom.has(policy)) return;
    const own = policies[policy.name] ?? {};
    this.custom.set(policy, { own, options: resolve(policy, this.layers, own, place) });
    this.policies = [...this.policies.filter(({ name }) => name !== policy.name), policy];
  }

  private apply(layers: Layers, place: string): void {
    const custom = this.policies.flatMap((policy) => {
      const entry = this.custom.get(policy);
      return entry ? { entry, options: resolve(policy, layers, entry.own, place) } : [];
    });
    this.settings = resolveShared(layers, place);
    this.layers = layers;
    for (const { entry, options } of custom) entry.options = options;
    this.states.configure();
    this.partitions?.configure(this.settings.partitions);
    this.keepTargets();
    const { mode, off } = this.settings;
    if (mode !== 'observe') this.dropShadows();
    if (mode !== 'off' && off.length === 0) return;
    for (const states of [this.states, ...this.partitionStates()])
      states.switchOff(({ name }) => mode === 'off' || off.includes(name));
  }

  /** So that an operator can open the circuit of a standby that has had no call. */
  private keepTargets(): void {
    const earlier = this.targetStates;
    const targets = this.policies.flatMap((policy) => policy.state?.targets?.(this.optionsOf(policy)) ?? []);
    this.targetStates = targets.map((target) => {
      const states = this.statesAt(target, undefined);
      states.retain();
      return states;
    });
    for (const states of earlier) states.release();
  }

  /** They would hold slots and permits that real calls now need. */
  private dropShadows(): void {
    for (const shadow of this.shadows) shadow.unsubscribe();
    this.shadows.clear();
  }
}
