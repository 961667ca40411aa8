import type { Observable } from 'rxjs';
import type { CurrentCall } from '../context/current-call.js';
import type { UnprotectedTarget } from '../core/coverage.js';
import { parseOptions } from '../support/options.js';
import type { DependencyTable } from './dependency-table.js';
import { type DependencyOptions, dependencySchema } from './dependency.options.js';
import { describeMethods, type MethodDescription } from './describe.js';
import type { ExecuteOptions } from './execute.options.js';
import { Executor } from './executor.js';
import type { BreakwaterEvent, DependencyHandle, DependencySnapshot, TrafficEvent } from './policy-types.js';

/** What is protected, and what is not. */
export interface RegistryDescription {
  readonly methods: MethodDescription[];
  /** Since the boot, the most called first. */
  readonly unprotected: UnprotectedTarget[];
}

/** One breaker, one bulkhead and one retry budget for each named dependency of the application. Inject it. */
export class DependencyRegistry {
  /** State changes, retries made and withheld, refusals, deadlines and fallbacks. A listener that throws is logged. */
  readonly events: Observable<BreakwaterEvent>;
  /** One event per call and one per attempt. They are not built while no one listens. */
  readonly traffic: Observable<TrafficEvent>;

  /** Aborts when shutdown begins, before any of the application's own hooks run. */
  readonly shutdown: AbortSignal;

  private readonly executor: Executor;

  /** @internal */
  constructor(
    /** @internal */
    readonly table: DependencyTable,
    private readonly takeOwnership: (instance: object) => void,
  ) {
    this.executor = new Executor(table);
    const controller = new AbortController();
    this.shutdown = controller.signal;
    table.runtime.whenShuttingDown(() => controller.abort());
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

  /** Each method's effective options, and what has been called with no protection, as plain data. */
  describe(): RegistryDescription {
    return { methods: this.table.all().flatMap(describeMethods), unprotected: this.table.runtime.coverage.list() };
  }

  /**
   * Changes a dependency's options while it runs, with the precedence of `dependencies[name]`. Options that
   * are not named keep their values. A bad one throws and changes nothing. No call in flight is lost.
   */
  configure(name: string, options: DependencyOptions): void {
    const place = `registry.configure(${JSON.stringify(name)})`;
    const dependency = this.table.get(name);
    dependency.configure(
      dependency.configuration.withChanges(parseOptions(dependencySchema, options, place), place),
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
    return this.executor.execute(name, work, options);
  }

  /** Makes the decorators work on an instance that Nest did not create. Gives the instance back. */
  attach<Instance extends object>(instance: Instance): Instance {
    this.takeOwnership(instance);
    return instance;
  }
}
