/** A value whose type only the user knows. `unknown` would reject their annotated callbacks. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type UserValue = any;

export type Shape = Record<PropertyKey, unknown>;

export function isShape(value: unknown): value is Shape {
  return typeof value === 'object' && value !== null;
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Shape | null | undefined)?.then === 'function';
}

/** Reads a nested property of a value of unknown shape. */
export function dig(value: unknown, ...path: string[]): unknown {
  return path.reduce((inner, key) => (isShape(inner) ? inner[key] : undefined), value);
}

/** Whether a body can be read only once: a web stream, a Node stream or an async iterable. */
export function isStream(value: unknown): value is Shape {
  return isShape(value) && (Symbol.asyncIterator in value || typeof value.pipe === 'function');
}
