import {
  asyncCallback,
  callback,
  flag,
  type Flag,
  type Numeric,
  optionsOf,
  parseOptions,
  positiveDuration,
  wholeNumber,
} from '../support/options.js';
import type { UserValue } from '../support/shapes.js';

/** The options of `@Idempotent`. */
export interface IdempotentOptions {
  /** Answers 400 to a request without an `Idempotency-Key`. Default false: it runs normally. */
  required?: Flag;
  /** Names the caller that a key belongs to. Default: `request.user`, or else all of the request's credentials. */
  scope?: (request: UserValue) => string | number | PromiseLike<string | number>;
  /** Milliseconds that a record is kept after its handler ends. Default 86400000 (24 h). */
  ttlMs?: Numeric;
  /** Milliseconds of silence after which a running handler's process counts as dead. Default 15000. */
  lockMs?: Numeric;
  /** The largest response body that is kept, in bytes. Default 1048576 (1 MiB). */
  maxBodyBytes?: Numeric;
  /** More errors after which a repeat may run, besides a protected call's refusal. A write that was seen overrules it. */
  releaseWhen?: (error: UserValue) => boolean;
}

export type IdempotentSettings = typeof DEFAULTS & Pick<IdempotentOptions, 'scope' | 'releaseWhen'>;

const DEFAULTS = { required: false, ttlMs: 86_400_000, lockMs: 15_000, maxBodyBytes: 2 ** 20 };

const schema = optionsOf({
  required: flag,
  scope: asyncCallback<NonNullable<IdempotentOptions['scope']>>(),
  ttlMs: positiveDuration,
  lockMs: positiveDuration,
  maxBodyBytes: wholeNumber(0, 64 * 2 ** 20),
  releaseWhen: callback<NonNullable<IdempotentOptions['releaseWhen']>>(),
});

export function resolveIdempotent(options: unknown, place: string): IdempotentSettings {
  return { ...DEFAULTS, ...parseOptions(schema, options, place) };
}
