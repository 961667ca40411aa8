import * as z from 'zod/mini';
import { type Schema, withShorthand } from '../support/options.js';

/** In `observe` every call runs once, while the policies say what they would have done. In `off` they say nothing either. */
export type Mode = 'enforce' | 'observe' | 'off';

const MILDEST_FIRST = ['off', 'observe', 'enforce'] as const;

export const modeSchema: Schema<Mode> = withShorthand(
  (value) => (typeof value === 'string' ? value.trim().toLowerCase() : value),
  z.enum(MILDEST_FIRST, "'enforce', 'observe' or 'off'"),
);

export function mildest(...modes: (Mode | undefined)[]): Mode | undefined {
  return MILDEST_FIRST.find((mode) => modes.includes(mode));
}
