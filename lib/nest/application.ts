import { Runtime } from '../core/runtime.js';
import { addApplication } from '../effects/index.js';
import { DependencyTable } from '../registry/dependency-table.js';
import type { GivenPolicies } from '../registry/dependency.options.js';
import { DependencyRegistry } from '../registry/dependency.registry.js';
import { spotClients } from '../sources/drivers/spot.js';
import { watchDrivers } from '../sources/drivers/watch.js';
import { watchWire } from '../sources/http/watch.js';
import { ResilienceInterceptor } from './resilience.interceptor.js';

/** All the state of one application. It needs no Nest container. */
export class Application {
  readonly runtime = new Runtime();
  readonly interceptor: ResilienceInterceptor;
  readonly registry: DependencyRegistry;

  constructor(options: GivenPolicies) {
    const { drivers = true } = options;
    this.runtime.drivers = drivers !== false;
    this.runtime.cancelStatements = typeof drivers === 'object' && drivers.cancelStatements === true;
    this.runtime.ignoreRequests = options.ignoreRequests;
    addApplication(this.runtime);
    watchWire(this.runtime.drivers);
    this.findDrivers();
    if (options.inTransaction) this.runtime.transactionProbes.push(options.inTransaction);
    const table = new DependencyTable(options, this.runtime);
    this.interceptor = new ResilienceInterceptor(table);
    this.registry = new DependencyRegistry(table, (instance) => this.interceptor.attach(instance));
  }

  /** `holders` are objects that may be, or may hold, a database client. */
  findDrivers(holders: readonly unknown[] = []): void {
    if (!this.runtime.drivers) return;
    watchDrivers();
    spotClients(holders);
  }
}
