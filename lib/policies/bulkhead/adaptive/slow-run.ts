import { clamp } from '../../../support/clamp.js';
import { Streak } from '../../../support/streak.js';
import type { Sample } from '../sample.js';
import { Round } from './round.js';

/** The slow attempts in a row that are a sign: as many as were in flight, within these bounds. A latency that is widely spread makes shorter runs. */
const LENGTH = { least: 5, most: 8 };
/** A run of answers must last this share of their latency, which the answers that one pause held up do not. */
const LEAST_DURATION = 0.2;
/** Latency is level within a tenth. The calls in flight have grown if they rose by half, and by more than chance. */
const LEVEL = { latency: 0.1, inFlight: 1.5, moreCalls: 3 };

/** Looks for the mark of a queue: it delays every call, and lets none overtake. */
export class SlowRun extends Streak {
  private current: { readonly round: Round; readonly first: Sample } | undefined = undefined;
  /** Of the fast attempts, the one that started last. */
  private fastOrder = 0;
  private fastInFlight = 0;

  override end(): void {
    super.end();
    this.current = undefined;
  }

  noteFast({ order, inFlight }: Sample): void {
    this.end();
    if (order < this.fastOrder) return;
    this.fastOrder = order;
    this.fastInFlight = inFlight;
  }

  /** The calls in flight that were served in time, if fewer have come since, as at the tail of a burst. Otherwise 0. */
  servedOfBurst(lastOrder: number): number {
    return lastOrder - this.fastOrder < this.fastInFlight ? this.fastInFlight : 0;
  }

  /** Gives the run once it is a sign. A queue grows, so a run that `isLevel` is the dependency's own latency. */
  noteSlow(sample: Sample, aimMs: number, now: number): { round: Round; isLevel: boolean } | undefined {
    if (sample.order < this.fastOrder) return undefined;
    const { round, first } = (this.current ??= { round: new Round(now), first: sample });
    // An attempt counts itself as in flight, which overstates a replica that has one call at a time.
    round.add(sample, aimMs, sample.inFlight - 0.5);
    this.extend();
    if (!this.isBeyondChance(clamp(round.inFlight, LENGTH.least, LENGTH.most))) return undefined;
    const lasted = (now - round.startedAt) / sample.ms;
    if (round.mostlyAnswered && lasted < LEAST_DURATION) return undefined;
    const isLevel = round.answers === round.count && Math.abs(round.meanMs / first.ms - 1) < LEVEL.latency;
    const hasGrown = sample.inFlight > LEVEL.inFlight * first.inFlight + LEVEL.moreCalls;
    if (isLevel && !hasGrown && lasted < 1) return undefined;
    this.current = undefined;
    return { round, isLevel };
  }
}
