import type { Attempt } from '../core/attempt.js';
import type { Call } from '../core/call.js';
import type { Callable, Method } from '../core/method.js';
import type { ResultKind } from '../core/results/result-kind.js';
import { readOwnKey } from '../repeat-safety/idempotency-key.js';
import { MethodInterpreter } from '../repeat-safety/interpreter.js';
import { type MethodPlan, type MethodSpec, planMethod } from './dependency-settings.js';
import type { DependencyState } from './dependency.js';
import { toPartitionKey } from './partitions.js';

/** One method of one class in one application, or one `execute`, with its chain. */
export class ProtectedMethod implements Callable {
  readonly method: Method;
  kind: ResultKind;

  private plan: MethodPlan;
  private readonly interpreter: MethodInterpreter;

  constructor(
    private readonly spec: MethodSpec & Pick<Method, 'name' | 'label'> & Pick<Callable, 'kind'>,
    private readonly state: DependencyState,
    readonly invoke: (attempt: Attempt) => unknown,
  ) {
    const { name, label, kind } = spec;
    this.kind = kind;
    this.plan = state.declare(spec);
    const { traits } = this.plan.chain;
    const interpreter = (this.interpreter = new MethodInterpreter(this.plan.rules, state.historyOf(label)));
    const warnOnce = state.warnOnce.bind(state, label);
    this.method = { runtime: state.runtime, dependency: state.name, name, label, traits, interpreter, warnOnce };
  }

  prepare(call: Call): void {
    const { state } = this;
    const { label } = this.method;
    call.states = undefined;
    if (this.plan.layers !== state.layers) {
      this.plan = planMethod(state.layers, this.spec, label);
      this.interpreter.rules = this.plan.rules;
    }
    const { chain, partitionBy } = this.plan;
    call.chain = chain;
    readOwnKey(call);
    call.states = state.statesFor(partitionBy && toPartitionKey(partitionBy.apply(call.instance, call.args), label));
    call.states.retain();
  }

  injectedFault(attempt: Attempt): Promise<void> | undefined {
    return this.state.beforeAttempt?.(attempt);
  }
}
