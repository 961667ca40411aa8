import { systemClock } from '../support/clock.js';
import { type Numeric, optionsOf, parseOptions, wholeNumber } from '../support/options.js';
import { MemoryRecords } from './memory-records.js';
import type { RecordStore } from './record-store.js';
import type { BreakwaterStore } from './store.js';

/** The limits of a `MemoryStore`. At either one it refuses new keys, and forgets no live one. */
export interface MemoryStoreOptions {
  /** Idempotency records kept. Default 100000. */
  maxRecords?: Numeric;
  /** Bytes of records kept. Default 134217728 (128 MiB). */
  maxBytes?: Numeric;
}

const DEFAULTS = { maxRecords: 100_000, maxBytes: 128 * 2 ** 20 };

const schema = optionsOf({
  maxRecords: wholeNumber(1, 10_000_000),
  maxBytes: wholeNumber(1, Number.MAX_SAFE_INTEGER),
});

/** The default store. It serves one process, and is lost when that ends. */
export class MemoryStore implements BreakwaterStore {
  readonly kind = 'memory';
  /** @internal */
  readonly records: RecordStore;

  constructor(options?: MemoryStoreOptions) {
    this.records = new MemoryRecords({ ...DEFAULTS, ...parseOptions(schema, options, 'MemoryStore') }, systemClock);
  }
}
