import { addCounts, allOf, callsOf, type Counts, rounded } from '../counts.js';
import type { Traffic } from '../report.js';
import type { Since } from '../view.js';
import { Onset } from './onset.js';
import { SLICE_MS, sliceAt, SLICES, type Span, type Stopwatch } from './stopwatch.js';

/** After this long with no call, a rate starts afresh. In ticks, since a stall is not idleness. */
const IDLE_TICKS = 10;
/** With fewer calls in a minute, a few seconds say nothing of their rate. */
const FEW_CALLS = 12;
/** Trouble that is seen this soon, with so few answers before it, may be older than the recording. */
const EARLY = { ms: 10_000, lossesMissed: 3 };

/** The last minute's calls of a dependency or a key. */
export class Tally {
  /** Oldest first, and only those with calls. */
  private slices: { readonly index: number; readonly counts: Counts }[] = [];
  private lastTick = -Infinity;
  private resumedAt = 0;
  private onset: Onset | undefined = undefined;
  private answersBeforeLoss = 0;

  add(ending: keyof Counts, stopwatch: Stopwatch): void {
    const { ms, ticks } = stopwatch;
    const index = sliceAt(ms);
    if (this.slices.at(-1)?.index !== index) this.slices = [...this.slices.slice(1 - SLICES), { index, counts: {} }];
    const { counts } = this.slices.at(-1)!;
    counts[ending] = (counts[ending] ?? 0) + 1;
    if (ending === 'would') return;
    if (ticks - this.lastTick >= IDLE_TICKS) this.resumedAt = ms;
    this.lastTick = ticks;
    if (ending === 'cached') return;
    if (ending !== 'answered') this.onset ??= new Onset();
    if (this.onset) this.onset.note(ending !== 'answered', ms);
    else this.answersBeforeLoss++;
  }

  isEmpty({ first }: Span): boolean {
    return (this.slices.at(-1)?.index ?? -1) < first;
  }

  read({ ms, first, firstLate }: Span): Traffic {
    const counts: Counts = {};
    const lately: Counts = {};
    for (const slice of this.slices) {
      if (slice.index >= first) addCounts(counts, slice.counts);
      if (slice.index >= firstLate) addCounts(lately, slice.counts);
    }
    const inMinute = allOf(callsOf(counts));
    const [calls, from] =
      inMinute < FEW_CALLS
        ? [inMinute, first * SLICE_MS]
        : [allOf(callsOf(lately)), Math.max(firstLate * SLICE_MS, this.resumedAt)];
    return { counts, lately, rate: rounded(calls / Math.max(1, (ms - from) / 1000)) };
  }

  /** When the losses began that now take this share of the calls. */
  since(share: number, { startedAt }: Span): Since | undefined {
    const ms = this.onset?.of(share);
    if (ms === undefined) return undefined;
    const isEarly = ms < EARLY.ms && this.answersBeforeLoss * share < EARLY.lossesMissed;
    return { at: Math.round(startedAt + ms), ...(isEarly && { orEarlier: true }) };
  }
}
