export interface Tally {
  readonly calls: number;
  readonly failures: number;
}

export interface WindowShape {
  readonly windowMs: number;
  readonly windowCalls?: number;
  readonly minCalls: number;
}

const BUCKETS = 10;

/** The last `size` outcomes. */
class CountWindow implements Tally {
  failures = 0;
  private readonly ring: boolean[] = [];
  private oldest = 0;

  constructor(private readonly size: number) {}

  get calls(): number {
    return this.ring.length;
  }

  record(failed: boolean): void {
    if (this.ring[this.oldest]) this.failures--;
    if (failed) this.failures++;
    this.ring[this.oldest] = failed;
    this.oldest = (this.oldest + 1) % this.size;
  }
}

/** The outcomes of the last `windowMs`, which leave a tenth of the window at a time. */
class TimeWindow implements Tally {
  calls = 0;
  failures = 0;
  private buckets: { endsAt: number; calls: number; failures: number }[] = [];

  constructor(private readonly windowMs: number) {}

  record(failed: boolean, now: number): void {
    let bucket = this.buckets[this.buckets.length - 1];
    if (!bucket || now >= bucket.endsAt) {
      this.expire(now);
      // `push` would leave room for sixteen more, in each of thousands of partitions.
      this.buckets = this.buckets.concat((bucket = { endsAt: now + this.windowMs / BUCKETS, calls: 0, failures: 0 }));
    }
    bucket.calls++;
    this.calls++;
    if (!failed) return;
    bucket.failures++;
    this.failures++;
  }

  expire(now: number): void {
    const horizon = now - this.windowMs + this.windowMs / BUCKETS;
    for (let oldest = this.buckets[0]; oldest && oldest.endsAt <= horizon; oldest = this.buckets[0]) {
      this.calls -= oldest.calls;
      this.failures -= oldest.failures;
      this.buckets.shift();
    }
  }
}

/** A dependency's recent outcomes. One too quiet to fill its time window is judged on its last `minCalls`. */
export class OutcomeWindow {
  private readonly latest: CountWindow;
  private readonly timed: TimeWindow | undefined;

  constructor(private readonly shape: WindowShape) {
    this.latest = new CountWindow(shape.windowCalls ?? shape.minCalls);
    this.timed = shape.windowCalls === undefined ? new TimeWindow(shape.windowMs) : undefined;
  }

  record(failed: boolean, now: number): void {
    this.latest.record(failed);
    this.timed?.record(failed, now);
  }

  tally(now: number): Tally {
    this.timed?.expire(now);
    const { calls, failures } = this.timed && this.timed.calls >= this.shape.minCalls ? this.timed : this.latest;
    return { calls, failures };
  }

  hasShape({ windowMs, windowCalls, minCalls }: WindowShape): boolean {
    const { shape } = this;
    return shape.windowMs === windowMs && shape.windowCalls === windowCalls && shape.minCalls === minCalls;
  }
}
