import { CallView, type CurrentCall } from '../context/current-call.js';
import type { Attempt } from '../core/attempt.js';
import type { Callable, CallRun, ResultKind } from '../core/call-run.js';
import { nameSchema } from '../core/decorators/naming.js';
import type { Method } from '../core/method.js';
import { declaredKind, RESULT_KINDS } from '../core/results/declared-kind.js';
import { asyncCallback, parseOptions } from '../support/options.js';
import type { DependencyTable } from './dependency-table.js';
import { type ExecuteOptions, executeSchema } from './execute.options.js';
import { type AnyFunction, OptionsOutline, replaceFunctions } from './options-outline.js';
import { ProtectedMethod } from './protected-method.js';

type Work = (call: CurrentCall) => unknown;

const workSchema = asyncCallback<Work>();

/** For each operation of a dependency. */
const MAX_PLANS = 8;

/** The chain for options of one outline. It holds none of their functions, which belong to one call. */
interface Plan {
  readonly outline: OptionsOutline;
  readonly method: ProtectedMethod;
}

/** One `execute`. It is the call's instance too, which is how a shared plan finds this call's functions. */
class Job implements Callable {
  readonly method: Method;

  constructor(
    private readonly shared: ProtectedMethod,
    public kind: ResultKind,
    private readonly work: Work,
    readonly functions: readonly AnyFunction[],
  ) {
    this.method = shared.method;
  }

  prepare(run: CallRun): void {
    this.shared.prepare(run);
  }

  invoke(attempt: Attempt): unknown {
    // Not called as a method, or the job would be its `this`.
    const { work } = this;
    return work(new CallView(attempt));
  }
}

function functionOfJob(index: number): AnyFunction {
  return function (this: Job, ...args) {
    return this.functions[index]?.apply(undefined, args);
  };
}

/** Runs `registry.execute`. Options are checked, and made into a chain, only when they differ from recent ones. */
export class Executor {
  /** By dependency, then by operation. */
  private readonly plans = new Map<string, Map<unknown, Plan[]>>();

  constructor(private readonly table: DependencyTable) {}

  execute(name: string, work: Work, options: ExecuteOptions | undefined): unknown {
    const kind = RESULT_KINDS[declaredKind(work)];
    try {
      if (typeof work !== 'function') parseOptions(workSchema, work, placeOf(name));
      const functions: AnyFunction[] = [];
      const job = new Job(
        this.find(name, options, functions) ?? this.plan(name, options, functions),
        kind,
        work,
        functions,
      );
      return kind.call(job, job, []);
    } catch (error) {
      return kind.fail(error);
    }
  }

  private find(
    name: string,
    options: ExecuteOptions | undefined,
    functions: AnyFunction[],
  ): ProtectedMethod | undefined {
    for (const { outline, method } of this.plans.get(name)?.get(options?.operation) ?? []) {
      if (outline.matches(options, functions)) return method;
      functions.length = 0;
    }
    return undefined;
  }

  private plan(name: string, options: ExecuteOptions | undefined, functions: AnyFunction[]): ProtectedMethod {
    const place = placeOf(name);
    const checked = parseOptions(executeSchema, options, place);
    const replaced = replaceFunctions(options, (given) => functionOfJob(functions.push(given) - 1));
    const shareable = functions.length === 0 ? checked : parseOptions(executeSchema, replaced, place);
    const { operation = 'execute', partitionBy, custom = [], ...named } = shareable;
    const dependency = this.table.getOrAdd(parseOptions(nameSchema, name, place));
    const label = dependency.labels.labelFor(operation);
    const own = Object.fromEntries(custom.map((use) => [use.policy.name, use.read(place, {}).options]));
    const spec = {
      name: operation,
      label,
      place,
      policies: { ...named, ...own },
      partitionBy,
      custom: custom.map((use) => use.policy),
      lasting: false,
    };
    const method = new ProtectedMethod(spec, dependency);
    const outline = new OptionsOutline(options);
    if (label === operation && outline.matches(options, []))
      this.remember(name, options?.operation, { outline, method });
    return method;
  }

  private remember(name: string, operation: unknown, plan: Plan): void {
    const byOperation = this.plans.get(name) ?? new Map<unknown, Plan[]>();
    this.plans.set(name, byOperation);
    byOperation.set(operation, [plan, ...(byOperation.get(operation) ?? []).slice(0, MAX_PLANS - 1)]);
  }
}

function placeOf(name: string): string {
  return `registry.execute(${JSON.stringify(name)})`;
}
