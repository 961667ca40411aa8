export { uncounted } from '../effects/index.js';
export { assertProtected, type AssertProtectedOptions } from './assert-protected.js';
export { type Fault, type InjectedFault, injectFault, skipBackoff } from './faults.js';
export { registryOf, withPolicies, type WithPoliciesOptions } from './with-policies.js';
