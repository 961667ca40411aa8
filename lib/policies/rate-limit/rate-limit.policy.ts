import type { Policy, PolicyOf } from '../../core/policy.js';
import { type Flag, switchable } from '../../support/options.js';
import type { RateLimitPauseEvent, RateLimitWaitEvent } from './rate-limit.events.js';
import { rateLimitMetrics } from './rate-limit.metrics.js';
import { rateLimitStage } from './rate-limit.operator.js';
import {
  type RateLimitOptions,
  rateLimitSchema,
  type RateLimitSettings,
  resolveRateLimit,
} from './rate-limit.options.js';
import { POLICY_NAME, type RateLimitHandle, type RateLimitSnapshot, RateLimitState } from './rate-limit.state.js';

export const rateLimitPolicy: Policy<{
  configured: { rateLimit?: RateLimitOptions | Flag };
  execute: { rateLimit?: RateLimitOptions | boolean };
  handle: { readonly rateLimit: RateLimitHandle };
  snapshot: {
    /** Present once the dependency has a `limit`, or has had a call that learns one. */
    readonly rateLimit?: RateLimitSnapshot;
  };
  event: RateLimitWaitEvent | RateLimitPauseEvent;
  refusal: 'rate-limited';
  callOutcome: 'rate-limited';
  errorCode: 'RATE_LIMITED';
}> = {
  name: POLICY_NAME,
  decorator: 'RateLimit',
  // An open circuit takes no permit, and a call that waits for a permit holds no slot.
  order: 450,
  options: {
    execute: switchable(rateLimitSchema),
    configured: rateLimitSchema,
    perMethod: ['cost', 'maxWaitMs'],
    resolve: resolveRateLimit,
  },
  state: {
    create: (settings, host) => new RateLimitState(settings, host),
    configure: (state, settings) => state.configure(settings),
    snapshot: (state) => state.snapshot(),
  },
  stage: (settings) =>
    rateLimitStage((execution) => execution.stateOf<RateLimitState>(rateLimitPolicy).limiter, settings),
  metrics: rateLimitMetrics,
} satisfies PolicyOf<Partial<RateLimitSettings>, RateLimitSettings, RateLimitState>;
