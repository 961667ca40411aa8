import { Application } from '../nest/application.js';
import { policyFields, type PolicyOptions } from '../registry/dependency.options.js';
import type { DependencyRegistry } from '../registry/dependency.registry.js';
import { BreakwaterConfigError, flag, optionsOf, parseOptions } from '../support/options.js';

/** The options of `withPolicies`: `defaults` and `dependencies`, as for `forRoot`. */
export interface WithPoliciesOptions extends PolicyOptions {
  /** Retries start at once, and a loop's refusals are not held back. Default false. */
  skipBackoff?: boolean;
}

const schema = optionsOf({ ...policyFields, skipBackoff: flag });
const registries = new WeakMap<object, DependencyRegistry>();

/** Makes the decorators work on `new Service(mock)`, with fresh state and no Nest application. Gives the instance back. */
export function withPolicies<Instance extends object>(instance: Instance, options?: WithPoliciesOptions): Instance {
  const { skipBackoff = false, ...policies } = parseOptions(schema, options, 'withPolicies');
  const { registry, runtime } = new Application(policies);
  runtime.skipsBackoff = skipBackoff;
  registries.set(instance, registry);
  return registry.attach(instance);
}

/** The registry that `withPolicies` made for an instance. */
export function registryOf(instance: object): DependencyRegistry {
  const registry = registries.get(instance);
  if (registry) return registry;
  throw new BreakwaterConfigError(
    'registryOf',
    'this instance did not come from withPolicies. In a Nest app, use app.get(DependencyRegistry).',
  );
}
