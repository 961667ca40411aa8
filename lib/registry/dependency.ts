import type { Unsubscribable } from 'rxjs';
import type { Attempt } from '../core/attempt.js';
import type { Runtime } from '../core/runtime.js';
import type { Configuration } from './configuration.js';
import { Declarations } from './declarations.js';
import {
  type Layers,
  type MethodPlan,
  type MethodSpec,
  planMethod,
  resolveShared,
  type SharedSettings,
} from './dependency-settings.js';
import type { Journal } from './journal.js';
import { MethodLabels } from './method-labels.js';
import type { Mode } from './mode.js';
import { Partitions, toPartitionKey } from './partitions.js';
import type { DependencyHandle, DependencySnapshot } from './policy-types.js';
import { type StateOwner, StateSet } from './state-set.js';

/** The state and settings of one named dependency in one application. */
export class DependencyState implements StateOwner {
  readonly states: StateSet;
  readonly handle: DependencyHandle;
  readonly labels: MethodLabels;
  /** Set by tests: runs before each attempt's body, to delay it or to fail it. */
  beforeAttempt: ((attempt: Attempt) => Promise<void> | undefined) | undefined = undefined;

  readonly shadows = new Set<Unsubscribable>();
  /** The decorated methods, so that a new configuration can be checked against them. */
  readonly methods: MethodSpec[] = [];
  /** The policies that a method or an `execute` has asked for. The others have a state too, which stays idle. */
  readonly usedPolicies = new Set<string>();
  /** Replaced, never changed, so that methods can tell by identity when to rebuild their chains. */
  layers: Layers;

  private settings: SharedSettings;
  private declarations = new Declarations();
  private partitions: Partitions | undefined = undefined;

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
    this.states = new StateSet(undefined, this.settings.policies, this);
    this.handle = {
      ...this.states.handles(),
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
    const plan = planMethod(layers, method, method.place);
    if (layers !== this.layers) this.apply(layers, method.place);
    this.declarations = declarations;
    if (method.lasting) this.methods.push(method);
    for (const policy in method.policies) if (method.policies[policy]) this.usedPolicies.add(policy);
    return plan;
  }

  /** It changes nothing if it throws. */
  configure(configuration: Configuration, place: string): void {
    const layers = { ...this.layers, ...configuration.layers(place) };
    for (const method of this.methods) planMethod(layers, method, `${place}, for ${method.place}`);
    this.apply(layers, place);
    this.configuration = configuration;
  }

  statesFor(key: string | undefined, now: number): StateSet {
    if (key === undefined) return this.states;
    return (this.partitions ??= new Partitions(this.settings, this)).findOrCreate(key, now) ?? this.states;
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

  private apply(layers: Layers, place: string): void {
    this.settings = resolveShared(layers, place);
    this.layers = layers;
    this.states.configure(this.settings.policies);
    this.partitions?.configure(this.settings);
    const { mode, off } = this.settings;
    if (mode !== 'observe') this.dropShadows();
    if (mode !== 'off' && off.length === 0) return;
    for (const states of [this.states, ...this.partitionStates()])
      states.switchOff(({ name }) => mode === 'off' || off.includes(name));
  }

  /** They would hold slots and permits that real calls now need. */
  private dropShadows(): void {
    for (const shadow of this.shadows) shadow.unsubscribe();
    this.shadows.clear();
  }
}
