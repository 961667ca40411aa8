import * as z from 'zod/mini';
import { callback, optionsOf, parseOptions, type Schema } from '../../support/options.js';
import { isShape, type UserValue } from '../../support/shapes.js';

/** From a method's arguments to a key, such as a host or a tenant. A nullish key uses the dependency's own state. */
export type PartitionBy = (...args: UserValue[]) => string | number | bigint | null | undefined;

/** Accepted by `@Dependency`, `@Retry`, `@CircuitBreaker`, `@RateLimit` and `@Bulkhead`. */
export interface Partitioned {
  /** Gives each key its own breaker, bulkhead, budget and rate limit, so that one bad key does not block the rest. Default: off. */
  partitionBy?: PartitionBy;
}

const NAME = 'a dependency name of 1 to 200 characters';
export const nameSchema: Schema<string> = z.string(NAME).check(z.regex(/\S/, NAME), z.maxLength(200, NAME));
export const partitionBySchema: Schema<PartitionBy> = callback<PartitionBy>();

const partitionedSchema = optionsOf({ partitionBy: partitionBySchema });

/** Reads a decorator's `()`, `(name)`, `(options)` or `(name, options)`. */
export function readNamed<Options>(
  check: (options: unknown) => Options,
  args: readonly unknown[],
  place: string,
): Partitioned & { dependency: string | undefined; options: Options } {
  const [name, given] = typeof args[0] === 'string' || args[1] !== undefined ? args : [undefined, args[0]];
  const { partitionBy, ...own } = isShape(given) ? given : {};
  return {
    dependency: name === undefined ? undefined : parseOptions(nameSchema, name, place),
    options: check(isShape(given) ? own : given),
    ...parseOptions(partitionedSchema, { partitionBy }, place),
  };
}
