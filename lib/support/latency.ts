/** About this many attempts make up the averages. The weights and the four deviations are those of TCP's timer. */
const MEMORY = 8;
const DEVIATIONS = 4;
/** What a guess may use of a call's spare time. At a cold start with slow calls, they may turn out to have none. */
const SHARE_OF_SPARE_TIME = { usually: 1 / 4, cold: 1 / 40 };

/** A wait that ended at the deadline of a very quick call would lose to a late timer. */
const LAST_MOMENT = 0.05;

/** How long a method's attempts have taken lately. */
export class Latency {
  /** 0 until the first attempt has ended. */
  meanMs = 0;
  count = 0;
  deviationMs = 0;

  /** Few attempts take longer. */
  get longMs(): number {
    return this.meanMs + DEVIATIONS * this.deviationMs;
  }

  note(ms: number): void {
    const weight = 1 / Math.min(++this.count, MEMORY);
    const deviationMs = this.count === 1 ? ms / 2 : Math.abs(ms - this.meanMs);
    this.deviationMs += (deviationMs - this.deviationMs) * weight;
    this.meanMs += (ms - this.meanMs) * weight;
  }

  /** How long a call that has this much time left can wait, and still be fairly sure to finish. */
  spareMs(remainingMs: number): number {
    return this.count === 0 ? remainingMs / 2 : Math.max(0, remainingMs * (1 - LAST_MOMENT) - this.longMs);
  }

  /** How long a limit that is only a guess may delay a call which has this much time left. */
  patienceMs(remainingMs: number): number {
    return this.spareMs(remainingMs) * (this.count === 0 ? SHARE_OF_SPARE_TIME.cold : SHARE_OF_SPARE_TIME.usually);
  }
}
