import type { Clock } from '../../support/clock.js';
import { FRAME_MS } from '../view.js';

/** Calls are counted in slices, and the oldest is dropped whole. */
export const SLICE_MS = 5000;
export const SLICES = 12;
const LATE_SLICES = 3;
const STALL_MS = 2 * FRAME_MS;

/** The stretches that figures cover at one moment. */
export interface Span {
  /** Since the recording began, which was at `startedAt` by the calendar. */
  readonly ms: number;
  readonly startedAt: number;
  /** The first slice of the last minute, and of its last quarter. */
  readonly first: number;
  readonly firstLate: number;
}

/** The time of one recording. It goes by the clock and not by its ticks, which come late when the event loop stalls. */
export class Stopwatch {
  ticks = 0;

  private readonly origin: number;
  private readonly startedAt = Date.now();
  private tickedAt = 0;
  private stall = { from: 0, to: -Infinity };

  constructor(private readonly clock: Clock) {
    this.origin = clock.now();
  }

  get ms(): number {
    return this.clock.now() - this.origin;
  }

  /** Gives the time since the last tick. */
  tick(): number {
    const [from, to] = [this.tickedAt, this.ms];
    this.ticks++;
    this.tickedAt = to;
    if (to - from >= STALL_MS) this.stall = { from, to };
    return to - from;
  }

  span(): Span {
    const { ms, startedAt, stall } = this;
    const first = Math.max(0, sliceAt(ms) - SLICES + 1);
    const late = sliceAt(ms) - LATE_SLICES + 1;
    // The calls that a stall held up end together, so a rate that has them must have all of the stall too.
    const firstLate = sliceAt(stall.to) >= late ? Math.min(late, sliceAt(stall.from)) : late;
    return { ms, startedAt, first, firstLate: Math.max(first, firstLate) };
  }
}

export const sliceAt = (ms: number): number => Math.floor(ms / SLICE_MS);
