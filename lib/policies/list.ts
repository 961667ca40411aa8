import type { Policy, PolicyStage } from '../core/contract.js';
import { forcedStage } from './breaker/breaker.operator.js';
import { breakerPolicy, type BreakerTypes } from './breaker/breaker.policy.js';
import { bulkheadPolicy, type BulkheadTypes } from './bulkhead/bulkhead.policy.js';
import { cachePolicy, type CacheTypes } from './cache/cache.policy.js';
import { deadlinePolicy, type DeadlineTypes, inheritedDeadline } from './deadline/deadline.policy.js';
import { failoverPolicy, type FailoverTypes } from './failover/failover.policy.js';
import { fallbackPolicy, type FallbackTypes } from './fallback/fallback.policy.js';
import { hedgePolicy, type HedgeTypes } from './hedge/hedge.policy.js';
import { rateLimitPolicy, type RateLimitTypes } from './rate-limit/rate-limit.policy.js';
import { budgetPolicy, type BudgetTypes } from './retry/budget.policy.js';
import { retryPolicy, type RetryTypes } from './retry/retry.policy.js';
import { waitingPolicy, type WaitingTypes } from './waiting/waiting.policy.js';

// Every built-in policy. `execute`, the configuration, snapshots, metrics and their types follow from these two lists.

export interface Listing {
  readonly policy: Policy<never>;
  /** Every method has it, with no decorator. */
  readonly isUniversal?: boolean;
  /** Stands in its place in a method that does not have it, or has it switched off. */
  readonly otherwise?: PolicyStage;
  /** The same, but only while the policy is switched on. */
  readonly unasked?: PolicyStage;
}

export const LISTINGS: readonly Listing[] = [
  { policy: fallbackPolicy },
  { policy: cachePolicy },
  { policy: waitingPolicy, isUniversal: true },
  { policy: deadlinePolicy, otherwise: inheritedDeadline },
  { policy: retryPolicy },
  { policy: hedgePolicy },
  { policy: failoverPolicy },
  { policy: breakerPolicy, unasked: forcedStage },
  { policy: rateLimitPolicy },
  { policy: bulkheadPolicy },
  { policy: budgetPolicy, isUniversal: true },
];

/** What each adds to the public types. `registry/policy-types.ts` names the parts. */
export type ListedTypes =
  | BreakerTypes
  | BudgetTypes
  | BulkheadTypes
  | CacheTypes
  | DeadlineTypes
  | FailoverTypes
  | FallbackTypes
  | HedgeTypes
  | RateLimitTypes
  | RetryTypes
  | WaitingTypes;
