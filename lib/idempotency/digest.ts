import { sha256 } from '../support/sha256.js';
import { isShape, type Shape } from '../support/shapes.js';

/** A hash of data, whatever the order of its keys. Records hold it, so it must not change between releases. */
export function digest(...parts: unknown[]): string {
  // A copy, since a replacer makes `JSON.stringify` several times slower.
  return sha256(JSON.stringify(canonical(parts, '', [])));
}

function canonical(given: unknown, key: string | number, path: object[]): unknown {
  const toJSON = isShape(given) || typeof given === 'bigint' ? (given as Shape).toJSON : undefined;
  const value: unknown = typeof toJSON === 'function' ? toJSON.call(given, String(key)) : given;
  if (typeof value === 'bigint') return String(value);
  if (!isShape(value)) return typeof value === 'function' ? undefined : value;
  if (path.includes(value)) throw new TypeError('The value is circular, so it cannot be compared.');
  path.push(value);
  const copy = Array.isArray(value) ? value.map((member, at) => canonical(member, at, path)) : sorted(value, path);
  path.pop();
  return copy;
}

function sorted(value: Shape, path: object[]): Shape {
  const copy: Shape = {};
  for (const name of Object.keys(value).sort()) {
    const member = canonical(value[name], name, path);
    if (name === '__proto__') Object.defineProperty(copy, name, { value: member, enumerable: true });
    else copy[name] = member;
  }
  return copy;
}
