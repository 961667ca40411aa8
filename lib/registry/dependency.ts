import type { Unsubscribable } from 'rxjs';
import type { Attempt } from '../core/attempt.js';
import type { Runtime } from '../core/runtime.js';
import { MethodHistory } from '../repeat-safety/history.js';
import { LogLine } from '../support/log-line.js';
import { logger } from '../support/logger.js';
import { Declarations } from './declarations.js';
import {
  type Layers,
  type MethodPlan,
  type MethodSpec,
  planMethod,
  resolveShared,
  type SharedSettings,
} from './dependency-settings.js';
import type { Configuration } from './configuration.js';
import type { Journal } from './journal.js';
import type { Mode } from './mode.js';
import { Partitions, toPartitionKey } from './partitions.js';
import type { DependencyHandle, DependencySnapshot } from './policy-types.js';
import { type StateOwner, StateSet } from './state-set.js';

/** Operations become metric labels, and are never forgotten. Further ones share one label. */
const MAX_OPERATIONS = 100;
const OTHER_OPERATIONS = 'other';

/** The state and settings of one named dependency in one application. */
export class DependencyState implements StateOwner {
  readonly states: StateSet;
  readonly handle: DependencyHandle;
  /** Set by tests: runs before each attempt's body, to delay it or to fail it. */
  beforeAttempt: ((attempt: Attempt) => Promise<void> | undefined) | undefined = undefined;

  readonly lingering = new Set<Unsubscribable>();
  /** The decorated methods, so that a new configuration can be checked against them. */
  readonly methods: MethodSpec[] = [];
  /** The policies that a method or an `execute` has asked for. The others have a state too, which stays idle. */
  readonly usedPolicies = new Set<string>();
  /** Replaced, never changed, so that methods can tell by identity when to rebuild their chains. */
  layers: Layers;

  private settings: SharedSettings;
  private declarations = new Declarations();
  private partitions: Partitions | undefined = undefined;
  private readonly operations = new Set<string>();
  private readonly histories = new Map<string, MethodHistory>();
  private readonly warnings = new Set<string>();

  constructor(
    readonly name: string,
    public configuration: Configuration,
    readonly runtime: Runtime,
    private readonly journal: Journal,
  ) {
    const place = `Dependency "${name}"`;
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

  get hasBeenExecuted(): boolean {
    return this.operations.size > 0;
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

  /** What events, metrics and the log call an `execute`. */
  labelFor(operation: string): string {
    if (this.operations.size < MAX_OPERATIONS) this.operations.add(operation);
    if (this.operations.has(operation)) return operation;
    this.warnOnce(
      'execute',
      'operations',
      `has had ${MAX_OPERATIONS} different operations, so further ones are reported as "${OTHER_OPERATIONS}". Name an operation after what it does, not after its input.`,
    );
    return OTHER_OPERATIONS;
  }

  historyOf(label: string): MethodHistory {
    const history = this.histories.get(label) ?? new MethodHistory();
    this.histories.set(label, history);
    return history;
  }

  warnOnce(label: string, topic: string, message: string): void {
    const id = `${topic} ${label}`;
    if (this.warnings.has(id)) return;
    this.warnings.add(id);
    const text = `${JSON.stringify(label).slice(1, -1)} (dependency ${JSON.stringify(this.name)}) ${message}`;
    logger.warn(new LogLine(text, 'advice', { dependency: this.name }, { method: label }));
  }

  private apply(layers: Layers, place: string): void {
    this.settings = resolveShared(layers, place);
    this.layers = layers;
    this.states.configure(this.settings.policies);
    this.partitions?.configure(this.settings);
    const { mode, off } = this.settings;
    // They would hold places that real calls now need.
    if (mode !== 'observe') for (const shadow of this.lingering) shadow.unsubscribe();
    if (mode !== 'observe') this.lingering.clear();
    if (mode !== 'off' && off.length === 0) return;
    for (const states of [this.states, ...this.partitionStates()])
      states.switchOff(({ name }) => mode === 'off' || off.includes(name));
  }
}
