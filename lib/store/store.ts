import * as z from 'zod/mini';
import { dig } from '../support/shapes.js';
import type { CircuitBoard } from './circuit-board.js';
import type { QuotaBoard } from './quota-board.js';
import type { RecordStore } from './record-store.js';
import type { ReportBoard } from './report-board.js';

/** Where state is kept: a `MemoryStore`, or a `RedisStore` from `nestjs-breakwater/redis`. */
export interface BreakwaterStore {
  readonly kind: 'memory' | 'redis';
  /** @internal */
  readonly records: RecordStore;
  /** @internal */
  readonly circuits?: CircuitBoard;
  /** @internal */
  readonly quotas?: QuotaBoard;
  /** @internal */
  readonly reports?: ReportBoard;
}

export const storeSchema = z.custom<BreakwaterStore>(
  (value) => typeof dig(value, 'records', 'claim') === 'function',
  'a store, such as new RedisStore(client) from nestjs-breakwater/redis',
);

export class StoreError extends Error {
  constructor(
    message: string,
    /** The command was sent and not answered, so it may have taken effect. */
    readonly inDoubt = false,
  ) {
    super(message);
    this.name = 'StoreError';
  }
}

/** A new key was refused, because the store is full or its caller has used its share. */
export class NoRoomError extends StoreError {
  constructor(
    readonly limit: 'store' | 'share',
    /** Until the next record expires. */
    readonly retryAfterMs: number,
  ) {
    super(limit === 'store' ? 'the store is full' : 'their caller has used its share of the store');
  }
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
