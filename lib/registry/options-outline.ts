import { isShape } from '../support/shapes.js';

export type AnyFunction = (...args: unknown[]) => unknown;

/** Options are `{ retry: { when } }` at their deepest. */
const MAX_DEPTH = 2;
const [OPEN, CLOSE] = [Symbol('open'), Symbol('close')];

/** The options of one `execute`, flattened, so that they can be compared with earlier ones without being parsed. */
export class OptionsOutline {
  /** A function stands here only for its kind, since a closure is new at each call. */
  readonly tokens: unknown[] = [];
  readonly functions: AnyFunction[] = [];

  constructor(options: unknown) {
    this.add(options, 0);
  }

  matches(tokens: readonly unknown[]): boolean {
    const own = this.tokens;
    if (own.length !== tokens.length) return false;
    for (let at = 0; at < own.length; at++) if (own[at] !== tokens[at]) return false;
    return true;
  }

  private add(value: unknown, depth: number): void {
    const { tokens } = this;
    if (typeof value === 'function') {
      this.functions.push(value as AnyFunction);
      tokens.push(Object.getPrototypeOf(value));
    } else if (isPlain(value, depth)) {
      tokens.push(OPEN);
      for (const name in value) {
        tokens.push(name);
        this.add(value[name], depth + 1);
      }
      tokens.push(CLOSE);
    } else if (Array.isArray(value)) tokens.push(OPEN, ...(value as unknown[]), CLOSE);
    // Any other object may have changed unseen, and NaN equals nothing.
    else tokens.push(isShape(value) ? NaN : value);
  }
}

/** A copy of the options in which `replace` gives each function, by its place in an outline's `functions`. */
export function replaceFunctions(options: unknown, replace: (index: number) => AnyFunction): unknown {
  let count = 0;
  const copy = (value: unknown, depth: number): unknown => {
    if (typeof value === 'function') return replace(count++);
    if (!isPlain(value, depth)) return value;
    return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, copy(inner, depth + 1)]));
  };
  return copy(options, 0);
}

function isPlain(value: unknown, depth: number): value is Record<string, unknown> {
  return depth < MAX_DEPTH && isShape(value) && Object.getPrototypeOf(value) === Object.prototype;
}
