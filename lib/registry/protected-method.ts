import type { Attempt } from '../core/attempt.js';
import type { Call } from '../core/call.js';
import type { Callable, Method } from '../core/method.js';
import { observableKind } from '../core/results/observable.js';
import type { ResultKind } from '../core/results/result-kind.js';
import { undecidedKind } from '../core/results/undecided.js';
import { readOwnKey } from '../repeat-safety/idempotency-key.js';
import { MethodInterpreter } from '../repeat-safety/interpreter.js';
import { type MethodPlan, type MethodSpec, planMethod } from './dependency-settings.js';
import type { DependencyState } from './dependency.js';
import { toPartitionKey } from './partitions.js';
import { warnOfFailure } from './shadow.js';

/** One method of one class in one application, or one `execute`, with its chain. */
export class ProtectedMethod implements Callable {
  method: Method;
  kind: ResultKind;

  private plan: MethodPlan;

  constructor(
    private readonly spec: MethodSpec & Pick<Method, 'name' | 'label'> & Pick<Callable, 'kind'>,
    private readonly state: DependencyState,
    readonly invoke: (attempt: Attempt) => unknown,
  ) {
    this.kind = spec.kind;
    this.plan = state.declare(spec);
    this.method = this.describe();
  }

  call(instance: unknown, args: unknown[]): unknown {
    // With no policies to run it again, the body runs once and at once, as it would with no decorators.
    const isEager = this.kind === observableKind && this.state.mode !== 'enforce';
    return (isEager ? undecidedKind : this.kind).call(this, instance, args);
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
      interpreter: new MethodInterpreter(plan.rules, state.historyOf(label)),
      timers: state.runtime.timers,
      isEnforced: plan.mode === 'enforce',
      isShadow: false,
      warnOnce: state.warnOnce.bind(state, label),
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
