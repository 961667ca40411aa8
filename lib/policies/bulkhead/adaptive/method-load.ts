import { type Waiter, WaitQueue } from '../../../core/contract.js';
import { STARTING_LIMIT } from '../limit.js';
import type { Sample } from '../sample.js';
import { Baseline } from './baseline.js';
import { Scouts } from './scouts.js';

/** A call needs this multiple of its method's mean latency to be fairly sure to finish. */
const MARGIN = 1.3;
/** Timers and the collector make silences as long as this, however fast the dependency is. */
const LEAST_SILENCE_MS = 50;
/** The silence that is suspect in a method that has never been answered. */
const FIRST_SILENCE_MS = 1000;

/** Fewer calls that are overdue together may be the slowest of a method that is well. */
const FEWEST_SILENT = 5;

/** One method's part in a bulkhead. The methods of a dependency may differ widely in latency and in health. */
export class MethodLoad {
  readonly baseline = new Baseline();
  /** Calls that came while it seemed to hang. They wait apart from the queue, so that other methods can pass. */
  readonly held = new WaitQueue<Waiter>();

  private active = 0;
  private silentSince = 0;
  private readonly scouts = new Scouts();

  /** The time that a call needs once it has a slot, or 0 if that is not known. */
  get neededMs(): number {
    return this.baseline.latency.meanMs * MARGIN;
  }

  /** The same, for a call that waits for its slot. A queue at the server will have drained by then. */
  get neededLaterMs(): number {
    return Math.min(this.neededMs, this.baseline.usualMs * MARGIN);
  }

  enter(now: number): void {
    if (this.active++ < FEWEST_SILENT) this.silentSince = now;
  }

  leave(): void {
    this.active--;
  }

  /** Says whether the dependency replied, with an answer or with an error. */
  record({ ending, startedAt, ms }: Sample): boolean {
    const hasReplied = ending === 'answered' || ending === 'failed';
    this.scouts.recall();
    // Of many calls beside it, some are half done, so their replies are due that much sooner. A few may all be new.
    const dueFromMs = this.active < STARTING_LIMIT ? ms : ms / 2;
    if (hasReplied) this.silentSince = Math.max(this.silentSince, startedAt + dueFromMs);
    return hasReplied;
  }

  /** Its replies are overdue, and it has slots enough to find out when they come again. */
  hangs(now: number, minLimit: number): boolean {
    const { latency } = this.baseline;
    if (this.active < STARTING_LIMIT || this.active < minLimit) return false;
    return (
      now - this.silentSince > (latency.count === 0 ? FIRST_SILENCE_MS : Math.max(LEAST_SILENCE_MS, latency.longMs))
    );
  }

  /** Until its first answer it may only be slow, and a deadline bounds what it takes if it is not. */
  mustHold(call: { readonly remainingMs: number }, now: number, minLimit: number): boolean {
    if (!this.hangs(now, minLimit) || (this.baseline.latency.count === 0 && call.remainingMs < Infinity)) return false;
    return !this.scouts.admit(now, this.neededMs);
  }
}
