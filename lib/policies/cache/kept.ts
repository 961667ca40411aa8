import { EventEmitter } from 'node:events';
import { types } from 'node:util';

// `structuredClone` loses classes, and the libraries that keep them give a broken copy of whatever has private state.

type Seen = Map<object, unknown> | undefined;
type Copier = (value: never, copy: Copying) => unknown;
type Members = Record<PropertyKey, unknown>;

/** About what an object, and each of its members, takes in memory. */
const BYTES = { object: 48, member: 16 };
const USES_PRIVATE_STATE = /\.#[\w$]|classPrivateField|class_private_field|__privateGet|\[native code\]/;

/** A value cannot be copied whole. The message names its class, and nothing in it. */
export class UnshareableError extends TypeError {}

/** A value that no caller holds, and that each gets a copy of. */
export class Kept {
  readonly bytes: number;

  private readonly value: unknown;
  private readonly isIrregular: boolean;

  constructor(value: unknown) {
    const copying = new Copying(new Map());
    this.value = copying.of(value);
    this.bytes = copying.bytes;
    this.isIrregular = copying.isIrregular;
  }

  copy(): unknown {
    const { value } = this;
    return typeof value === 'object' ? new Copying(this.isIrregular ? new Map() : undefined).of(value) : value;
  }
}

class Copying {
  bytes = 0;
  /** Some object was reached twice, or has members that a spread would miss. Only then do later copies look for those. */
  isIrregular = false;

  constructor(private readonly seen: Seen) {}

  of(value: unknown): unknown {
    this.bytes += typeof value === 'string' ? BYTES.member + value.length : BYTES.member;
    if (typeof value === 'function') throw new UnshareableError('a function');
    if (typeof value !== 'object' || value === null) return value;
    if (this.seen?.has(value)) return ((this.isIrregular = true), this.seen.get(value));
    this.bytes += BYTES.object;
    const prototype = Object.getPrototypeOf(value) as object | null;
    // Its copy would no longer tell its owner of an edit, as a mongoose document's arrays do.
    if (this.seen && types.isProxy(value)) throw new UnshareableError('a Proxy');
    if (prototype !== Object.prototype && prototype !== Array.prototype)
      return copierOf(prototype, value)(value as never, this);
    const isList = prototype === Array.prototype;
    const copy = isList ? copyArray(value as unknown[], this) : this.plain(value as Members);
    if (!this.seen || Reflect.ownKeys(value).length === Object.keys(copy).length + Number(isList)) return copy;
    this.isIrregular = true;
    for (const symbol of Object.getOwnPropertySymbols(copy)) Reflect.deleteProperty(copy, symbol);
    return this.adopt(value, copy);
  }

  note<Copy>(value: object, copy: Copy): Copy {
    this.seen?.set(value, copy);
    return copy;
  }

  /** Gives a copy the class of its original, and those of its members that it lacks, listed or not. */
  adopt(value: object, copy: object): object {
    this.note(value, Object.setPrototypeOf(copy, Object.getPrototypeOf(value) as object | null));
    for (const name of Reflect.ownKeys(value)) {
      if (Object.hasOwn(copy, name) && name !== 'stack') continue;
      const member = (value as Members)[name];
      const enumerable = Object.prototype.propertyIsEnumerable.call(value, name);
      // Such functions describe a class, as in decimal.js, and hold no data.
      const isOfClass = typeof member === 'function' && (name === 'constructor' || typeof name === 'symbol');
      const copied = isOfClass ? member : this.of(member);
      Object.defineProperty(copy, name, { value: copied, enumerable, writable: true, configurable: true });
    }
    return copy;
  }

  private plain(value: Members): Members {
    const copy = this.note(value, { ...value });
    for (const name in copy) {
      const member = copy[name];
      if (this.seen || typeof member === 'object') copy[name] = this.of(member);
    }
    return copy;
  }
}

/** For a caller who joined another's call. What the error holds is still shared. */
export function copyOfError(error: unknown): unknown {
  if (!types.isNativeError(error) || error instanceof DOMException) return error;
  const prototype = Object.getPrototypeOf(error) as object;
  if (hasPrivateState(prototype, true)) return error;
  const stack = { value: error.stack, writable: true, configurable: true };
  return Object.defineProperties(Object.setPrototypeOf(new Error(), prototype), {
    ...Object.getOwnPropertyDescriptors(error),
    stack,
  });
}

function copyArray(value: unknown[], copying: Copying): unknown[] {
  const copy = copying.note(value, value.slice());
  for (let index = 0; index < copy.length; index++) copy[index] = copying.of(copy[index]);
  return copy;
}

function copyBytes(value: ArrayBuffer | Uint8Array, copying: Copying): unknown {
  copying.bytes += value.byteLength;
  return copying.note(
    value,
    types.isArrayBuffer(value) ? value.slice(0) : Object.getPrototypeOf(Uint8Array.prototype).slice.call(value),
  );
}

/** By a test that holds in any realm, since Jest runs code in one of its own. */
const COPIERS: [test: (value: object) => boolean, copier: Copier][] = [
  [Array.isArray, (value: unknown[], copying) => copying.adopt(value, copyArray(value, copying))],
  [types.isDate, (value: Date, copying) => copying.adopt(value, new Date(value))],
  [types.isRegExp, (value: RegExp, copying) => copying.adopt(value, new RegExp(value))],
  [(value) => types.isTypedArray(value) || types.isArrayBuffer(value), copyBytes],
  [types.isNativeError, (value: Error, copying) => copying.adopt(value, new Error())],
  [(value) => value.constructor === URL, (value: URL, copying) => copying.note(value, new URL(value))],
  [
    (value) => value.constructor === URLSearchParams,
    (value: string, copying) => copying.note(value as never, new URLSearchParams(value)),
  ],
  [
    types.isMap,
    (value: Map<unknown, unknown>, copying) => {
      const copy = copying.note(value, new Map());
      for (const [key, member] of value) copy.set(copying.of(key), copying.of(member));
      return copying.adopt(value, copy);
    },
  ],
  [
    types.isSet,
    (value: Set<unknown>, copying) => {
      const copy = copying.note(value, new Set());
      for (const member of value) copy.add(copying.of(member));
      return copying.adopt(value, copy);
    },
  ],
];

const copyInstance: Copier = (value: object, copying) => copying.adopt(value, {});
const copiers = new WeakMap<object, Copier>();

function copierOf(prototype: object | null, value: object): Copier {
  if (!prototype) return copyInstance;
  let copier = copiers.get(prototype);
  if (copier) return copier;
  copier = COPIERS.find(([test]) => test(value))?.[1];
  const isLive =
    value instanceof EventEmitter ||
    Symbol.asyncIterator in value ||
    (Symbol.toStringTag in value && isOfPlatform(value));
  // A test's fake clock has a `Date` of its own.
  if ((isLive && !copier) || (!types.isDate(value) && hasPrivateState(prototype, copier !== undefined)))
    throw new UnshareableError(`an instance of ${value.constructor?.name || 'a class'}`);
  copiers.set(prototype, (copier ??= copyInstance));
  return copier;
}

/** Such as a `Response` or a `Blob`. Its name is looked up only to see that it is there, which loads nothing. */
function isOfPlatform(value: object): boolean {
  return String((value as Members)[Symbol.toStringTag]) in globalThis;
}

/** Whether one of its classes keeps state where no copy can reach. With a copier of its own, only a user's subclass counts. */
function hasPrivateState(prototype: object, hasCopier: boolean): boolean {
  for (let link = prototype; Object.getPrototypeOf(link); link = Object.getPrototypeOf(link) as object) {
    const type = Object.hasOwn(link, 'constructor') ? link.constructor : undefined;
    if (hasCopier && type && type.name in globalThis) return false;
    if (type && USES_PRIVATE_STATE.test(String(type))) return true;
  }
  return false;
}
