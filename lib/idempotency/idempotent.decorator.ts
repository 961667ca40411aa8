import { Inject, Injectable, UseInterceptors } from '@nestjs/common';
import { ApplicationConfig } from '@nestjs/core';
import { type BreakwaterStore, STORE } from '../store/store.js';
import { BreakwaterConfigError } from '../support/options.js';
import { bindRoute } from './bind-route.js';
import { IdempotencyInterceptor } from './idempotency.interceptor.js';
import type { IdempotentOptions } from './idempotent.options.js';
import type { RouteSite } from './route.js';
import { watchBody } from './watch-body.js';

const DECORATED = Symbol('Idempotent');

/** Runs an HTTP route's handler once for each `Idempotency-Key`, and replays its response to a repeat. */
export function Idempotent(options?: IdempotentOptions): MethodDecorator {
  return (prototype: object, key: string | symbol, descriptor: PropertyDescriptor | undefined): void => {
    if (typeof prototype === 'function' || typeof descriptor?.value !== 'function') {
      const { name } = typeof prototype === 'function' ? prototype : prototype.constructor;
      throw new BreakwaterConfigError(name, '@Idempotent works on a controller’s methods only. Put it on each route.');
    }
    const site: RouteSite = { prototype, key, label: `${prototype.constructor.name}.${String(key)}` };
    if (Reflect.hasOwnMetadata(DECORATED, prototype, key)) {
      throw new BreakwaterConfigError(site.label, 'it has @Idempotent twice. Keep one.');
    }
    Reflect.defineMetadata(DECORATED, true, prototype, key);

    @Injectable()
    class RouteInterceptor extends IdempotencyInterceptor {
      constructor(@Inject(STORE) store: BreakwaterStore, @Inject(ApplicationConfig) config: ApplicationConfig) {
        super(bindRoute(site, options, new.target, config), store.records);
      }
    }
    // Nest prints the name when the module is missing.
    Object.defineProperty(RouteInterceptor, 'name', { value: `@Idempotent on ${site.label}` });

    watchBody(site, descriptor);
    UseInterceptors(RouteInterceptor)(prototype, key, descriptor);
  };
}
