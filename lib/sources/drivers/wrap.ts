import { bindToSender } from '../../effects/index.js';
import { processWide } from '../../support/process-wide.js';
import type { UserValue } from '../../support/shapes.js';
import { reportCallback } from '../../support/user-callback.js';
import type { LoadedPackage } from './driver.js';

export type AnyFunction = (this: UserValue, ...args: UserValue[]) => UserValue;

export type Wrappers = Record<string, (original: AnyFunction) => AnyFunction>;

/** Replaces methods of one object. It throws, and changes nothing, if one of them is missing. */
export function wrapMethods(owner: unknown, wrappers: Wrappers): void {
  const methods = owner as Record<string, AnyFunction>;
  const missing = Object.keys(wrappers).find((name) => typeof methods?.[name] !== 'function');
  if (missing) throw new TypeError(`it has no method "${missing}"`);
  for (const [name, wrap] of Object.entries(wrappers)) methods[name] = wrap(methods[name] as AnyFunction);
}

/** The prototype of a class that a file exports by this name, or as the whole of its exports. */
export function prototypeIn(copy: LoadedPackage, file: string, name?: string): unknown {
  const exported = copy.load(file) as Record<string, unknown>;
  return ((name ? exported[name] : exported) as AnyFunction | undefined)?.prototype;
}

/** The prototype, this or one of its own, that defines a method. */
export function definerOf(method: string, prototype: unknown): object | undefined {
  if (!prototype) return undefined;
  return Object.hasOwn(prototype, method) ? prototype : definerOf(method, Object.getPrototypeOf(prototype));
}

/** Replaces methods of several objects. It throws, and changes nothing, if one of them is missing. */
export function wrapAll(...patches: [owner: unknown, wrappers: Wrappers][]): void {
  const unchanged = (method: AnyFunction): AnyFunction => method;
  for (const [owner, wrappers] of patches) {
    wrapMethods(owner, Object.fromEntries(Object.keys(wrappers).map((name) => [name, unchanged])));
  }
  for (const [owner, wrappers] of patches) wrapMethods(owner, wrappers);
}

/** Keeps a fault in our own code away from the driver's caller. It is logged once, and gives `undefined`. */
export function safely<Args extends unknown[], Result>(
  watch: (...args: Args) => Result,
): (...args: Args) => Result | undefined {
  return (...args) => {
    try {
      return watch(...args);
    } catch (error) {
      reportCallback(watch, 'Watching a driver', error);
      return undefined;
    }
  };
}

/** Wraps a method whose last argument may be a callback that a pool runs later, in the context of another call. */
export function bindLastArgument(method: AnyFunction): AnyFunction {
  return function (...args: unknown[]): unknown {
    const last = args.at(-1);
    if (typeof last === 'function') args[args.length - 1] = bindToSender(last as AnyFunction);
    return method.apply(this, args);
  };
}

const patchedObjects = processWide('patched objects', () => new WeakSet<object>());

/** For a class that can be reached in more than one way. It is true once for each object. */
export function isFirstPatchOf(owner: object): boolean {
  return !patchedObjects.has(owner) && Boolean(patchedObjects.add(owner));
}
