import type { DependencyState } from '../registry/dependency.js';
import type { CallOutcome, TrafficEvent } from '../registry/policy-types.js';
import { Histogram } from './histogram.js';
import { slotsOf } from './slots.js';
import { usesOf } from './uses.js';
import { type Calls, type Frame, FRAME_MS, MAX_FRAMES, type Traffic } from './view.js';

/** The minute's latency is kept in slices, and the oldest is dropped whole. */
const FRAMES_PER_SLICE = 10;

const GROUPS: Record<CallOutcome, keyof Calls | undefined> = {
  success: 'answered',
  rejected: 'answered',
  fallback: 'fallback',
  stale: 'fallback',
  cached: undefined,
  'all-targets-failed': 'failed',
  failure: 'failed',
  deadline: 'failed',
  'circuit-open': 'refused',
  'bulkhead-full': 'refused',
  'rate-limited': 'refused',
  'too-many-waiting': 'refused',
  'shutting-down': 'refused',
  // A caller that left says nothing of the dependency.
  cancelled: undefined,
};

type Counts = Calls & Pick<Frame, 'attempts' | 'active' | 'queued'>;

const noCounts = (): Counts => ({ answered: 0, fallback: 0, refused: 0, failed: 0, attempts: 0, active: 0, queued: 0 });

/** The last minute of one dependency, in a fixed space however much traffic there is. */
export class History {
  /** Oldest first. */
  readonly frames: Frame[] = [];
  private counts = noCounts();
  private durations = new Histogram();
  /** Newest first. */
  private readonly slices: Histogram[] = [];
  private framesEnded = 0;

  constructor(private readonly dependency: DependencyState) {}

  count(event: TrafficEvent): void {
    this.notePeaks(this.dependency.handle.bulkhead);
    if (event.type === 'attempt') {
      this.counts.attempts++;
      if (event.outcome !== 'cancelled') this.durations.record(event.durationMs);
      return;
    }
    // A user's own policy has outcomes of its own. Those of its substitutes have its name and a dot before them.
    const custom = event.outcome.includes('.') ? 'fallback' : 'refused';
    const group = event.outcome in GROUPS ? GROUPS[event.outcome] : custom;
    if (group) this.counts[group]++;
  }

  endFrame(): void {
    const snapshot = this.dependency.snapshot();
    this.notePeaks(slotsOf(snapshot));
    const { p50, p99 } = this.durations.latency();
    const { breaker, bulkhead, budget } = snapshot;
    const limit = usesOf(this.dependency, snapshot)('bulkhead') ? bulkhead.limit : undefined;
    const tokens = Math.floor(budget.tokens);
    this.frames.push({ state: breaker.state, limit, tokens, p50, p99, ...this.counts });
    if (this.frames.length > MAX_FRAMES) this.frames.shift();

    if (this.framesEnded++ % FRAMES_PER_SLICE === 0) this.slices.unshift(new Histogram());
    if (this.slices.length > MAX_FRAMES / FRAMES_PER_SLICE) this.slices.pop();
    this.slices[0]?.add(this.durations);
    this.counts = noCounts();
    this.durations = new Histogram();
  }

  /** Over the last `frames`, which may reach back to before its first call. */
  traffic(frames: number): Traffic {
    const sum = (group: keyof Calls): number => this.frames.reduce((total, frame) => total + frame[group], 0);
    return {
      seconds: (frames * FRAME_MS) / 1000,
      answered: sum('answered'),
      fallback: sum('fallback'),
      refused: sum('refused'),
      failed: sum('failed'),
      ...this.slices.reduce((all, slice) => all.add(slice), new Histogram()).latency(),
      trend: this.frames.map(({ answered, fallback, refused, failed }) => [answered, fallback + refused + failed]),
    };
  }

  private notePeaks({ active, queued }: Pick<Frame, 'active' | 'queued'>): void {
    this.counts.active = Math.max(this.counts.active, active);
    this.counts.queued = Math.max(this.counts.queued, queued);
  }
}
