import type { Attempt } from '../core/attempt.js';
import type { Call } from '../core/call.js';
import type { Method } from '../core/method.js';
import { MethodInterpreter, readOwnKey } from '../effects/index.js';
import { type MethodPlan, type MethodSpec, planMethod } from './dependency-settings.js';
import type { DependencyState } from './dependency.js';
import { toPartitionKey } from './partitions.js';
import { warnOfFailure } from './shadow.js';

export type NamedSpec = MethodSpec & Pick<Method, 'name' | 'label'>;

/** The chain of a decorated method, or of an `execute`. It follows changes to the dependency's configuration. */
export class ProtectedMethod {
  method: Method;

  private plan: MethodPlan;

  constructor(
    private readonly spec: NamedSpec,
    protected readonly state: DependencyState,
  ) {
    this.plan = state.declare(spec);
    this.method = this.describe();
  }

  prepare(call: Call): void {
    const { state } = this;
    call.states = undefined;
    if (this.plan.layers !== state.layers) {
      this.plan = planMethod(state.layers, this.spec, this.spec.label);
      this.method = this.describe();
    }
    call.method = this.method;
    call.chain = this.plan.chain;
    call.states = state.statesFor(this.readKeys(call), call.startedAt);
    call.states.retain();
  }

  injectedFault(attempt: Attempt): Promise<void> | undefined {
    return this.state.beforeAttempt?.(attempt);
  }

  private describe(): Method {
    const { state, plan } = this;
    const { name, label } = this.spec;
    return {
      runtime: state.runtime,
      dependency: state.name,
      name,
      label,
      traits: plan.chain.traits,
      interpreter: new MethodInterpreter(plan.rules, state.labels.historyOf(label)),
      timers: state.runtime.timers,
      isEnforced: plan.mode === 'enforce',
      isShadow: false,
      warnOnce: state.labels.warnOnce.bind(state.labels, label),
    };
  }

  /** Runs the method's functions for its idempotency key and its partition, and gives the partition. */
  private readKeys(call: Call): string | undefined {
    const { mode, partitionBy } = this.plan;
    try {
      readOwnKey(call);
      return partitionBy && toPartitionKey(partitionBy.apply(call.instance, call.args), this.spec.label);
    } catch (error) {
      if (mode === 'enforce') throw error;
      if (mode === 'observe') warnOfFailure(this.method, 'idempotencyKey or partitionBy');
      return undefined;
    }
  }
}
