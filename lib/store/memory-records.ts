import { randomUUID } from 'node:crypto';
import type { Clock } from '../support/clock.js';
import { sha256 } from '../support/sha256.js';
import { HALF_ID_BYTES, KeyTable } from './key-table.js';
import { MemoryAnswers } from './memory-answers.js';
import { ANONYMOUS, ANOTHER_CALLERS, type Found, type Hold, type RecordStore } from './record-store.js';
import { keyAllowance, type Limits, type Room, roomOf } from './room.js';
import { NoRoomError } from './store.js';
import { Usage } from './usage.js';

/** So that the first request after a quiet day does not stall the process. */
const EXPIRIES_AT_ONCE = 5000;

interface Running {
  readonly hold: Hold;
  readonly id: Buffer;
  readonly account: number;
  lockedUntil: number;
}

/** Expired records leave as the store is used, so there is no timer. A running one stays until its handler ends. */
export class MemoryRecords implements RecordStore {
  /** By key, then by account. */
  private readonly running = new Map<string, Map<string, Running>>();
  private readonly finished: KeyTable;
  private readonly answers: MemoryAnswers;
  private readonly keys = new Usage();
  /** Keeps a caller from choosing keys that all fall in one bucket. */
  private readonly salt = randomUUID();

  constructor(
    private readonly limits: Limits,
    private readonly clock: Clock,
  ) {
    this.finished = new KeyTable(limits.maxRecords);
    this.answers = new MemoryAnswers(limits);
  }

  async claim(hold: Hold, lockMs: number): Promise<Found | undefined> {
    const now = this.expire();
    if (this.ownedBy(hold)) return undefined;
    const id = this.idOf(hold);
    const found = this.find(hold, now, id);
    if (found) return found;
    const isTaken =
      hold.account === ANONYMOUS ? this.isInUse(hold, now, id) : this.find({ ...hold, account: ANONYMOUS }, now);
    if (isTaken) return ANOTHER_CALLERS;

    const { keys, limits } = this;
    const account = parseInt(this.hash(hold.account).slice(0, 8), 16) | 0;
    const held = keys.heldBy(account);
    if (held >= keyAllowance(held, keys.total, limits)) {
      const retryAfterMs = Math.min(hold.ttlMs, this.finished.nextExpiry() - now);
      throw new NoRoomError(keys.total >= limits.maxRecords ? 'store' : 'share', retryAfterMs);
    }
    keys.add(account, 1);
    const holders = this.running.get(hold.key) ?? new Map<string, Running>();
    this.running.set(hold.key, holders.set(hold.account, { hold, id, account, lockedUntil: now + lockMs }));
    return undefined;
  }

  async renew(hold: Hold, lockMs: number): Promise<void> {
    const running = this.ownedBy(hold);
    if (running) running.lockedUntil = this.clock.now() + lockMs;
  }

  async finish(hold: Hold, answer: string): Promise<void> {
    const running = this.ownedBy(hold);
    if (!running) return;
    const { id, account } = running;
    const { stamp, ttlMs } = hold;
    const row = this.finished.add(id, { stamp, account, expiresAt: this.clock.now() + ttlMs }, ttlMs);
    this.answers.add(row, account, answer);
    this.stopRunning(hold);
  }

  async release(hold: Hold): Promise<void> {
    const running = this.ownedBy(hold);
    if (!running) return;
    this.keys.add(running.account, -1);
    this.stopRunning(hold);
  }

  room(): Room {
    this.expire();
    return roomOf(this.keys, this.answers.usage, this.limits);
  }

  private stopRunning({ key, account }: Hold): void {
    const holders = this.running.get(key);
    holders?.delete(account);
    if (holders?.size === 0) this.running.delete(key);
  }

  private ownedBy({ key, account, owner }: Hold): Running | undefined {
    const running = this.running.get(key)?.get(account);
    return running?.hold.owner === owner ? running : undefined;
  }

  private find(hold: Hold, now: number, id = this.idOf(hold)): Found | undefined {
    const running = this.running.get(hold.key)?.get(hold.account);
    if (running) return { stamp: running.hold.stamp, state: running.lockedUntil > now ? 'running' : 'abandoned' };
    const row = this.finished.find(id);
    if (row === undefined) return undefined;
    const { stamp, expiresAt } = this.finished.read(row);
    return expiresAt > now ? { stamp, state: 'finished', answer: this.answers.get(row) } : undefined;
  }

  /** Whether any account has a live record under the key. */
  private isInUse(hold: Hold, now: number, id: Buffer): boolean {
    const row = this.finished.findInGroup(id);
    return this.running.has(hold.key) || (row !== undefined && this.finished.read(row).expiresAt > now);
  }

  /** Drops expired records, and gives the time that it went by. */
  private expire(): number {
    const now = this.clock.now();
    for (let count = 0; count < EXPIRIES_AT_ONCE; count++) {
      const expired = this.finished.removeExpired(now);
      if (!expired) break;
      this.keys.add(expired.account, -1);
      this.answers.drop(expired.row);
    }
    return now;
  }

  private idOf({ key, account }: Hold): Buffer {
    return Buffer.from(this.hash(key) + this.hash(`${account}:${key}`), 'hex');
  }

  /** In hex, since a hash as a `Buffer` costs twice as much. */
  private hash(name: string): string {
    return sha256(this.salt + name).slice(0, 2 * HALF_ID_BYTES);
  }
}
