import type { Policy, PolicyStateSpec } from '../core/policy.js';
import * as list from '../policies/list.js';
import type { Schema } from '../support/options.js';
import type { UserValue } from '../support/shapes.js';

export type StatefulPolicy = Policy & { readonly state: PolicyStateSpec<UserValue, UserValue> };

/** Options or settings, by the name of their policy. */
export type ByPolicy = Readonly<Record<string, object | undefined>>;

/** In the order of the chain, outermost first. */
export const POLICIES: readonly Policy[] = Object.values<Policy>(list).sort(byOrder);

export function byOrder(one: Policy, other: Policy): number {
  return one.order - other.order;
}

export const STATEFUL_POLICIES = POLICIES.filter((policy): policy is StatefulPolicy => policy.state !== undefined);

export function schemasFor<Output>(
  schemaOf: (policy: Policy) => Schema<Output> | undefined,
): Record<string, Schema<Output>> {
  return Object.fromEntries(POLICIES.map((policy) => [policy.name, schemaOf(policy)]).filter(([, schema]) => schema));
}

/** Later layers win. */
export function overlay(policy: Policy, layers: (object | undefined)[], place: string): object {
  return layers.reduce<object>(
    (lower, upper = {}) => policy.options.overlay?.(lower, upper, place) ?? { ...lower, ...upper },
    {},
  );
}
