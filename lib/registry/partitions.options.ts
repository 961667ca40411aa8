import { callback, type Numeric, optionsOf, positiveDuration, type Schema, wholeNumber } from '../support/options.js';
import type { UserValue } from '../support/shapes.js';

/** From a method's arguments to a key, such as a host or a tenant. A nullish key uses the dependency's own state. */
export type PartitionBy = (...args: UserValue[]) => string | number | bigint | null | undefined;

/** Accepted by `@Dependency`, `@Retry`, `@CircuitBreaker` and `@Bulkhead`. */
export interface Partitioned {
  /** Gives each key its own breaker, bulkhead and budget, so that one bad key does not block the rest. Default: off. */
  partitionBy?: PartitionBy;
}

/** Limits on per-key state. A key with calls in flight is never evicted. */
export interface PartitionsOptions {
  /** Keys kept at once. The longest idle makes room; if none is idle, new keys share one state. Default 10000. */
  max?: Numeric;
  /** Milliseconds without a call after which a key is forgotten. Default 600000. */
  idleMs?: Numeric;
}

export type PartitionsSettings = Readonly<Record<keyof PartitionsOptions, number>>;
export type GivenPartitions = Partial<PartitionsSettings>;

const DEFAULTS: PartitionsSettings = { max: 10_000, idleMs: 600_000 };

export const partitionBySchema: Schema<PartitionBy> = callback<PartitionBy>();
export const partitionsSchema: Schema<GivenPartitions> = optionsOf({ max: wholeNumber(1), idleMs: positiveDuration });

/** Later layers win. */
export function resolvePartitions(layers: (GivenPartitions | undefined)[]): PartitionsSettings {
  return Object.assign({}, DEFAULTS, ...layers);
}
