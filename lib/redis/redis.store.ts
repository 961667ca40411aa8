import * as z from 'zod/mini';
import type { CircuitBoard } from '../store/circuit-board.js';
import type { QuotaBoard } from '../store/quota-board.js';
import type { RecordStore } from '../store/record-store.js';
import type { ReportBoard } from '../store/report-board.js';
import { DEFAULT_LIMITS, roomFields, type RoomOptions } from '../store/room.js';
import type { BreakwaterStore } from '../store/store.js';
import { systemClock } from '../support/clock.js';
import {
  BreakwaterConfigError,
  flag,
  type Flag,
  type Numeric,
  optionsOf,
  parseOptions,
  positiveDuration,
} from '../support/options.js';
import { dig } from '../support/shapes.js';
import { checkAccess } from './access.js';
import { Connection, type IoRedis, type RedisClient } from './connection.js';
import { RedisBoard } from './redis-board.js';
import { RedisQuotas } from './redis-quotas.js';
import { RedisRecords } from './redis-records.js';
import { RedisReports } from './redis-reports.js';

/** The options of a `RedisStore`. Its limits follow Redis's `maxmemory` unless they are given. */
export interface RedisStoreOptions extends RoomOptions {
  /** Starts every key, after the client's own `keyPrefix`. Give each application its own. Default `'breakwater'`. */
  prefix?: string;
  /** Milliseconds to wait for Redis before carrying on without it. Default 1000. */
  timeoutMs?: Numeric;
  /** Whether an idempotency key must reach Redis's replicas before its handler runs. Default true. */
  waitForReplicas?: Flag;
}

const DEFAULTS = {
  prefix: 'breakwater',
  timeoutMs: 1000,
  waitForReplicas: true,
  callerShare: DEFAULT_LIMITS.callerShare,
};

// On a cluster, an empty pair of braces turns off the hash tag that keeps a script's keys together.
const PREFIX = 'some text without "{}", such as "orders"';

const schema = optionsOf({
  prefix: z.string(PREFIX).check(z.refine((prefix) => prefix !== '' && !prefix.includes('{}'), PREFIX)),
  timeoutMs: positiveDuration,
  waitForReplicas: flag,
  ...roomFields,
});

/** Shares circuits, rate limits and idempotency records between replicas. The client stays yours: it is never closed here. */
export class RedisStore implements BreakwaterStore {
  readonly kind = 'redis';
  /** @internal */
  readonly records: RecordStore;
  /** @internal */
  readonly circuits: CircuitBoard;
  /** @internal */
  readonly quotas: QuotaBoard;
  /** @internal */
  readonly reports: ReportBoard;

  constructor(client: RedisClient, options?: RedisStoreOptions) {
    if (typeof dig(client, 'evalsha') !== 'function') {
      throw new BreakwaterConfigError('RedisStore', 'the first argument must be a Redis or a Cluster from ioredis.');
    }
    const { prefix, timeoutMs, waitForReplicas, ...limits } = {
      ...DEFAULTS,
      ...parseOptions(schema, options, 'RedisStore'),
    };
    const connection = new Connection(client as IoRedis, timeoutMs, systemClock);
    this.records = new RedisRecords(connection, { prefix, timeoutMs, waitForReplicas, limits });
    const reports = (this.reports = new RedisReports(connection, prefix));
    this.circuits = new RedisBoard(connection, prefix, reports, () => checkAccess(connection, prefix, waitForReplicas));
    this.quotas = new RedisQuotas(connection, prefix);
  }
}
