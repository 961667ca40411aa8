import { PRIORITIES } from '../../../core/priority.js';
import type { Turn } from './turn-meter.js';

/** A queue that clears sooner was a burst, or followed a pause. Overload ends when nothing is shed for as long. */
export const PATIENCE_MS = 1000;
/** Chance alone makes shorter queues at a server with time to spare. */
export const LEAST_QUEUE = 20;
/** A queue that keeps less of its length over `PATIENCE_MS` is clearing by itself. */
const KEPT = 0.8;
/** A loop that waits for more of its time than this is not overloaded, whatever is queued. */
const IDLE_SHARE = 0.4;
/** How long a request may wait in an overload, if nothing lower is being served. */
export const MAX_WAIT_MS = 25;

/** Tells overload from a queue that will clear, and says how long requests may wait. */
export class Overload {
  isOn = false;

  private checkedAt = 0;
  private checkedSize = 0;
  private shedAt = 0;
  /** Of about the last `PATIENCE_MS`. */
  private idleShare = 0;
  /** By rank. */
  private readonly startedAt = PRIORITIES.map(() => -Infinity);

  get hasTimeToSpare(): boolean {
    return this.idleShare > IDLE_SHARE;
  }

  noteTurn({ busyMs, idleMs }: Turn): void {
    this.idleShare = 1 - (1 - this.idleShare) * Math.exp(-idleMs / PATIENCE_MS);
    this.idleShare *= Math.exp(-busyMs / PATIENCE_MS);
  }

  noteQueue(size: number, now: number): void {
    if (this.hasTimeToSpare) {
      this.isOn = false;
      this.checkedSize = 0;
    } else if (this.isOn) this.isOn = now - this.shedAt < PATIENCE_MS;
    else if (size < LEAST_QUEUE) this.checkedSize = 0;
    else if (this.checkedSize === 0 || now - this.checkedAt >= PATIENCE_MS) {
      this.isOn = this.checkedSize > 0 && size >= KEPT * this.checkedSize;
      this.checkedAt = this.shedAt = now;
      this.checkedSize = this.isOn ? 0 : size;
    }
  }

  noteStart(rank: number, now: number): void {
    this.startedAt[rank] = now;
  }

  noteShed(now: number): void {
    this.isOn = true;
    this.shedAt = now;
  }

  /** While lower ranks are still served there is room for all of this one, and it need only wait out a hiccup. */
  maxWaitMs(rank: number, now: number): number {
    if (!this.isOn) return Infinity;
    return this.startedAt.some((at, other) => other > rank && now - at < PATIENCE_MS) ? PATIENCE_MS : MAX_WAIT_MS;
  }
}
