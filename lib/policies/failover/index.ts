export { AllTargetsFailedError, type TargetFailure } from './failover.error.js';
export type { FailoverEvent } from './failover.operator.js';
export type { FailoverOptions } from './failover.options.js';
export { Failover } from './failover.policy.js';
