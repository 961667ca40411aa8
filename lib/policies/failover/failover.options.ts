import * as z from 'zod/mini';
import { callback, flag, type Flag, optionsOf, type Schema, withShorthand } from '../../support/options.js';
import type { UserValue } from '../../support/shapes.js';

/** The options of `@Failover`. */
export interface FailoverOptions {
  /** Names in order of preference, as a list or with commas between them. Configuration can supply and change them. */
  targets?: readonly string[] | string;
  /** Running the method twice does no harm, so even a write in doubt may go to another target. Default false. */
  idempotent?: Flag;
  /** Chooses the errors to move on from. If it returns `undefined`, or by default: failures, refusals, 429 and 402. */
  when?: (error: UserValue) => boolean | undefined;
}

export interface FailoverSettings extends Pick<FailoverOptions, 'when'> {
  readonly targets?: readonly string[];
  readonly idempotent?: boolean;
}

const TARGETS = 'a list of 1 to 20 different names, each of up to 100 characters';

const targets = withShorthand(
  (given) => (typeof given === 'string' ? given.split(',').map((name) => name.trim()) : given),
  z
    .array(z.string(TARGETS).check(z.minLength(1, TARGETS), z.maxLength(100, TARGETS)), TARGETS)
    .check(
      z.refine((names) => names.length >= 1 && names.length <= 20 && new Set(names).size === names.length, TARGETS),
    ),
);

export const targetsSchema: Schema<FailoverSettings> = optionsOf({ targets });

export const failoverSchema: Schema<FailoverSettings> = optionsOf({
  targets,
  idempotent: flag,
  when: callback<NonNullable<FailoverOptions['when']>>(),
});

export function targetsOf({ targets: names }: FailoverSettings): readonly string[] {
  if (names) return names;
  throw new Error('@Failover has no "targets". List them on the decorator, or in the dependency’s configuration.');
}
