import { clamp } from '../../../support/clamp.js';
import type { Usage } from '../limit.js';
import type { Sample } from '../sample.js';
import type { Baseline } from './baseline.js';
import { Round } from './round.js';

/** A round has as many attempts as there are slots, up to `most`. One quick answer alone earns a quiet replica nothing. */
const ROUND = { toGrow: 3, most: 6 };
/** A cut is in vain after this many halvings that latency has not followed. With fewer, quiet replicas give up too soon. */
const HALVINGS_IN_VAIN = 3;
/** Replicas that each took all the room that they see would overload the server together. */
const MOST_GROWTH = 2;
/** A cut that let a smaller share of the calls through would have too few answers to learn that it is in vain. */
const LEAST_ADMITTED = 1 / 10;
/** Latency that is under this share of its lowest so far is a queue that is draining. */
const DRAINING = 0.8;
/** A queue would have doubled with the calls in flight. This many attempts that took under a fifth longer show none. */
const CONTROL = { inFlight: 2, count: 8, latency: 1.2 };

/** A limit that is being steered by latency, and the evidence on whether that helps. */
export class Cut {
  slots: number;
  /** The methods that have had slow attempts. One that hangs must not hold back another that is well. */
  readonly binds = new Set<Baseline>();
  /** The last round that was judged. */
  last: Round;

  private round: Round;
  /** Attempts up to this one started before the round. */
  private order: number;
  private lowestLateness: number;
  /** Timeouts cut once, which drains any queue. Cutting on would only slow the recovery from a hang. */
  private leastForTimeouts: number | undefined = undefined;
  private halvings = 0;
  /** The attempts of the slow method that were running when it was made, with far more beside them than its `cause` had. */
  private readonly control: { readonly order: number; readonly round: Round; readonly method: Baseline };
  /** The run of slow attempts that it was made for. */
  private readonly cause: Round;
  private readonly start: { readonly at: number; readonly asked: number };
  private firstAnswerAt = Infinity;
  /** An attempt that started after that was answered. */
  private hasLaterAnswer = false;

  constructor(method: Baseline, run: Round, slots: number, { active, lastOrder, asked }: Usage, now: number) {
    this.start = { at: now, asked };
    this.order = lastOrder;
    this.control = { order: lastOrder, round: new Round(now), method };
    this.cause = run;
    this.binds.add(method);
    // The first calls to time out in a hang had few beside them, and more are needed to find its end.
    if (!run.mostlyAnswered)
      this.leastForTimeouts = Math.max(run.inFlight * run.factor, Math.floor(active * run.factor));
    this.last = run;
    this.lowestLateness = run.lateness;
    this.round = new Round(now);
    this.slots = this.lowered(run, Math.max(slots, active));
  }

  get isInVain(): boolean {
    return this.halvings >= HALVINGS_IN_VAIN;
  }

  /** Answers stopped without first slowing down, so the load may not be the cause. The end of a stall gives slow answers to all that it held. */
  get isSilent(): boolean {
    return this.cause.answers === 0 && !this.hasLaterAnswer;
  }

  hasAdmitted({ order }: Sample): boolean {
    return order > this.control.order;
  }

  /** Says whether the attempt has ended a round, which sets `slots`. `limit` is what they are now, within their bounds. */
  add(sample: Sample, aimMs: number, limit: number, { lastOrder, asked }: Usage, now: number): boolean {
    const { round } = this;
    if (sample.order <= this.order) return false;
    const wholeSlots = Math.max(1, Math.floor(limit));
    if (sample.ending === 'answered') {
      this.firstAnswerAt = Math.min(this.firstAnswerAt, now);
      this.hasLaterAnswer ||= sample.startedAt >= this.firstAnswerAt;
    }
    round.add(sample, aimMs, sample.inFlight >= wholeSlots ? limit : sample.inFlight);
    const isLate = round.lateness > 1;
    if (round.count < clamp(limit, isLate ? 1 : ROUND.toGrow, ROUND.most)) return false;

    this.weigh(round);
    // Not the latency as it is, or a floor that lengthened the queue would rise with it.
    const aimedMs = round.meanMs / round.lateness;
    const callsPerMs = (asked - this.start.asked) / Math.max(1, now - this.start.at);
    const steered = isLate ? this.lowered(round, limit) : Math.max(limit, round.inFlight * round.factor);
    this.slots = Math.min(limit * MOST_GROWTH, Math.max(steered, callsPerMs * aimedMs * LEAST_ADMITTED));
    if (!isLate) this.leastForTimeouts = undefined;
    this.last = round;
    this.round = new Round(now);
    this.order = lastOrder;
    return true;
  }

  /** A burst shows what more calls do long before a round under the cut can. Says whether they did no harm. */
  isRefutedBy(sample: Sample, method: Baseline, aimMs: number): boolean {
    const { cause } = this;
    const { round } = this.control;
    if (this.hasAdmitted(sample) || method !== this.control.method) return false;
    if (!cause.mostlyAnswered || sample.inFlight < CONTROL.inFlight * (cause.inFlight + 1)) return false;
    round.add(sample, aimMs, sample.inFlight);
    if (round.count !== CONTROL.count || !round.mostlyAnswered || round.meanMs > CONTROL.latency * cause.meanMs)
      return false;
    this.halvings = HALVINGS_IN_VAIN;
    this.last = round;
    return true;
  }

  private lowered(round: Round, limit: number): number {
    const slots = Math.min(limit, round.inFlight * round.factor);
    return round.mostlyAnswered ? slots : Math.min(limit, Math.max(slots, (this.leastForTimeouts ??= slots)));
  }

  /** A queue under control meets the aim, and has no timeouts among its answers. */
  private weigh({ lateness, answers, count }: Round): void {
    const isDraining = lateness > 1 && lateness < DRAINING * this.lowestLateness;
    this.lowestLateness = Math.min(this.lowestLateness, lateness);
    if (answers === count && lateness < 1) this.halvings = 0;
    else if (answers > 0 && !isDraining) {
      const forTimeouts = answers < count || this.last.answers === 0 ? 1 : 0;
      this.halvings += Math.max(0, Math.log2(lateness)) + forTimeouts;
    }
  }
}
