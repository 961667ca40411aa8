import type { LoadedPackage } from './driver.js';
import { type AnyFunction, wrapMethods } from './wrap.js';

export type Wrappers = Parameters<typeof wrapMethods>[1];

/** The prototype of a class that a file exports by this name, or as the whole of its exports. */
export function prototypeIn(copy: LoadedPackage, file: string, name?: string): unknown {
  const exported = copy.load(file) as Record<string, unknown>;
  return ((name ? exported[name] : exported) as AnyFunction | undefined)?.prototype;
}

/** Replaces methods of several objects. It throws, and changes nothing, if one of them is missing. */
export function wrapAll(...patches: [owner: unknown, wrappers: Wrappers][]): void {
  const unchanged = (method: AnyFunction): AnyFunction => method;
  for (const [owner, wrappers] of patches) {
    wrapMethods(owner, Object.fromEntries(Object.keys(wrappers).map((name) => [name, unchanged])));
  }
  for (const [owner, wrappers] of patches) wrapMethods(owner, wrappers);
}
