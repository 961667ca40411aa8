import { createCache } from 'cache-manager';
import { currentCall, type ExecuteOptions } from 'nestjs-breakwater';
import { cockatielPolicy, samplingBreaker } from '../support/peers.js';
import { bootRegistry } from '../worlds/client.js';

/** Asks one region for a key. The answer is the time at which it was true. */
export type Ask = (key: number, region: string, signal: AbortSignal) => Promise<number>;

export interface Contender {
  readonly label: string;
  create(ask: Ask): Promise<(key: number) => Promise<number>>;
}

const DEADLINE_MS = 1000;
const FRESH_MS = 5000;
const HOUR_MS = 3_600_000;
const REGIONS = ['eu', 'us'] as const;

function peer(label: string, options?: { ttl: number; refreshThreshold?: number }): Contender {
  return {
    label,
    async create(ask) {
      const policy = cockatielPolicy(samplingBreaker(), 1000, { callMs: DEADLINE_MS });
      const load = (key: number): Promise<number> => policy.execute(({ signal }) => ask(key, REGIONS[0], signal));
      const cache = createCache(options);
      return (key) => (options ? cache.wrap(String(key), () => load(key)) : load(key));
    },
  };
}

function ours(label: string, { isCached = false, failsOver = false }): Contender {
  return {
    label,
    async create(ask) {
      const registry = await bootRegistry();
      const usual: ExecuteOptions = {
        deadline: DEADLINE_MS,
        retry: { idempotent: true },
        breaker: true,
        bulkhead: true,
      };
      return (key) =>
        registry.execute('catalog', async ({ signal }) => ask(key, currentCall()?.target ?? REGIONS[0], signal), {
          ...usual,
          operation: 'find',
          ...(isCached && { cache: { key: () => key, ttlMs: FRESH_MS, staleMs: HOUR_MS, max: 10_000 } }),
          ...(failsOver && { failover: { targets: REGIONS } }),
        });
    },
  };
}

export const CONTENDERS: readonly Contender[] = [
  peer('cockatiel'),
  peer('cockatiel, cache-manager for 5 s', { ttl: FRESH_MS }),
  peer('cockatiel, cache-manager for 1 h, refreshed after 5 s', { ttl: HOUR_MS, refreshThreshold: HOUR_MS - FRESH_MS }),
  ours('`@Cached` for 5 s, stale for 1 h', { isCached: true }),
  ours('`@Failover`', { failsOver: true }),
  ours('Both', { isCached: true, failsOver: true }),
];
