import { clamp } from '../../../support/clamp.js';
import type { Clock } from '../../../support/clock.js';
import { LoopLag } from '../../../support/loop-lag.js';
import type { LimitReason } from '../bulkhead.events.js';
import type { BulkheadSettings } from '../bulkhead.options.js';
import { type Limit, STARTING_LIMIT, type Usage } from '../limit.js';
import type { Sample } from '../sample.js';
import type { Baseline } from './baseline.js';
import { Cut } from './cut.js';
import { SlowRun } from './slow-run.js';

type Bounds = Pick<BulkheadSettings, 'minLimit' | 'maxLimit'>;

/** The limit grows to this multiple of the calls that want a slot, so that it does not move with each of them. */
const HEADROOM = 2;
/** Calls are many from this share of the room, which a burst passes before its first few answers are back. */
const CROWDED = 1 / 4;
/** Even a method that is near its timeout does not have this many timeouts in a row by chance. */
const SILENT_RUN = 16;
/** A cut lapses when it has not been needed for this many attempts' time, or as long as a quiet replica is idle. */
const CUT_LASTS = { spans: 4, leastMs: 6000 };
/** A cut says nothing of a fan-out that is this many times the demand that it was made under. */
const OTHER_TRAFFIC = 8;
/** An attempt's delay is put down to this process if a turn of its event loop takes this share of it. */
const OWN_LAG = 0.1;
/** Less than a call with no deadline waits, or it would be refused while nothing is running. */
const LONGEST_REST_MS = 4000;

/**
 * Follows what a dependency can take, by Little's law: an answer that took a tenth of the time to spare shows room for
 * ten times the calls that were in flight. That is a guess, which calls may pass. Only a run of slow calls makes a
 * cut, which they may not, and a cut that does not make them faster is undone.
 */
export class AdaptiveLimit implements Limit {
  reason: LimitReason | undefined = undefined;
  restsUntil = 0;

  /** Below 1, it is the share of the time that the one slot is used: many small callers can overload a server too. */
  private slots = STARTING_LIMIT;
  /** The most calls in flight that answers have shown room for. */
  private room = STARTING_LIMIT;
  private readonly run = new SlowRun();
  private readonly lag: LoopLag;
  private cut: Cut | undefined = undefined;
  private beforeCut = { room: 0, demand: 0, wasCalm: true };
  /** The demand when the cut was made, or at the latest answer under it. */
  private knownDemand = 0;
  /** The most calls in flight with which one has been answered, since a fan-out was last given that many. */
  private mostAnswered = 0;
  private cutLapsesAt = 0;
  private undoneAt = -Infinity;

  constructor(
    private bounds: Bounds,
    clock: Clock,
  ) {
    this.lag = new LoopLag(clock);
    this.setBounds(bounds);
  }

  get value(): number {
    return Math.max(1, Math.floor(this.slots));
  }

  isGuessFor(method: Baseline): boolean {
    return !this.cut?.binds.has(method);
  }

  setBounds(bounds: Bounds): void {
    this.bounds = bounds;
    this.restsUntil = 0;
    this.moveTo(this.slots, undefined);
  }

  noteDemand(demand: number, now: number): void {
    const isFarAbove = (known: number): boolean => demand > OTHER_TRAFFIC * known + STARTING_LIMIT;
    if (this.cut && (now >= this.cutLapsesAt || isFarAbove(this.beforeCut.demand))) this.endCut(now);
    if (this.cut && isFarAbove(this.knownDemand)) this.makeRoomForFanOut();
    if (!this.cut && Math.min(demand, this.room) > this.slots)
      this.moveTo(Math.min(this.room, HEADROOM * demand), 'demand');
  }

  record(sample: Sample, baseline: Baseline, usage: Usage): void {
    const { ending, ms } = sample;
    if (ending === 'failed') return;
    const now = sample.startedAt + ms;
    if (this.cut && now >= this.cutLapsesAt) this.endCut(now);
    if (ending === 'answered') this.mostAnswered = Math.max(this.mostAnswered, sample.inFlight);
    if (ending === 'answered')
      baseline.noteAnswer(sample, this.cut !== undefined || sample.inFlight > CROWDED * this.room);
    const slowMs = baseline.slowMs(sample.allowedMs);
    const isFast = ending === 'answered' && ms <= slowMs;
    if (ending === 'abandoned' && ms <= slowMs) return;
    if (!isFast && this.lag.readMs(now) > OWN_LAG * ms) return;
    // With no deadline a stall makes no cut, and the room that was shown before it would let the whole backlog in.
    if (sample.allowedMs === Infinity && ms > baseline.spanMs(Infinity))
      this.room = Math.max(STARTING_LIMIT, Math.min(this.room, this.slots));

    if (this.cut) this.steer(this.cut, sample, isFast, baseline, usage, now);
    else if (isFast) this.onFast(sample, baseline, slowMs, now);
    else this.onSlow(sample, baseline, usage, now);
    this.restsUntil = this.slots < 1 ? now + Math.min(ms * (1 / this.slots - 1), LONGEST_REST_MS) : 0;
  }

  /** The few calls between two fan-outs have steered the cut, and show nothing of how much of one can be served. */
  private makeRoomForFanOut(): void {
    this.moveTo(Math.max(this.slots, this.mostAnswered), 'demand');
    this.restsUntil = this.mostAnswered = 0;
    this.knownDemand = Infinity;
  }

  private onFast(sample: Sample, baseline: Baseline, slowMs: number, now: number): void {
    const { meanMs, deviationMs } = baseline.latency;
    this.run.noteFast(sample);
    baseline.drift(now, slowMs);
    // One lucky answer shows no more room than its neighbours do.
    this.room = Math.max(this.room, (sample.inFlight * slowMs) / Math.max(sample.ms, meanMs - deviationMs, 1));
  }

  private onSlow(sample: Sample, baseline: Baseline, usage: Usage, now: number): void {
    const sign = this.run.noteSlow(sample, baseline.aimMs(sample.allowedMs), now);
    if (!sign) return;
    const isSilent = sign.round.answers === 0 && this.run.length >= SILENT_RUN;
    // If what is tolerated is a queue after all, it grows until nothing is answered.
    if (!isSilent && (baseline.isTolerant || baseline.isNearTimeout(sample.allowedMs))) return;
    if (sign.isLevel) {
      this.run.end();
      return baseline.tolerate(sign.round.meanMs);
    }
    const lastsMs = cutLastsMs(baseline, sample);
    this.beforeCut = { room: this.room, demand: usage.demand, wasCalm: now - this.undoneAt > 2 * lastsMs };
    this.knownDemand = usage.demand;
    this.cutLapsesAt = now + lastsMs;
    baseline.stopTolerating();
    this.cut = new Cut(baseline, sign.round, this.slots, usage, now);
    this.cut.slots = Math.max(this.cut.slots, this.run.servedOfBurst(usage.lastOrder));
    this.follow(this.cut);
  }

  private steer(cut: Cut, sample: Sample, isFast: boolean, baseline: Baseline, usage: Usage, now: number): void {
    // A hang has ended, or was one method's own. If its timeouts come back soon, they are taken for an overload.
    if (isFast && cut.isSilent && (this.beforeCut.wasCalm || !cut.binds.has(baseline)))
      return this.endCut(now, this.beforeCut.room);
    if (sample.ending === 'answered' && cut.hasAdmitted(sample)) this.knownDemand = usage.demand;
    if (!isFast) {
      this.run.extend();
      cut.binds.add(baseline);
    }
    const aimMs = baseline.aimMs(sample.allowedMs);
    if (!cut.isRefutedBy(sample, baseline, aimMs) && !cut.add(sample, aimMs, this.slots, usage, now)) return;
    if (cut.isInVain) {
      // The run is counted as chance, so the next cut takes a longer one.
      this.run.end();
      baseline.tolerate(Math.max(baseline.latency.meanMs, cut.last.meanMs));
      return this.endCut(now, this.beforeCut.room);
    }
    if (usage.demand > this.slots || cut.last.lateness > 1)
      this.cutLapsesAt = Math.max(this.cutLapsesAt, now + cutLastsMs(baseline, sample));
    this.follow(cut);
  }

  private follow({ slots, last }: Cut): void {
    const cause = last.mostlyAnswered ? 'latency' : 'timeouts';
    this.moveTo(slots, last.lateness <= 1 ? 'demand' : cause);
    this.room = this.slots;
  }

  /** `room` is given if the cut is taken to have been needless. */
  private endCut(now: number, room = 0): void {
    this.cut = undefined;
    if (room > 0) this.undoneAt = now;
    this.restsUntil = this.run.length = 0;
    this.room = Math.max(this.room, room, STARTING_LIMIT);
    this.moveTo(Math.max(this.slots, STARTING_LIMIT), 'recovered');
  }

  private moveTo(slots: number, reason: LimitReason | undefined): void {
    const { value, bounds } = this;
    this.slots = clamp(slots, bounds.minLimit, bounds.maxLimit);
    if (this.value !== value) this.reason = reason;
  }
}

function cutLastsMs(baseline: Baseline, { allowedMs }: Sample): number {
  // One that lapsed before its own attempts were answered would never be found in vain.
  const spanMs = Math.max(baseline.spanMs(allowedMs), baseline.latency.meanMs);
  return Math.max(CUT_LASTS.leastMs, CUT_LASTS.spans * spanMs);
}
