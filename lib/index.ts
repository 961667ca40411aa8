export { type BreakwaterAsyncOptions, BreakwaterModule } from './breakwater.module.js';
export type { BreakwaterOptions } from './breakwater.options.js';

export { Bulkhead } from './decorators/bulkhead.decorator.js';
export { CircuitBreaker } from './decorators/circuit-breaker.decorator.js';
export { Deadline } from './decorators/deadline.decorator.js';
export { Dependency } from './decorators/dependency.decorator.js';
export { Fallback } from './decorators/fallback.decorator.js';
export type { AsyncMethod, MustReturnPromiseOrObservable, PolicyDecorator } from './decorators/protect.js';
export { Retry } from './decorators/retry.decorator.js';
export { ResilienceInterceptor } from './interceptor/resilience.interceptor.js';

export type { BreakerOptions } from './breaker/breaker.options.js';
export type { BulkheadOptions } from './bulkhead/bulkhead.options.js';
export type { DeadlineOptions } from './deadline/deadline.options.js';
export type { FallbackHandler, FallbackOptions } from './fallback/fallback.options.js';
export type { BudgetOptions } from './retry/budget.options.js';
export type { BackoffFunction, RetryOptions, RetryTuning } from './retry/retry.options.js';

export type { DependencyOptions, PolicyOptions } from './registry/dependency.options.js';
export { DependencyRegistry } from './registry/dependency.registry.js';
export type { ExecuteOptions } from './registry/execute.options.js';
export type * from './registry/handles.js';
export type { PartitionBy, Partitioned, PartitionsOptions } from './registry/partitions.options.js';
export type * from './registry/snapshot.js';

export type { CircuitReport, CircuitStatus } from './health/circuit-report.js';
export { CircuitHealthIndicator } from './health/circuit.health.js';
export type { HealthOptions } from './health/health.options.js';

export { type CallContextOptions, detached, withCallContext } from './context/call-context.js';
export { type CurrentCall, currentCall } from './context/current-call.js';
export type {
  AttemptEndEvent,
  BreakwaterEvent,
  CallEndEvent,
  CallEventSource,
  CallOutcome,
  CircuitState,
  DeadlineEvent,
  DependencyEventSource,
  FallbackEvent,
  RefusedEvent,
  RetryEvent,
  RetryWithheldEvent,
  StateChangeEvent,
  TrafficEvent,
  WithheldReason,
} from './context/events.js';

export { IdempotencyError, type IdempotencyErrorCode } from './idempotency/idempotency.error.js';
export { Idempotent } from './idempotency/idempotent.decorator.js';
export type { IdempotentOptions } from './idempotency/idempotent.options.js';
export { MemoryStore, type MemoryStoreOptions } from './store/memory.store.js';
export type { BreakwaterStore } from './store/store.js';

export type { InboundOptions, RequestPredicate } from './inbound/inbound.options.js';
export { RpcInterceptor } from './inbound/rpc.interceptor.js';
export { type AxiosLike, breakwaterAxios } from './outbound/axios.js';
export { breakwaterFetch } from './outbound/fetch.js';
export { outboundHeaders, type OutboundRequest } from './outbound/outbound-headers.js';

export {
  BreakwaterError,
  type BreakwaterErrorCode,
  BulkheadFullError,
  CircuitOpenError,
  DeadlineExceededError,
} from './outcome/errors.js';
export type { OutcomeKind } from './outcome/outcome.js';
export { BreakwaterConfigError, type Flag, type Numeric } from './support/options.js';
export type { UserValue } from './support/shapes.js';
