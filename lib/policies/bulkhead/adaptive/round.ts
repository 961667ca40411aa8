import type { Sample } from '../sample.js';

/** The least that a round leaves of the limit. A timeout does not show how long the queue is, so it leaves this. */
const LEAST_FACTOR = 1 / 3;

/** Some attempts that are judged together. */
export class Round {
  count = 0;
  answers = 0;
  private readonly sums = { ms: 0, lateness: 0, inFlight: 0 };

  constructor(readonly startedAt: number) {}

  get meanMs(): number {
    return this.sums.ms / this.count;
  }

  /** Latency as a multiple of the aim, which differs by method. */
  get lateness(): number {
    return this.sums.lateness / this.count;
  }

  get inFlight(): number {
    return this.sums.inFlight / this.count;
  }

  get mostlyAnswered(): boolean {
    return this.answers * 2 > this.count;
  }

  /** In a queue, latency is in proportion to the calls in flight. So this multiple of them would meet the aim. */
  get factor(): number {
    return this.mostlyAnswered ? Math.max(1 / this.lateness, LEAST_FACTOR) : LEAST_FACTOR;
  }

  add({ ending, ms }: Sample, aimMs: number, inFlight: number): void {
    const { sums } = this;
    this.count++;
    if (ending === 'answered') this.answers++;
    sums.ms += ms;
    sums.lateness += Math.max(ms, 1) / aimMs;
    sums.inFlight += inFlight;
  }
}
