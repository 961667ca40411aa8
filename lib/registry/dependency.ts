import type { Attempt } from '../core/attempt.js';
import type { Runtime } from '../core/runtime.js';
import { MethodHistory } from '../repeat-safety/history.js';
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
import { type GivenDependency, overlayDependency } from './dependency.options.js';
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

  private settings: SharedSettings;
  private declarations = new Declarations();
  private partitions: Partitions | undefined = undefined;
  /** The decorated methods, so that a new configuration can be checked against them. */
  private readonly methods: MethodSpec[] = [];
  private readonly operations = new Set<string>();
  private readonly histories = new Map<string, MethodHistory>();
  private readonly warnings = new Set<string>();

  constructor(
    readonly name: string,
    /** Replaced, never changed, so that methods can tell by identity when to rebuild their chains. */
    public layers: Layers,
    readonly runtime: Runtime,
  ) {
    this.settings = resolveShared(layers, `Dependency "${name}"`);
    this.states = new StateSet(undefined, this.settings.policies, this);
    this.handle = {
      ...this.states.handles(),
      name,
      partition: (key) => this.partitions?.find(toPartitionKey(key, 'partition') ?? '')?.handles(),
      snapshot: () => this.snapshot(),
    };
  }

  /** Takes in a method's options for the shared policies. It changes nothing if it throws. */
  declare(method: MethodSpec): MethodPlan {
    const declarations = this.declarations.plus(method, this.name);
    const layers = declarations === this.declarations ? this.layers : { ...this.layers, declared: declarations.shared };
    const plan = planMethod(layers, method, method.place);
    if (layers !== this.layers) this.apply(layers, method.place);
    this.declarations = declarations;
    if (method.lasting) this.methods.push(method);
    return plan;
  }

  /** It changes nothing if it throws. */
  configure(changes: GivenDependency, place: string): void {
    const layers = { ...this.layers, overrides: overlayDependency(this.layers.overrides, changes, place) };
    for (const method of this.methods) planMethod(layers, method, `${place}, for ${method.place}`);
    this.apply(layers, place);
  }

  statesFor(key: string | undefined): StateSet {
    if (key === undefined) return this.states;
    return (this.partitions ??= new Partitions(this.settings, this)).findOrCreate(key) ?? this.states;
  }

  partitionStates(): StateSet[] {
    return this.partitions?.all() ?? [];
  }

  onPartitionChange(states: StateSet, change: 'use' | 'notable'): void {
    this.partitions?.onChange(states, change);
  }

  snapshot(): DependencySnapshot {
    return {
      name: this.name,
      critical: this.settings.critical,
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
    logger.warn(`${JSON.stringify(label).slice(1, -1)} (dependency ${JSON.stringify(this.name)}) ${message}`);
  }

  private apply(layers: Layers, place: string): void {
    this.settings = resolveShared(layers, place);
    this.layers = layers;
    this.states.configure(this.settings.policies);
    this.partitions?.configure(this.settings);
  }
}
