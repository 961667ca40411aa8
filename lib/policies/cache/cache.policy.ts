import { definePolicy, type Partitioned, type PolicyDecorator } from '../../core/contract.js';
import type { Flag } from '../../support/options.js';
import { cacheStage, type CacheStaleEvent } from './cache.operator.js';
import {
  type CacheNumbers,
  type CacheOptions,
  cacheSchema,
  type CacheSettings,
  numbersSchema,
  resolveCache,
} from './cache.options.js';
import { type CacheHandle, type CacheSnapshot, CacheState } from './cache.state.js';

export interface CacheTypes {
  configured: { cache?: CacheNumbers | Flag };
  execute: { cache?: CacheOptions };
  handle: { readonly cache: CacheHandle };
  snapshot: {
    /** Present once a cached method has been called. */
    readonly cache?: CacheSnapshot;
  };
  event: CacheStaleEvent;
  callOutcome: 'cached' | 'stale';
}

export const cachePolicy = definePolicy<CacheSettings, CacheState>({
  name: 'cache',
  decorator: 'Cached',
  // An old answer comes before a fallback's, and the work that callers share has a deadline of its own.
  order: 120,
  observes: true,
  options: { given: cacheSchema, configured: numbersSchema, resolve: resolveCache },
  state: {
    create: (_settings, host) => host.whole ?? new CacheState(host),
    perMethod: ['key', 'onStale', 'ttlMs', 'staleMs', 'max'],
    configure: (state) => state.followMode(),
    switchOff: (state) => state.invalidate(),
    snapshot: (state) => state.snapshot(),
    handle: ({ invalidate }): CacheHandle => ({ invalidate }),
  },
  stage: cacheStage,
  telemetry: {
    words: { 'cache-stale': () => ['Served a stale value', 'served a stale value'] },
    incidents: [{ event: 'cache-stale', kind: () => 'stale', say: () => 'answered with a stale value' }],
    counters: [
      { name: 'cache.stale', unit: '{call}', description: 'Calls that an old value answered.', event: 'cache-stale' },
    ],
    spanEvents: [{ name: 'stale', event: 'cache-stale' }],
    gauges: [
      {
        name: 'cache.entries',
        unit: '{entry}',
        description: 'Answers kept.',
        read: ({ entries }: CacheSnapshot) => entries,
      },
    ],
    note: ({ entries, hits, joined, misses }: CacheSnapshot) =>
      `Cache: ${entries} kept; ${hits} hits, ${joined} joined and ${misses} misses since the boot.`,
  },
});

/** Joins concurrent calls with one key, serves the answer for `ttlMs`, and for `staleMs` more in place of a failure. */
export function Cached(options: CacheOptions & Partitioned): PolicyDecorator;
/** The same, for a method of the named dependency. */
export function Cached(dependency: string, options: CacheOptions & Partitioned): PolicyDecorator;
export function Cached(...args: unknown[]): PolicyDecorator {
  return cachePolicy(...(args as []));
}
