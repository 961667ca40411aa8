import { type CallHandler, type ExecutionContext, Injectable, UseInterceptors } from '@nestjs/common';
import type { Observable } from 'rxjs';
import { InjectFromModule, unitTests } from '../core/decorators/ownership.js';
import { BreakwaterConfigError } from '../support/options.js';
import type { IdempotentRoutes } from './idempotent-routes.js';
import type { IdempotentOptions } from './idempotent.options.js';
import type { RouteSite } from './route.js';
import { addSite, ownSites, placeOf, ROUTES_TOKEN } from './sites.js';

/** Runs an HTTP route's handler once for each `Idempotency-Key`, and replays its response to a repeat. */
export function Idempotent(options?: IdempotentOptions): MethodDecorator {
  return (prototype: object, key: string | symbol, descriptor: PropertyDescriptor | undefined): void => {
    if (typeof prototype === 'function' || typeof descriptor?.value !== 'function') {
      const { name } = typeof prototype === 'function' ? prototype : prototype.constructor;
      throw new BreakwaterConfigError(name, '@Idempotent works on a controller’s methods only. Put it on each route.');
    }
    const label = `${prototype.constructor.name}.${String(key)}`;
    if (ownSites(prototype).some((other) => other.key === key)) {
      throw new BreakwaterConfigError(label, 'it has @Idempotent twice. Keep one.');
    }

    @Injectable()
    class RouteInterceptor {
      constructor(@InjectFromModule(ROUTES_TOKEN) private readonly routes: IdempotentRoutes) {}

      intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
        if (unitTests.standIn && this.routes?.brand !== ROUTES_TOKEN) return next.handle();
        return this.routes.interceptorOf(site).intercept(context, next);
      }
    }
    const site: RouteSite = { prototype, key, label, options, interceptor: RouteInterceptor };
    addSite(site);
    UseInterceptors(RouteInterceptor)(prototype, key, descriptor);

    // Without the module the boot must fail, even if a wrapper hides the interceptor. Nest prints both names.
    Object.defineProperty(RouteInterceptor, 'name', { value: placeOf(site) });
    InjectFromModule(ROUTES_TOKEN)(prototype, Symbol(placeOf(site)));
  };
}
