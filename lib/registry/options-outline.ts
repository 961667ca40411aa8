import { isShape } from '../support/shapes.js';

export type AnyFunction = (...args: unknown[]) => unknown;

/** Options are `{ retry: { when } }` at their deepest. */
const MAX_DEPTH = 2;

/** The options of one `execute`, kept so that later ones can be compared with them without being parsed. */
export class OptionsOutline {
  /** A function stands here only for its kind, since a closure is new at each call. */
  private readonly leaf: unknown;
  private readonly names: string[] = [];
  private readonly members: OptionsOutline[] = [];
  private readonly kind: 'value' | 'function' | 'list' | 'options';

  constructor(value: unknown, depth = 0) {
    const isList = Array.isArray(value);
    this.kind =
      typeof value === 'function' ? 'function' : isList ? 'list' : isPlain(value, depth) ? 'options' : 'value';
    // Any other object may have changed unseen, and NaN equals nothing.
    this.leaf =
      this.kind === 'function' ? Object.getPrototypeOf(value) : isList ? [...value] : isShape(value) ? NaN : value;
    if (this.kind !== 'options') return;
    for (const [name, member] of Object.entries(value as object)) {
      this.names.push(name);
      this.members.push(new OptionsOutline(member, depth + 1));
    }
  }

  /** Adds the functions that it passes to `functions`. */
  matches(value: unknown, functions: AnyFunction[]): boolean {
    const { kind, leaf, names, members } = this;
    if (kind === 'value') return value === leaf;
    if (kind === 'function')
      return (
        typeof value === 'function' && functions.push(value as AnyFunction) > 0 && Object.getPrototypeOf(value) === leaf
      );
    if (kind === 'list')
      return (
        Array.isArray(value) &&
        value.length === (leaf as unknown[]).length &&
        value.every((one, at) => one === (leaf as unknown[])[at])
      );
    if (!isPlain(value, 0)) return false;
    let at = 0;
    for (const name in value) if (name !== names[at] || !members[at++]?.matches(value[name], functions)) return false;
    return at === names.length;
  }
}

/** A copy of the options in which `replace` gives each function, in the order that an outline passes them. */
export function replaceFunctions(options: unknown, replace: (given: AnyFunction) => AnyFunction): unknown {
  const copy = (value: unknown, depth: number): unknown => {
    if (typeof value === 'function') return replace(value as AnyFunction);
    if (!isPlain(value, depth)) return value;
    return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, copy(inner, depth + 1)]));
  };
  return copy(options, 0);
}

function isPlain(value: unknown, depth: number): value is Record<string, unknown> {
  return depth < MAX_DEPTH && isShape(value) && Object.getPrototypeOf(value) === Object.prototype;
}
