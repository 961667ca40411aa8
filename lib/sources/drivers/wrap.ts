import type { UserValue } from '../../support/shapes.js';

export type AnyFunction = (this: UserValue, ...args: UserValue[]) => UserValue;

/** Replaces methods of one object. It throws, and changes nothing, if one of them is missing. */
export function wrapMethods(owner: unknown, wrappers: Record<string, (original: AnyFunction) => AnyFunction>): void {
  const methods = owner as Record<string, AnyFunction>;
  const missing = Object.keys(wrappers).find((name) => typeof methods?.[name] !== 'function');
  if (missing) throw new TypeError(`it has no method "${missing}"`);
  for (const [name, wrap] of Object.entries(wrappers)) methods[name] = wrap(methods[name] as AnyFunction);
}
