import type { ApplicationConfig, DiscoveryService } from '@nestjs/core';
import type { RecordStore } from '../store/record-store.js';
import { BreakwaterConfigError } from '../support/options.js';
import { isShape } from '../support/shapes.js';
import { bindRoute, checkHandler } from './bind-route.js';
import { IdempotencyInterceptor } from './idempotency.interceptor.js';
import { RecordKeeper } from './record-keeper.js';
import type { RouteSite } from './route.js';
import { isOverridden, placeOf, ROUTES_TOKEN, sitesOf } from './sites.js';

/** Finds an application's `@Idempotent` methods by their classes, where no decorator can hide them. */
export class IdempotentRoutes {
  /** Tells the real one from a test's automatic mock. */
  readonly brand: string = ROUTES_TOKEN;
  /** Absent if there are none. */
  readonly keeper: RecordKeeper | undefined;

  private readonly interceptors = new Map<RouteSite, IdempotencyInterceptor>();

  constructor(
    private readonly discovery: DiscoveryService,
    config: ApplicationConfig,
    openStore: () => RecordStore,
  ) {
    const classes = [...discovery.getControllers(), ...discovery.getProviders()];
    const sites = classes.flatMap(({ metatype }) => sitesOf((metatype?.prototype as object | undefined) ?? null));
    for (const site of new Set(sites)) {
      this.keeper ??= new RecordKeeper(openStore());
      this.interceptors.set(site, new IdempotencyInterceptor(bindRoute(site, config), this.keeper));
    }
  }

  interceptorOf(site: RouteSite): IdempotencyInterceptor {
    const interceptor = this.interceptors.get(site);
    if (interceptor) return interceptor;
    throw new BreakwaterConfigError(placeOf(site), 'its method was copied to another class. Extend its class instead.');
  }

  /** A constructor may have put a wrapper on its instance, and Nest would call that. */
  checkInstances(): void {
    for (const { instance } of this.discovery.getControllers()) {
      if (!isShape(instance)) continue;
      const prototype = Object.getPrototypeOf(instance) as object;
      for (const site of sitesOf(prototype)) if (!isOverridden(site, prototype)) checkHandler(site, instance);
    }
  }
}
