import { uncounted } from '../effects/index.js';
import { reasonOf, StoreError } from '../store/store.js';
import type { Clock } from '../support/clock.js';
import { copyOf, type IoRedis, whenLate } from './connection.js';
import { MISSING_REPLICA_MS } from './server.lua.js';

/** What a primary said of its replicas as it took a write. */
export interface Replicas {
  /** Its replication id, which changes when another server takes over. */
  readonly primary: string;
  readonly needed: number;
  /** One that is needed has left. */
  readonly isMissing: boolean;
  /** The full name of a key that may be written on that primary. */
  readonly marker: string;
}

/** Shorter than the wait for a missing replica, so that Sentinel is asked afresh who the primary is after one. */
const IDLE_MS = MISSING_REPLICA_MS - 1000;
const MARKER_TTL_MS = 60_000;

/** A connection that is lost must fail its commands: sent again, they might reach another server. */
const ONE_CONNECTION = {
  retryStrategy: null,
  sentinelRetryStrategy: null,
  reconnectOnError: null,
  failoverDetector: false,
  enableOfflineQueue: true,
  enableAutoPipelining: false,
  lazyConnect: true,
  readOnly: false,
  keyPrefix: '',
};

/** Waits for writes to reach the replicas. `WAIT` blocks its connection, so each primary gets one of our own. */
export class Replication {
  private readonly waiters = new Map<string, WaitConnection>();
  /** By primary, the most replicas that it has had lately. */
  private readonly sightings = new Map<string, { count: number; until: number }>();

  constructor(
    private readonly timeoutMs: number,
    private readonly clock: Clock,
  ) {}

  /** A shard misses only a replica that it has seen itself, so what one sees must count for the others on its server. */
  note({ primary, needed, isMissing }: Replicas): void {
    const now = this.clock.now();
    for (const [id, { until }] of this.sightings) if (until <= now) this.sightings.delete(id);
    if (isMissing || needed < this.mostSeen(primary)) return;
    this.sightings.set(primary, { count: needed, until: now + MISSING_REPLICA_MS });
  }

  /** Resolves once the replicas have all that their primary has taken so far. */
  async confirm(client: IoRedis, replicas: Replicas): Promise<void> {
    if (replicas.isMissing || replicas.needed < this.mostSeen(replicas.primary)) {
      // A shard that does not miss the replica has taken the claim.
      throw new StoreError('a replica of Redis has just left, and may be taking over', !replicas.isMissing);
    }
    const name = `${replicas.primary} ${replicas.needed}`;
    const waiter =
      this.waiters.get(name) ??
      new WaitConnection(connectTo(client, replicas), this.timeoutMs, () => this.waiters.delete(name));
    this.waiters.set(name, waiter);
    await waiter.confirm(replicas).catch((error: unknown) => {
      throw new StoreError(`a write to Redis was not confirmed by its replicas: ${reasonOf(error)}`, true);
    });
  }

  rest(): void {
    for (const waiter of this.waiters.values()) waiter.closeIfIdle();
  }

  private mostSeen(primary: string): number {
    return this.sightings.get(primary)?.count ?? 0;
  }
}

/** One connection to one primary. The writes that arrive during one `WAIT` share the next. */
class WaitConnection {
  private nextRound: Promise<void> | undefined = undefined;
  private lastRound: Promise<void> = Promise.resolve();
  /** Set while no round is running or due. */
  private idleTimer: NodeJS.Timeout | undefined = undefined;
  private isClosed = false;

  constructor(
    private readonly connection: Promise<IoRedis>,
    private readonly timeoutMs: number,
    private readonly onClose: () => void,
  ) {}

  confirm(replicas: Replicas): Promise<void> {
    clearTimeout(this.idleTimer);
    this.idleTimer = undefined;
    // A round that fails takes the next with it.
    return (this.nextRound ??= this.lastRound = this.lastRound.then(() => this.runRound(replicas)));
  }

  closeIfIdle(): void {
    if (this.idleTimer) this.close();
  }

  private async runRound(replicas: Replicas): Promise<void> {
    this.nextRound = undefined;
    try {
      await new Promise<void>((resolve, reject) => {
        const stopTiming = whenLate(this.timeoutMs, () => reject(new Error(`no answer within ${this.timeoutMs} ms`)));
        void uncounted(() => this.ask(replicas))
          .then(resolve, reject)
          .finally(stopTiming);
      });
    } catch (error) {
      this.close();
      throw error;
    }
    if (!this.nextRound) this.idleTimer = setTimeout(() => this.close(), IDLE_MS).unref();
  }

  private async ask({ primary, needed, marker }: Replicas): Promise<void> {
    const connection = await this.connection;
    // WAIT covers this connection's last write, and with it all that the server took before.
    const [, info, reached] = await Promise.all([
      connection.call('SET', marker, '', 'PX', MARKER_TTL_MS),
      connection.call('INFO', 'replication'),
      connection.call('WAIT', needed, Math.ceil(this.timeoutMs)).catch(explainRefusal),
    ]);
    if (!isPrimary(info, primary)) throw new Error('another server has taken over');
    if (Number(reached) < needed) throw new Error(`${String(reached)} of ${needed} answered in time`);
  }

  private close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    clearTimeout(this.idleTimer);
    this.onClose();
    this.connection.then(
      (connection) => connection.disconnect(),
      () => undefined,
    );
  }
}

async function connectTo(client: IoRedis, { primary }: Replicas): Promise<IoRedis> {
  const checks = client.nodes?.('master').map(async (node) => {
    if (isPrimary(await node.call('INFO', 'replication'), primary)) return node;
    throw new Error('another server');
  });
  const server = await Promise.any(checks ?? [client]).catch(() => {
    throw new Error('the server that took it is no longer a primary');
  });
  return copyOf(server, ONE_CONNECTION);
}

function isPrimary(info: unknown, id: string): boolean {
  return String(info).includes('role:master') && String(info).includes(`master_replid:${id}`);
}

function explainRefusal(error: unknown): never {
  if (!/^(NOPERM|ERR unknown command)/.test(reasonOf(error))) throw error;
  throw new Error('the server refuses WAIT. Allow it, or give the RedisStore waitForReplicas: false');
}
