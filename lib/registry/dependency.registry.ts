import type { Observable } from 'rxjs';
import { CallView, type CurrentCall } from '../context/current-call.js';
import { nameSchema } from '../core/decorators/naming.js';
import { declaredKind, RESULT_KINDS } from '../core/results/declared-kind.js';
import { asyncCallback, parseOptions } from '../support/options.js';
import type { DependencyTable } from './dependency-table.js';
import { type DependencyOptions, dependencySchema } from './dependency.options.js';
import { type ExecuteOptions, executeSchema } from './execute.options.js';
import type { BreakwaterEvent, DependencyHandle, DependencySnapshot, TrafficEvent } from './policy-types.js';
import { ProtectedMethod } from './protected-method.js';

const workSchema = asyncCallback<(call: CurrentCall) => unknown>();

/** One breaker, one bulkhead and one retry budget for each named dependency of the application. Inject it. */
export class DependencyRegistry {
  /** State changes, retries made and withheld, refusals, deadlines and fallbacks. A listener that throws is logged. */
  readonly events: Observable<BreakwaterEvent>;
  /** One event per call and one per attempt. They are not built while no one listens. */
  readonly traffic: Observable<TrafficEvent>;

  /** @internal */
  constructor(
    /** @internal */
    readonly table: DependencyTable,
    private readonly takeOwnership: (instance: object) => void,
  ) {
    this.events = table.runtime.events.observable as Observable<BreakwaterEvent>;
    this.traffic = table.runtime.traffic.observable as Observable<TrafficEvent>;
  }

  /** A live view of one dependency. An unknown name throws, listing the known ones. */
  get(name: string): DependencyHandle {
    return this.table.get(name).handle;
  }

  /** The state of every dependency, by name, as plain data. */
  snapshot(): Record<string, DependencySnapshot> {
    return Object.fromEntries(this.table.all().map((dependency) => [dependency.name, dependency.snapshot()]));
  }

  /**
   * Changes a dependency's options while it runs, with the precedence of `dependencies[name]`. Options that
   * are not named keep their values. A bad one throws and changes nothing. No call in flight is lost.
   */
  configure(name: string, options: DependencyOptions): void {
    const place = `registry.configure(${JSON.stringify(name)})`;
    const dependency = this.table.get(name);
    dependency.configure(
      dependency.configuration.withRoot(parseOptions(dependencySchema, options, place), place),
      place,
    );
  }

  /** Runs `work` under the policies named, with the same state as the dependency's decorated methods. */
  execute<Result>(
    name: string,
    work: (call: CurrentCall) => Observable<Result>,
    policies?: ExecuteOptions,
  ): Observable<Result>;
  /** Runs `work` under the policies named, with the same state as the dependency's decorated methods. */
  execute<Result>(
    name: string,
    work: (call: CurrentCall) => PromiseLike<Result>,
    policies?: ExecuteOptions,
  ): Promise<Result>;
  /** Runs `work` under the policies named, with the same state as the dependency's decorated methods. */
  execute<Result>(
    name: string,
    work: (call: CurrentCall) => AsyncGenerator<Result>,
    policies?: ExecuteOptions,
  ): AsyncGenerator<Result>;
  execute(name: string, work: (call: CurrentCall) => unknown, options?: ExecuteOptions): unknown {
    const place = `registry.execute(${JSON.stringify(name)})`;
    const kind = RESULT_KINDS[declaredKind(work)];
    try {
      const { operation = 'execute', partitionBy, custom = [], ...named } = parseOptions(executeSchema, options, place);
      parseOptions(workSchema, work, place);
      const dependency = this.table.getOrAdd(parseOptions(nameSchema, name, place));
      const label = dependency.labelFor(operation);
      const own = Object.fromEntries(custom.map((use) => [use.policy, use.read(place, {}).options]));
      const policies = { ...named, ...own };
      const spec = {
        name: operation,
        label,
        place,
        kind,
        policies,
        partitionBy,
        custom: custom.flatMap((use) => use.custom ?? []),
        lasting: false,
      };
      return kind.call(new ProtectedMethod(spec, dependency, (attempt) => work(new CallView(attempt))), undefined, []);
    } catch (error) {
      return kind.fail(error);
    }
  }

  /** Makes the decorators work on an instance that Nest did not create. Gives the instance back. */
  attach<Instance extends object>(instance: Instance): Instance {
    this.takeOwnership(instance);
    return instance;
  }
}
