import { isAttempt } from '../core/attempt.js';
import type { Call } from '../core/call.js';
import type { CallRun } from '../core/call-run.js';
import type { Method } from '../core/method.js';
import { hasTarget } from '../core/scope.js';
import { MethodInterpreter, readOwnKey } from '../effects/index.js';
import { type MethodPlan, type MethodSpec, planMethod } from './dependency-settings.js';
import type { DependencyState } from './dependency.js';
import { toPartitionKey } from './partitions.js';
import { warnOfFailure } from './shadow.js';

export type NamedSpec = MethodSpec & Pick<Method, 'name'>;

/** The chain of a decorated method, or of an `execute`. It follows changes to the dependency's configuration. */
export class ProtectedMethod {
  method!: Method;

  private plan!: MethodPlan;
  private interpreter!: MethodInterpreter;

  constructor(
    private readonly spec: NamedSpec,
    protected readonly state: DependencyState,
  ) {
    this.follow(state.declare(spec));
  }

  prepare(run: CallRun): void {
    const { state, spec } = this;
    const { call } = run;
    run.interpreter = this.interpreter;
    if (this.plan.layers !== state.layers) this.follow(planMethod(state.layers, spec, spec.label, state.shadows));
    const { plan } = this;
    call.method = this.method;
    run.interpreter = this.interpreter;
    run.chain = plan.chain;
    run.faults = state;
    // A call with no key function, no partition and nothing around it has no keys to read.
    const hasKeys = plan.partitionBy ?? plan.traits.keyOf ?? run.hadContext;
    run.states = hasKeys ? state.statesFor(this.readKeys(call), call.startedAt) : state.states;
    // A helper of a method that fails over works for the same target.
    const chooser =
      state.hasTargets && !plan.traits.choosesTargets ? (call.enclosing ?? call.origin)?.closest(hasTarget) : undefined;
    if (isAttempt(chooser) && chooser.call.method.dependency === state.name)
      run.states = run.states.at(chooser.target as string);
    if (run.states.partition !== undefined) run.states.retain();
  }

  private follow(plan: MethodPlan): void {
    this.plan = plan;
    this.interpreter = new MethodInterpreter(plan.rules);
    this.method = this.describe();
  }

  private describe(): Method {
    const { state, plan } = this;
    const { name, label } = this.spec;
    return {
      runtime: state.runtime,
      dependency: state.name,
      id: this.spec.lasting ? this.spec : name,
      name,
      label,
      traits: plan.traits,
      rules: plan.rules,
      ...state.labels.memoryOf(label),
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
      if (mode === 'observe') warnOfFailure(this.method, 'its idempotencyKey or partitionBy function');
      return undefined;
    }
  }
}
