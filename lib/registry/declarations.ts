import { inspect } from 'node:util';
import { BreakwaterConfigError } from '../support/options.js';
import type { MethodPolicies } from './method-policies.js';

const SHARED_POLICIES = ['breaker', 'bulkhead'] as const;

/** What a dependency's methods have said about the breaker and the bulkhead that they share. */
export class Declarations {
  constructor(
    readonly shared: Pick<MethodPolicies, 'breaker' | 'bulkhead'> = {},
    private readonly places: ReadonlyMap<string, string> = new Map(),
  ) {}

  /** These and one more method's. Gives `this` if the method adds nothing, and throws if it disagrees. */
  plus(policies: MethodPolicies, place: string, dependency: string): Declarations {
    const places = new Map(this.places);
    for (const policy of SHARED_POLICIES) {
      const declared: Record<string, unknown> = this.shared[policy] ?? {};
      for (const [option, value] of Object.entries(policies[policy] ?? {})) {
        const otherPlace = places.get(`${policy}.${option}`);
        if (otherPlace === undefined) places.set(`${policy}.${option}`, place);
        else if (!agree(declared[option], value, otherPlace === place)) {
          throw new BreakwaterConfigError(
            place,
            `sets the ${policy}'s "${option}" to ${inspect(value)}, but ${otherPlace} sets it to ${inspect(declared[option])}, ` +
              `and dependency "${dependency}" has one ${policy}. Set it once, in forRoot's dependencies, or give them different dependency names.`,
          );
        }
      }
    }
    if (places.size === this.places.size) return this;
    const { breaker, bulkhead } = this.shared;
    return new Declarations(
      { breaker: { ...policies.breaker, ...breaker }, bulkhead: { ...policies.bulkhead, ...bulkhead } },
      places,
    );
  }
}

/** An inline predicate is a new function each time one place calls `execute`, so there its text is compared. */
function agree(one: unknown, other: unknown, samePlace: boolean): boolean {
  return one === other || (samePlace && String(one) === String(other));
}
