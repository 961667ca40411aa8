import type { Clock } from '../support/clock.js';
import { LinkedList, LinkTo } from '../support/linked-list.js';
import type { Found, Hold, RecordStore } from './record-store.js';
import { StoreError } from './store.js';

interface Entry {
  readonly hold: Hold;
  readonly record: string;
  readonly bytes: number;
  readonly lockedUntil: number;
  readonly expiresAt: number;
}

/** Expired records leave as new keys are claimed, so there is no timer. */
export class MemoryRecords implements RecordStore {
  private readonly entries = new Map<string, LinkTo<Entry>>();
  /** Records of one lifetime expire in the order they were written. */
  private readonly byLifetime = new Map<number, LinkedList<LinkTo<Entry>>>();
  private bytes = 0;

  constructor(
    private readonly limits: { readonly maxRecords: number; readonly maxBytes: number },
    private readonly clock: Clock,
  ) {}

  async claim(hold: Hold, record: string, lockMs: number): Promise<Found | undefined> {
    const now = this.clock.now();
    this.expire(now);
    const entry = this.entries.get(hold.key)?.value;
    if (entry && entry.hold.owner !== hold.owner) return { record: entry.record, locked: entry.lockedUntil > now };
    if (!entry && (this.entries.size >= this.limits.maxRecords || this.bytes >= this.limits.maxBytes)) {
      throw new StoreError(
        `the memory store is full, at ${this.entries.size} records and ${this.bytes} bytes. ` +
          'Shorten ttlMs, give forRoot a MemoryStore with higher limits, or use a RedisStore',
      );
    }
    await this.write(hold, record, lockMs);
    return undefined;
  }

  async write(hold: Hold, record: string, lockMs: number): Promise<void> {
    if (!this.vacate(hold)) return;
    const now = this.clock.now();
    const bytes = Buffer.byteLength(record);
    const expiresAt = now + hold.ttlMs;
    const list = this.byLifetime.get(hold.ttlMs) ?? new LinkedList<LinkTo<Entry>>();
    this.byLifetime.set(hold.ttlMs, list);
    this.entries.set(hold.key, list.append(new LinkTo({ hold, record, bytes, lockedUntil: now + lockMs, expiresAt })));
    this.bytes += bytes;
  }

  async release(hold: Hold): Promise<void> {
    this.vacate(hold);
  }

  /** Removes the owner's record, and says whether the key is now free. */
  private vacate({ key, owner }: Hold): boolean {
    const node = this.entries.get(key);
    if (node?.value.hold.owner !== owner) return !node;
    node.unlink();
    this.bytes -= node.value.bytes;
    return this.entries.delete(key);
  }

  private expire(now: number): void {
    for (const list of this.byLifetime.values()) {
      while (list.first && list.first.value.expiresAt <= now) this.vacate(list.first.value.hold);
    }
  }
}
