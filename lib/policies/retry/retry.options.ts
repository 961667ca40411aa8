import * as z from 'zod/mini';
import {
  asyncCallback,
  callback,
  duration,
  flag,
  type Numeric,
  optionsOf,
  positiveDuration,
  type Schema,
  wholeNumber,
} from '../../support/options.js';
import type { UserValue } from '../../support/shapes.js';

/** Gives the milliseconds to wait after attempt number `attempt` (from 1) failed. Cap and jitter still apply. */
export type BackoffFunction = (attempt: number, error: UserValue) => number;

/** How often and how soon to retry. These may be set for many methods at once. */
export interface RetryTuning {
  /** Calls in total, the first included. Default 3. */
  attempts?: Numeric;
  /** How the wait grows from `delayMs`: ×1, 2, 4…; ×1, 1, 1…; or ×1, 1, 2, 3, 5…. Default `'exponential'`. */
  backoff?: 'exponential' | 'constant' | 'fibonacci' | BackoffFunction;
  /** The first wait in milliseconds, before jitter. Default 50. */
  delayMs?: Numeric;
  /** The longest wait in milliseconds, unless `Retry-After` asks for more. Default 2000, or `delayMs` if larger. */
  maxDelayMs?: Numeric;
  /** `'full'` waits from 0 to 100% of the delay, `'half'` from 50 to 150%. Default `'full'`. */
  jitter?: 'full' | 'half' | 'none';
  /** No retry starts later than this many milliseconds into the call. Default 30000, or the `@Deadline` if longer. */
  maxElapsedMs?: Numeric;
  /** Chooses the errors worth retrying, in place of the built-in table. It never repeats a known unkeyed write. */
  when?: (error: UserValue) => boolean;
  /** Retries a value that the method returned. When the attempts run out, the caller gets the last value. */
  whenResult?: (value: UserValue) => boolean;
}

/** The options of `@Retry`. */
export interface RetryOptions extends RetryTuning {
  /** Running the whole method twice does no harm, so an unknown outcome may be retried. Default false. */
  idempotent?: boolean;
  /** Awaited before each retry, within the deadline, as for a token refresh. It gets the error and the coming attempt's number. */
  beforeRetry?: (this: UserValue, error: UserValue, attempt: number) => unknown;
  /** The method begins and ends a transaction of its own, so a deadlock or a serialization failure may be retried. Default false. */
  transaction?: boolean;
  /** `true` to generate a key for each call, or a function from the method's arguments to its key. Default: none. */
  idempotencyKey?: boolean | ((...args: UserValue[]) => string | number | bigint | null | undefined);
}

type NumericName = 'attempts' | 'delayMs' | 'maxDelayMs' | 'maxElapsedMs';
export type GivenRetry = Omit<RetryOptions, NumericName> & Partial<Record<NumericName, number>>;
export type RetrySettings = GivenRetry &
  Required<Pick<GivenRetry, Exclude<NumericName, 'maxElapsedMs'> | 'backoff' | 'jitter' | 'idempotent'>>;

const DEFAULTS = {
  attempts: 3,
  backoff: 'exponential',
  delayMs: 50,
  maxDelayMs: 2000,
  jitter: 'full',
  idempotent: false,
} as const;

const tuningFields = {
  attempts: wholeNumber(1),
  backoff: z.union(
    [z.enum(['exponential', 'constant', 'fibonacci']), callback<BackoffFunction>()],
    "'exponential', 'constant', 'fibonacci' or a function",
  ),
  delayMs: duration,
  maxDelayMs: duration,
  jitter: z.enum(['full', 'half', 'none'], "'full', 'half' or 'none'"),
  maxElapsedMs: positiveDuration,
  when: callback<NonNullable<RetryTuning['when']>>(),
  whenResult: callback<NonNullable<RetryTuning['whenResult']>>(),
};

const PER_METHOD = 'It describes one method: set it on that method’s @Retry';

export const retryTuningSchema: Schema<GivenRetry> = optionsOf(tuningFields, {
  idempotent: PER_METHOD,
  transaction: PER_METHOD,
  beforeRetry: PER_METHOD,
  idempotencyKey: PER_METHOD,
});

export const retrySchema: Schema<GivenRetry> = optionsOf({
  ...tuningFields,
  idempotent: flag,
  transaction: flag,
  beforeRetry: asyncCallback<NonNullable<RetryOptions['beforeRetry']>>(),
  idempotencyKey: z.union(
    [z.boolean(), callback<Exclude<RetryOptions['idempotencyKey'], boolean | undefined>>()],
    'true, or a function of the method’s arguments',
  ),
});

export function resolveRetry(given: GivenRetry): RetrySettings {
  return { ...DEFAULTS, maxDelayMs: Math.max(DEFAULTS.maxDelayMs, given.delayMs ?? 0), ...given };
}
