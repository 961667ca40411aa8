import assert from 'node:assert/strict';
import { callers, type Case } from '../case.js';
import { documentOf } from '../settings.js';
import { ours } from '../subjects/ours.js';
import { DECORATED } from './calls.js';

const KEYS = Array.from({ length: 500 }, (_, index) => `product-${index}`);
const HOUR_MS = 3_600_000;

const VALUES = [
  { name: 'text', label: 'a string', value: 'in stock', target: 1 },
  { name: '200b', label: 'a document of 200 bytes', value: documentOf(200), target: 1 },
  { name: '10kb', label: 'a document of 10 kB', value: documentOf(10_000), target: 1 },
];

/** Asks for each key in turn, and gives the kind of what came. */
function inTurn(get: (key: string) => Promise<unknown>): () => Promise<string> {
  let asked = 0;
  return async () => typeof (await get(KEYS[asked++ % KEYS.length]!));
}

const hits = VALUES.map(({ name, label, value, target }): Case => ({
  name: `cached-${name}`,
  label: `A hit of \`@Cached\`, for ${label}`,
  prepare() {
    let get: (() => Promise<string>) | undefined;
    const load = async (): Promise<unknown> => value;
    return ours({
      options: { cache: { ttlMs: HOUR_MS } },
      expected: typeof value,
      call: ({ extras }) => (get ??= inTurn((key) => extras.cached(key, load)))(),
      check: ({ registry }) => assert.equal(registry.get('extras').snapshot().cache?.misses, KEYS.length),
    });
  },
  against: [
    {
      name: `cache-manager-${name}`,
      label: 'cache-manager, which makes no copy',
      target,
      async prepare() {
        const cache = (await import('cache-manager')).createCache({ ttl: HOUR_MS });
        const load = async (): Promise<unknown> => value;
        return callers(
          inTurn((key) => cache.wrap(key, load)),
          typeof value,
        );
      },
    },
  ],
}));

export const ANSWERS: Case[] = [
  ...hits,
  {
    name: 'cached-miss',
    label: 'A miss of `@Cached` with `@Resilient`, for a string',
    prepare() {
      let asked = 0;
      const load = async (): Promise<unknown> => 1;
      return ours({ options: { cache: { ttlMs: HOUR_MS } }, call: ({ extras }) => extras.cached(`${asked++}`, load) });
    },
    against: [{ ...DECORATED, label: 'four decorators' }],
  },
  {
    name: 'failover',
    label: '`@Failover` with `@Resilient`, while the first target is well',
    prepare: () => ours({ call: ({ extras }) => extras.failsOver() }),
    against: [{ ...DECORATED, label: 'four decorators' }],
  },
  {
    name: 'resilient',
    label: '`@Resilient`',
    prepare: () => ours({ call: ({ client }) => client.resilient() }),
    against: [{ ...DECORATED, label: 'four decorators' }],
  },
];
