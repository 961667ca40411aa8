import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { digest } from '../../lib/idempotency/digest.js';

/** What stored records hold: the hash of JSON in which each object has been rebuilt from its sorted keys. */
function stored(...parts: unknown[]) {
  const json = JSON.stringify(parts, (_key, value) => {
    if (typeof value === 'bigint') return String(value);
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
    return Object.fromEntries(Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1)));
  });
  return createHash('sha256').update(json).digest('hex');
}

it('gives any value the hash that stored records have for it', () => {
  const key = fc.oneof(fc.string(), fc.nat(20).map(String), fc.constantFrom('__proto__', 'toJSON', 'constructor'));
  const kinds = { withBigInt: true, withDate: true, withMap: true, withBoxedValues: true, withNullPrototype: true };
  const value = fc.anything({ key, ...kinds, withSparseArray: true, withTypedArray: true });
  fc.assert(
    fc.property(value, (given) => digest(given) === stored(given)),
    { seed: 2027, numRuns: 1000 },
  );
});

it('follows toJSON, leaves functions out, takes a shared object twice, and rejects a cycle', () => {
  const shared = { b: 1, a: Buffer.from('x') };
  const given = {
    one: shared,
    two: [shared, () => 1],
    key: { toJSON: (key: string) => ({ z: key, toJSON: () => 1 }) },
  };
  expect(digest(given)).toBe(stored(given));
  expect(() => digest(Object.assign(shared, { self: [shared] }))).toThrow(/circular/);
});
