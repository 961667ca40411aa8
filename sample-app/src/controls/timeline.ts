import { Injectable, type OnModuleInit } from '@nestjs/common';
import { type CallOutcome, type CircuitState, DependencyRegistry, type TrafficEvent } from 'nestjs-breakwater';
import { endWith, ignoreElements, interval, takeUntil } from 'rxjs';

/** The milliseconds that one frame covers. */
export const FRAME_MS = 500;
/** The frames kept for each dependency: one minute. */
export const MAX_FRAMES = 120;

/** What happened to one dependency in `FRAME_MS`. */
export interface Frame {
  state: CircuitState;
  calls: Partial<Record<CallOutcome, number>>;
  /** Attempts that ended, retries included. */
  attempts: number;
  /** The most slots in use. */
  active: number;
  /** The most calls waiting for a slot. */
  queued: number;
  limit: number;
  tokens: number;
}

type Counts = Pick<Frame, 'calls' | 'attempts' | 'active' | 'queued'>;

/** Folds the registry's `traffic` stream into a fixed number of frames, however much traffic there is. */
@Injectable()
export class Timeline implements OnModuleInit {
  /** By dependency, oldest first. */
  readonly frames: Record<string, Frame[]> = {};
  private counts: Record<string, Counts> = {};

  constructor(private readonly registry: DependencyRegistry) {}

  onModuleInit(): void {
    const { traffic } = this.registry;
    const shutdown = traffic.pipe(ignoreElements(), endWith(true));
    traffic.subscribe((event) => this.count(event));
    interval(FRAME_MS)
      .pipe(takeUntil(shutdown))
      .subscribe(() => this.endFrame());
  }

  private count(event: TrafficEvent): void {
    const counts = this.notePeaks(event.dependency);
    if (event.type === 'attempt') counts.attempts++;
    else counts.calls[event.outcome] = (counts.calls[event.outcome] ?? 0) + 1;
  }

  private notePeaks(name: string): Counts {
    const { active, queued } = this.registry.get(name).bulkhead;
    const counts = (this.counts[name] ??= { calls: {}, attempts: 0, active, queued });
    counts.active = Math.max(counts.active, active);
    counts.queued = Math.max(counts.queued, queued);
    return counts;
  }

  private endFrame(): void {
    for (const { name, breaker, bulkhead, budget } of Object.values(this.registry.snapshot())) {
      const frames = (this.frames[name] ??= []);
      frames.push({ ...this.notePeaks(name), state: breaker.state, limit: bulkhead.limit, tokens: budget.tokens });
      if (frames.length > MAX_FRAMES) frames.shift();
    }
    this.counts = {};
  }
}
