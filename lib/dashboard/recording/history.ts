import type { AttemptEndEvent } from '../../core/events.js';
import type { DependencyState } from '../../registry/dependency.js';
import { pushBounded } from '../../support/bounded.js';
import { type Counts, GROUPS, lostOf, noCalls, rounded, sumOf } from '../counts.js';
import { type Frame, FRAME_MS, MAX_FRAMES, type Trend, TREND_COLUMNS } from '../view.js';
import { Histogram } from './histogram.js';
import { slotsOf } from './slots.js';
import type { Stopwatch } from './stopwatch.js';
import { Tally } from './tally.js';
import { usesOf } from './uses.js';

/** The minute's latency is kept in slices, and the oldest is dropped whole. */
const FRAMES_PER_SLICE = 10;
const FRAMES_PER_COLUMN = MAX_FRAMES / TREND_COLUMNS;

/** The last minute of one dependency, in a fixed space however much traffic there is. */
export class History {
  readonly tally = new Tally();
  /** Oldest first. */
  readonly frames: Frame[] = [];

  private calls = noCalls();
  private attempts = 0;
  private peaks = { active: 0, queued: 0 };
  private durations = new Histogram();
  /** Newest first. */
  private readonly slices: Histogram[] = [];
  private framesEnded = 0;

  constructor(
    readonly dependency: DependencyState,
    private readonly stopwatch: Stopwatch,
  ) {}

  countCall(ending: keyof Counts): void {
    this.tally.add(ending, this.stopwatch);
    if (ending !== 'would') this.calls[GROUPS[ending]]++;
    this.notePeaks(this.dependency.handle.bulkhead);
  }

  countAttempt({ outcome, durationMs }: AttemptEndEvent): void {
    this.attempts++;
    if (outcome !== 'cancelled') this.durations.record(durationMs);
    this.notePeaks(this.dependency.handle.bulkhead);
  }

  /** A frame that a stall has stretched becomes several, which share its calls. */
  endFrame(elapsedMs: number): void {
    const frame = this.frameOf(elapsedMs);
    for (let left = Math.min(MAX_FRAMES, Math.max(1, Math.round(elapsedMs / FRAME_MS))); left > 0; left--) {
      pushBounded(this.frames, frame, MAX_FRAMES);
      if (this.framesEnded++ % FRAMES_PER_SLICE === 0) this.slices.unshift(new Histogram());
      if (this.slices.length > MAX_FRAMES / FRAMES_PER_SLICE) this.slices.pop();
    }
    this.slices[0]?.add(this.durations);
    this.calls = noCalls();
    this.attempts = 0;
    this.peaks = { active: 0, queued: 0 };
    this.durations = new Histogram();
  }

  latencies(): Histogram {
    return this.slices.reduce((all, slice) => all.add(slice), new Histogram().add(this.durations));
  }

  /** `undefined` if it would be empty. */
  trend(): Trend | undefined {
    const trend: Trend = { answered: [], lost: [] };
    for (let end = this.frames.length; end > 0; end -= FRAMES_PER_COLUMN) {
      const frames = this.frames.slice(Math.max(0, end - FRAMES_PER_COLUMN), end);
      trend.answered.unshift(Math.round(sumOf(frames, ({ answered }) => answered)));
      trend.lost.unshift(Math.round(sumOf(frames, lostOf)));
    }
    return trend.answered.some(Boolean) || trend.lost.some(Boolean) ? trend : undefined;
  }

  private frameOf(elapsedMs: number): Frame {
    const snapshot = this.dependency.snapshot();
    const { breaker, bulkhead, budget, partitions, mode } = snapshot;
    const uses = usesOf(this.dependency, snapshot);
    const perSecond = (count: number): number => rounded((count * 1000) / Math.max(1, elapsedMs));
    const { p50, p99 } = this.durations.latency();
    this.notePeaks(slotsOf(snapshot));
    return {
      answered: perSecond(this.calls.answered),
      cached: perSecond(this.calls.cached),
      fallback: perSecond(this.calls.fallback),
      refused: perSecond(this.calls.refused),
      failed: perSecond(this.calls.failed),
      attempts: perSecond(this.attempts),
      p50,
      p99,
      observed: mode === 'observe',
      // With keys, the dependency's own circuit stays closed whatever becomes of theirs.
      state: breaker.state !== 'closed' || (uses('breaker') && !partitions) ? breaker.state : undefined,
      active: this.peaks.active,
      queued: this.peaks.queued,
      limit: uses('bulkhead') && !partitions ? bulkhead.limit : undefined,
      tokens: Math.floor(budget.tokens),
    };
  }

  private notePeaks({ active, queued }: Pick<Frame, 'active' | 'queued'>): void {
    this.peaks.active = Math.max(this.peaks.active, active);
    this.peaks.queued = Math.max(this.peaks.queued, queued);
  }
}
