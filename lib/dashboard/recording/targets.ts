import { specOf } from '../../core/decorators/definitions.js';
import type { FailoverState } from '../../policies/failover/failover.operator.js';
import { failoverPolicy } from '../../policies/failover/failover.policy.js';
import type { DependencyState } from '../../registry/dependency.js';

const FAILOVER = specOf(failoverPolicy);

export function targetsOf({ states }: DependencyState): readonly string[] {
  return states.of<FailoverState>(FAILOVER).targets ?? [];
}

/** The target that a partition stands for. Under `partitionBy` its key is the JSON of the call's key and the target. */
export function targetIn(dependency: DependencyState, key: string): string | undefined {
  return targetsOf(dependency).find(
    (target) => key === target || (key.startsWith('["') && key.endsWith(`",${JSON.stringify(target)}]`)),
  );
}
