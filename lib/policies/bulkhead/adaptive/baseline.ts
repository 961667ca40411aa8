import { Latency } from '../../../support/latency.js';
import type { Sample } from '../sample.js';

/**
 * An attempt is slow once a queue has taken this share of its spare time. Less cuts the limit for a latency that has
 * only risen, and more is late for an overload. A cut aims for less, to leave a margin.
 */
const SHARE_OF_SPARE_TIME = { slow: 0.55, aim: 0.25 };
/** Both are at least this many jitters above the usual, or chance would drive an erratic method's limit down. */
const JITTERS = { slow: 2.5, aim: 1.5, memory: 12 };
/** However long its deadline, an attempt is taken to have no more than this, or this multiple of the usual latency. */
const LONGEST = { ms: 2000, usuals: 4 };
/** The first answers set the usual latency. Later ones may already have met a queue. */
const FIRST_ANSWERS = 3;
/** Fewer answers than this may all have come from a server that was overloaded from the start. */
const NEAR_TIMEOUT = { share: 0.55, answers: 8 };
/** The usual latency falls over this many answers. It rises over this many slow latencies, which a queue outruns. */
const MEMORY = 20;
/** Latency that doubles with the calls in flight passes this multiple, and noise seldom does. */
const RISEN = 1.3;

/** What latency is normal for one method, and what is a sign of a queue at the server. */
export class Baseline {
  /** That of its recent answers. */
  readonly latency = new Latency();
  /** With no queue. 0 until it has been answered. */
  usualMs = 0;

  private readonly first = { count: 0, answeredAt: 0 };
  private driftedAt = 0;
  /** The usual difference between one answer and the next. Unlike a deviation, it does not grow with a queue. */
  private jitterMs = 0;
  private lastMs = 0;
  /** A higher latency that has turned out not to depend on the calls in flight. */
  private toleratedMs = 0;
  /** That of the answers that came while few calls were in flight. */
  private readonly uncrowded = { ms: 0, count: 0 };
  private crowdedUntil = 0;

  get isTolerant(): boolean {
    return this.toleratedMs > 0;
  }

  /** The time that an attempt is taken to have. */
  spanMs(allowedMs: number): number {
    return Math.min(allowedMs, Math.max(LONGEST.ms, LONGEST.usuals * this.usualMs));
  }

  slowMs(allowedMs: number): number {
    const { toleratedMs } = this;
    const slowMs = this.delayedBy(SHARE_OF_SPARE_TIME.slow, allowedMs);
    return Math.max(
      slowMs,
      this.usualMs + JITTERS.slow * this.jitterMs,
      (toleratedMs + Math.min(allowedMs, 2 * toleratedMs)) / 2,
    );
  }

  aimMs(allowedMs: number): number {
    return Math.max(this.delayedBy(SHARE_OF_SPARE_TIME.aim, allowedMs), this.usualMs + JITTERS.aim * this.jitterMs);
  }

  /** It needs so much of its time when all is well that chance alone makes runs of slow calls. */
  isNearTimeout(allowedMs: number): boolean {
    return this.latency.count >= NEAR_TIMEOUT.answers && this.usualMs + this.jitterMs > NEAR_TIMEOUT.share * allowedMs;
  }

  /** Many calls are in flight, and they take longer than few did. */
  suffersFromCrowding(now: number): boolean {
    const { latency, uncrowded } = this;
    return (
      now < this.crowdedUntil && uncrowded.count > 0 && latency.meanMs - latency.deviationMs > RISEN * uncrowded.ms
    );
  }

  noteAnswer({ ms, startedAt }: Sample, isCrowded: boolean): void {
    const { latency, uncrowded, first } = this;
    if (latency.count > 0)
      this.jitterMs += (Math.abs(ms - this.lastMs) - this.jitterMs) / Math.min(latency.count + 1, JITTERS.memory);
    this.lastMs = ms;
    latency.note(ms);
    if (latency.count === 1) first.answeredAt = startedAt + ms;
    // The first answers to a burst are its quickest, so the first calls to be sent count too.
    if (latency.count <= FIRST_ANSWERS || (!isCrowded && startedAt < first.answeredAt))
      this.usualMs += (ms - this.usualMs) / ++first.count;
    if (isCrowded) this.crowdedUntil = startedAt + 2 * ms;
    else uncrowded.ms += (ms - uncrowded.ms) / Math.min(++uncrowded.count, MEMORY);
  }

  /** For an answer that was not slow, while no cut is in force. */
  drift(now: number, slowMs: number): void {
    const { meanMs } = this.latency;
    const weight = meanMs < this.usualMs ? 1 : Math.min(1, (now - this.driftedAt) / slowMs);
    this.usualMs += ((meanMs - this.usualMs) * weight) / MEMORY;
    this.driftedAt = now;
    if (meanMs < this.toleratedMs / 2) this.stopTolerating();
  }

  /** The usual latency stays as it is, so that a later cut knows what to aim for if this was a queue after all. */
  tolerate(ms: number): void {
    this.toleratedMs = this.uncrowded.ms = ms;
  }

  stopTolerating(): void {
    this.toleratedMs = 0;
  }

  private delayedBy(share: number, allowedMs: number): number {
    return this.usualMs + share * (this.spanMs(allowedMs) - this.usualMs);
  }
}
