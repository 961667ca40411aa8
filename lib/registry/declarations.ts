import { inspect, isDeepStrictEqual } from 'node:util';
import { BreakwaterConfigError } from '../support/options.js';
import type { MethodSpec } from './dependency-settings.js';
import { type ByPolicy, POLICIES } from './policies.js';

/** What a dependency's methods have said about the policies whose state they share. */
export class Declarations {
  constructor(
    readonly shared: ByPolicy = {},
    private readonly places: ReadonlyMap<string, string> = new Map(),
  ) {}

  /** These and one more method's. Gives `this` if the method adds nothing, and throws if it disagrees. */
  plus({ policies, custom = [], place, lasting }: MethodSpec, dependency: string): Declarations {
    let { shared, places } = this;
    for (const { name, state } of [...POLICIES, ...custom].filter(({ sharesOptions }) => sharesOptions)) {
      for (const [option, value] of Object.entries(policies[name] ?? {})) {
        // An `execute` may have a new function each time, and two cannot be compared. Each serves its own call.
        if (typeof value === 'function' && !lasting) continue;
        if (state?.perMethod?.includes(option)) continue;
        const otherPlace = places.get(`${name}.${option}`);
        const declared: unknown = Reflect.get(shared[name] ?? {}, option);
        if (otherPlace === undefined) {
          places = new Map(places).set(`${name}.${option}`, place);
          shared = { ...shared, [name]: { ...shared[name], [option]: value as unknown } };
        } else if (!isDeepStrictEqual(declared, value)) {
          throw new BreakwaterConfigError(
            place,
            `sets the ${name}'s "${option}" to ${inspect(value)}, but ${otherPlace} sets it to ${inspect(declared)}, ` +
              `and dependency "${dependency}" has one ${name}. Set it once, in forRoot's dependencies, or give them different dependency names.`,
          );
        }
      }
    }
    return places === this.places ? this : new Declarations(shared, places);
  }
}
