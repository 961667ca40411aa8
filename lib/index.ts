export { type BreakwaterAsyncOptions, BreakwaterModule } from './nest/breakwater.module.js';
export type { BreakwaterOptions, ShutdownOptions } from './nest/breakwater.options.js';
export type { BreakwaterFeatureAsyncOptions, BreakwaterFeatureOptions } from './nest/feature.module.js';
export { Dependency } from './nest/dependency.decorator.js';
export { Priority } from './nest/priority.decorator.js';
export { Resilient, type ResilientDecorator, type ResilientOptions, Unprotected } from './nest/resilient.decorator.js';
export { ResilienceInterceptor } from './nest/resilience.interceptor.js';

export * from './policies/breaker/index.js';
export * from './policies/bulkhead/index.js';
export * from './policies/cache/index.js';
export * from './policies/deadline/index.js';
export * from './policies/failover/index.js';
export * from './policies/fallback/index.js';
export * from './policies/hedge/index.js';
export * from './policies/rate-limit/index.js';
export * from './policies/retry/index.js';
export * from './policies/waiting/index.js';

export * from './core/contract.js';
export type { Clock } from './support/clock.js';
export type { Timer, Timers, TimerTarget } from './support/timers.js';

export type { DependencyOptions, PolicyOptions } from './registry/dependency.options.js';
export type { UnprotectedTarget } from './core/coverage.js';
export type { MethodDescription, OptionDescription, OptionSource } from './registry/describe.js';
export { DependencyRegistry, type RegistryDescription } from './registry/dependency.registry.js';
export type { ExecuteOptions } from './registry/execute.options.js';
export type { Mode } from './registry/mode.js';
export type { PartitionsOptions } from './registry/partitions.options.js';
export * from './registry/policy-types.js';

export type { CircuitReport, CircuitStatus } from './nest/health/circuit-report.js';
export { CircuitHealthIndicator } from './nest/health/circuit.health.js';
export type { HealthOptions } from './nest/health/health.options.js';

export { type CallContextOptions, detached, withCallContext } from './context/call-context.js';
export { type CurrentCall, currentCall, type SendWithKey } from './context/current-call.js';
export { markWrite } from './effects/index.js';

export { IdempotencyError, type IdempotencyErrorCode } from './idempotency/idempotency.error.js';
export { Idempotent } from './idempotency/idempotent.decorator.js';
export type { IdempotentOptions } from './idempotency/idempotent.options.js';
export { MemoryStore, type MemoryStoreOptions } from './store/memory.store.js';
export type { Room, RoomOptions } from './store/room.js';
export type { BreakwaterStore } from './store/store.js';

export type { DriversOptions } from './sources/drivers/drivers.options.js';
export type { InboundOptions, PriorityChooser, RequestPredicate } from './transports/inbound/inbound.options.js';
export type { OverloadEvent, ShedEvent, ShedReason } from './transports/inbound/shedding/report.js';
export { RpcInterceptor } from './transports/inbound/rpc.interceptor.js';
export { type AxiosLike, breakwaterAxios } from './transports/outbound/axios.js';
export { breakwaterFetch } from './transports/outbound/fetch.js';
export { outboundHeaders, type OutboundRequest } from './transports/outbound/outbound-headers.js';

export type { MatchedRequest, RequestPattern, RequestPatterns } from './classify/request-patterns.js';
export type { Classification, Classifier, DependencyRules } from './classify/rules.js';
export type { AsyncMethod, MustReturnPromiseOrObservable } from './core/decorators/protect.js';
export { BreakwaterConfigError, type Flag, type Numeric } from './support/options.js';
export type { UserValue } from './support/shapes.js';
