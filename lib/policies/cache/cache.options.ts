import * as z from 'zod/mini';
import { callback, duration, type Numeric, optionsOf, type Schema, wholeNumber } from '../../support/options.js';
import type { UserValue } from '../../support/shapes.js';
import type { CacheKey } from './key.js';

/** Why an old value is answering. */
export interface Staleness {
  /** Milliseconds since the dependency gave it. */
  readonly ageMs: number;
  /** What the caller would have got. Absent if it did not wait for a probe. */
  readonly error?: unknown;
}

/** The numbers of `@Cached`, which configuration can set. */
export interface CacheNumbers {
  /** Milliseconds for which a value is served without a call. Default 0: only concurrent calls are joined. */
  ttlMs?: Numeric;
  /** Milliseconds beyond that for which it answers in place of a failure. Default 0. */
  staleMs?: Numeric;
  /** The entries of each method. Default 1000. */
  max?: Numeric;
}

/** The options of `@Cached`. Both functions have the instance as `this`. */
export interface CacheOptions extends CacheNumbers {
  /** From the method's arguments to all that its answer depends on, the user included. */
  key: (this: UserValue, ...args: UserValue[]) => CacheKey;
  /** Gets a stale answer, its age and the arguments. What it returns, unless `undefined`, is the answer. */
  onStale?: (this: UserValue, value: UserValue, staleness: Staleness, ...args: UserValue[]) => unknown;
}

export type CacheSettings = Pick<CacheOptions, 'key' | 'onStale'> & Record<keyof CacheNumbers, number>;

const numbers = { ttlMs: duration, staleMs: duration, max: wholeNumber(1) };

export const numbersSchema: Schema<Partial<CacheSettings>> = optionsOf(numbers);

export const cacheSchema: Schema<Partial<CacheSettings>> = optionsOf({
  key: callback<CacheOptions['key']>(),
  onStale: callback<NonNullable<CacheOptions['onStale']>>(),
  ...numbers,
}).check(
  z.refine(({ key }) => key, 'options with a "key": a function from the arguments to all that the answer depends on'),
);

export function resolveCache(given: Partial<CacheSettings>): CacheSettings {
  return { ttlMs: 0, staleMs: 0, max: 1000, ...given } as CacheSettings;
}
