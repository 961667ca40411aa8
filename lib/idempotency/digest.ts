import { sha256 } from '../support/sha256.js';
import { isShape } from '../support/shapes.js';

/** A hash of data, whatever the order of its keys. Records hold it, so it must not change between releases. */
export function digest(...parts: unknown[]): string {
  // One copy per object lets `JSON.stringify` notice a cycle.
  const copies = new Map<object, object>();
  function canonical(_key: string, value: unknown): unknown {
    if (typeof value === 'bigint') return String(value);
    if (!isShape(value) || Array.isArray(value)) return value;
    if (!copies.has(value)) copies.set(value, Object.fromEntries(Object.entries(value).sort(byName)));
    return copies.get(value);
  }
  return sha256(JSON.stringify(parts, canonical));
}

function byName([one]: [string, unknown], [other]: [string, unknown]): number {
  return one < other ? -1 : 1;
}
