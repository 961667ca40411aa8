// The contract: all that a policy may import from the core. The package exports every name here.

export type { PartitionBy, Partitioned } from './decorators/naming.js';
export type { PolicyDecorator } from './decorators/protect.js';
export { definePolicy, type Policy } from './define-policy.js';
export { DeadlineExceededError, isPolicyError, PolicyError, ShuttingDownError } from './errors.js';
export type {
  AnyEvent,
  AttemptEndEvent,
  CallerDeadlineEvent,
  CallEventSource,
  DependencyEventSource,
  EventDetail,
} from './events.js';
export {
  Failure as PolicyFailure,
  type Hazard,
  type KnownRequest,
  type Outcome,
  type OutcomeKind,
  type TimeLimit,
  type Verdict,
} from './outcome.js';
export type {
  MethodDeclaration,
  OptionRules,
  OptionsSchema,
  PolicyDefinition,
  PolicyHost,
  PolicyState,
  PolicyStep,
} from './policy.js';
export { PRIORITIES, type PriorityLevel } from './priority.js';
export type { PolicyRuntime } from './runtime.js';
export type { InheritedValues } from './scope.js';
export type * from './stage.js';
export type * from './telemetry.js';
export { QueuedCall, Waiter, WaitQueue } from './wait-queue.js';
