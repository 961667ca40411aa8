import { overlayAlternatives } from '../../support/alternatives.js';
import {
  BreakwaterConfigError,
  duration,
  type Numeric,
  optionsOf,
  positiveDuration,
  type Schema,
  wholeNumber,
} from '../../support/options.js';

/** A limit on the calls that run at once against one dependency. */
export interface BulkheadOptions {
  /** A fixed number of calls that may run at once. Default: it starts at 25 and follows what the dependency can take. */
  limit?: Numeric;
  /** In place of `limit`: the least that the limit falls to. Default: one slot, in use a tenth of the time. */
  minLimit?: Numeric;
  /** In place of `limit`: the most that the limit grows to. Default 10000, or `minLimit` if that is larger. */
  maxLimit?: Numeric;
  /** Calls that may wait for a slot, by priority and then in order. Default: 100 with `limit`, or else 10000, newest first in a backlog. */
  queue?: Numeric;
  /** Milliseconds that a call may wait for a slot. Default: 1000 with `limit`, or else as long as it could still finish. */
  maxWaitMs?: Numeric;
  /** Milliseconds after which work that was cut off, but never ended, loses its slot. Default 60000. */
  reclaimAfterMs?: Numeric;
  /** After this many timeouts in a row, only a fifth of the slots are used until an answer comes. Default 0, which is off. */
  stallAfter?: Numeric;
}

export type GivenBulkhead = Partial<Record<keyof BulkheadOptions, number>>;

export type BulkheadSettings = Readonly<
  GivenBulkhead & Required<Omit<GivenBulkhead, 'limit' | 'maxWaitMs'>> & { keepsOrder: boolean }
>;

const DEFAULTS = { minLimit: 0.1, queue: 10_000, reclaimAfterMs: 60_000, stallAfter: 0 };
const FIXED_DEFAULTS = { queue: 100, maxWaitMs: 1000 };
const MAX_LIMIT = 10_000;

const ALTERNATIVES = [
  ['limit', 'minLimit'],
  ['limit', 'maxLimit'],
] as const;

export const bulkheadSchema: Schema<GivenBulkhead> = optionsOf({
  limit: wholeNumber(1),
  minLimit: wholeNumber(1),
  maxLimit: wholeNumber(1),
  queue: wholeNumber(0, 10_000_000),
  maxWaitMs: duration,
  reclaimAfterMs: positiveDuration,
  stallAfter: wholeNumber(0),
});

export function overlayBulkhead(lower: GivenBulkhead, upper: GivenBulkhead, place: string): GivenBulkhead {
  const conflict = (fixed: string, bound: string): Error =>
    new BreakwaterConfigError(
      place,
      `the bulkhead has both "${fixed}", which is fixed, and "${bound}", which bounds a limit that moves. Keep one of them.`,
    );
  return overlayAlternatives(lower, upper, ALTERNATIVES, conflict);
}

export function resolveBulkhead(given: GivenBulkhead, place: string): BulkheadSettings {
  const settings = { ...DEFAULTS, ...(given.limit !== undefined && FIXED_DEFAULTS), ...given };
  const { minLimit, maxLimit = Math.max(MAX_LIMIT, minLimit) } = settings;
  if (minLimit > maxLimit) {
    throw new BreakwaterConfigError(
      place,
      `"minLimit" (${minLimit}) is above "maxLimit" (${maxLimit}). Lower the one or raise the other.`,
    );
  }
  return { ...settings, maxLimit, keepsOrder: (given.limit ?? given.queue) !== undefined };
}
