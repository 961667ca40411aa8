import * as z from 'zod/mini';
import { asyncCallback, callback, optionsOf, type Schema, withShorthand } from '../../support/options.js';
import type { UserValue } from '../../support/shapes.js';

/** Gets the error, then the method's arguments, with the instance as `this`. Returns a value, Promise or Observable. */
export type FallbackHandler = (this: UserValue, error: UserValue, ...args: UserValue[]) => unknown;

/** The options of `@Fallback`. */
export interface FallbackOptions {
  /**
   * Chooses the errors to cover. Default: failures, busy answers, open circuits, full bulkheads and deadlines,
   * unless a known write may have taken effect. Never asked about a caller who left.
   */
  when?: (error: UserValue) => boolean;
}

export interface FallbackSettings extends FallbackOptions {
  /** A function, or the name of a method. */
  readonly handler: FallbackHandler | string | symbol;
}

const when = callback<NonNullable<FallbackOptions['when']>>();

export const fallbackSchema: Schema<FallbackOptions> = optionsOf({ when });

export const executeSchema: Schema<FallbackSettings> = withShorthand(
  (value) => (typeof value === 'function' ? { handler: value } : value),
  z.strictObject(
    { handler: asyncCallback<FallbackHandler>(), when: z.optional(when) },
    {
      error: ({ code }) =>
        code === 'unrecognized_keys' ? 'Use one of: handler, when' : 'a function, or { handler, when }',
    },
  ),
);
