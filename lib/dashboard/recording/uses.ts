import type { DependencyState } from '../../registry/dependency.js';
import type { DependencySnapshot } from '../../registry/policy-types.js';

/** Whether a policy acts on, or observes, any of the dependency's calls. A snapshot has its state either way. */
export function usesOf(dependency: DependencyState, { mode, off }: DependencySnapshot): (policy: string) => boolean {
  return (policy) => dependency.usedPolicies.has(policy) && mode !== 'off' && !off?.includes(policy);
}
