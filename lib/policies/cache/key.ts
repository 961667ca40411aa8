import { sha256 } from '../../support/sha256.js';

/** One primitive of a key. */
export type CacheKeyPart = string | number | bigint | boolean | null | undefined;

/** All that an answer depends on. */
export type CacheKey = CacheKeyPart | readonly CacheKeyPart[];

/** Longer ones are hashed, so that outside input cannot make an entry large. */
const MAX_LENGTH = 200;

/** Text that no other key has. It throws for anything that is no key, without quoting it. */
export function idOf(key: unknown, place: string): string {
  const id = Array.isArray(key) ? `[${Array.from(key, (part) => partOf(part, place)).join()}` : partOf(key, place);
  // As JSON, since UTF-8 has one form for every broken character.
  return id.length > MAX_LENGTH ? `#${sha256(JSON.stringify(id))}` : id;
}

function partOf(part: unknown, place: string): string {
  if (typeof part === 'string') return `"${part.length}:${part}`;
  if (typeof part === 'bigint') return `${part}n`;
  if (part === null || part === undefined || typeof part === 'number' || typeof part === 'boolean') return `${part}`;
  const kind = typeof part === 'object' ? (part.constructor?.name ?? 'Object') : typeof part;
  throw new TypeError(
    `${place}: a cache key cannot be or hold a value of type ${kind}. Give a string, number, bigint, boolean or null, or a flat array of them.`,
  );
}
