import { MISSING_MODULE_REMEDY } from '../core/decorators/ownership.js';
import { sharedSymbol } from '../support/process-wide.js';
import type { RouteSite } from './route.js';

/** Nest prints the token when the module is missing, so it reads as the remedy. */
export const ROUTES_TOKEN = `IdempotentRoutes (${MISSING_MODULE_REMEDY})`;

// On the class and not on the method, which a later decorator may replace.
const SITES = sharedSymbol('idempotent-sites');

export function ownSites(prototype: object): RouteSite[] {
  return (Reflect.getOwnMetadata(SITES, prototype) as RouteSite[] | undefined) ?? [];
}

export function addSite(site: RouteSite): void {
  Reflect.defineMetadata(SITES, [...ownSites(site.prototype), site], site.prototype);
}

/** A class's `@Idempotent` methods, and those of its ancestors. */
export function sitesOf(prototype: object | null): RouteSite[] {
  return prototype ? [...ownSites(prototype), ...sitesOf(Object.getPrototypeOf(prototype) as object | null)] : [];
}

/** Whether a subclass has put a method of its own in the site's place. */
export function isOverridden(site: RouteSite, prototype: object): boolean {
  if (prototype === site.prototype) return false;
  return Object.hasOwn(prototype, site.key) || isOverridden(site, Object.getPrototypeOf(prototype) as object);
}

export function placeOf({ label }: RouteSite): string {
  return `@Idempotent on ${label}`;
}
