export { type Fault, type InjectedFault, injectFault, skipBackoff } from './faults.js';
export { registryOf, withPolicies, type WithPoliciesOptions } from './with-policies.js';
