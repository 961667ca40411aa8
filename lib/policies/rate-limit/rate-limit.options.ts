import * as z from 'zod/mini';
import {
  callback,
  duration,
  type Numeric,
  numberThat,
  optionsOf,
  positiveDuration,
  type Schema,
  wholeNumber,
} from '../../support/options.js';
import type { UserValue } from '../../support/shapes.js';

/** A quota on the attempts that start against one dependency. */
export interface RateLimitOptions {
  /** Permits in any window. Default: none, and the quota is learned from the server's responses. */
  limit?: Numeric;
  /** The length of the window in milliseconds. Default 1000. */
  windowMs?: Numeric;
  /** The permits that each of this method's attempts takes, or a function of its arguments that gives them. Default 1. */
  cost?: Numeric | ((...args: UserValue[]) => Numeric);
  /** Milliseconds that this method's attempts may wait. Default 30000, or its `@Deadline` if that is longer. */
  maxWaitMs?: Numeric;
  /** Attempts that may wait, by priority and then in order. Default 10000. */
  queue?: Numeric;
  /** With Redis down, `limit` is split between at least this many replicas. Default: as many as were last seen. */
  replicas?: Numeric;
}

export type Cost = number | ((...args: unknown[]) => unknown);

export interface RateLimitSettings {
  readonly limit?: number;
  readonly windowMs: number;
  readonly queue: number;
  readonly replicas: number;
  readonly cost: Cost;
  readonly maxWaitMs?: number;
}

const DEFAULTS: RateLimitSettings = { windowMs: 1000, queue: 10_000, replicas: 1, cost: 1 };

const COST_RULE = 'a number from 0 up, or a function that gives one and is not async';
const WINDOW_HINT = 'Use "windowMs"';

export const rateLimitSchema: Schema<Partial<RateLimitSettings>> = optionsOf(
  {
    limit: wholeNumber(1, 1e12),
    windowMs: positiveDuration,
    cost: z.union([numberThat(COST_RULE, (cost) => cost >= 0), callback<Cost>()], COST_RULE),
    maxWaitMs: duration,
    queue: wholeNumber(1),
    replicas: wholeNumber(1),
  },
  { ttl: WINDOW_HINT, interval: WINDOW_HINT, duration: WINDOW_HINT },
);

export function resolveRateLimit(given: Partial<RateLimitSettings>): RateLimitSettings {
  return { ...DEFAULTS, ...given };
}
