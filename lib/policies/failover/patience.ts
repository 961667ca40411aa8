import { Latency } from '../../support/latency.js';

/** What is known of slow calls fades by this with each answer, and so halves in about 350. */
const FADE = 0.998;
const MARGIN = 1.1;

/** How long one method gives a target before it leaves the rest of its time to the others. */
export class Patience {
  private readonly latencies = new Map<string, Latency>();
  private slowestMs = 0;
  /** The time of a call that cut a target short and failed all the same. It may only have been slow. */
  private inVainMs = 0;

  /** An equal share, unless some calls need more. `Infinity` if the others could do nothing with what is left. */
  forMs(target: string, others: readonly string[], timeMs: number): number {
    const [next] = others;
    if (next === undefined) return Infinity;
    const ms = Math.max(timeMs / (others.length + 1), MARGIN * this.slowestMs, this.inVainMs);
    const neededMs = (this.latencies.get(next) ?? this.latencies.get(target))?.meanMs ?? 0;
    return timeMs - ms > neededMs ? Math.ceil(ms) : Infinity;
  }

  noteAnswer(target: string, ms: number): void {
    let latency = this.latencies.get(target);
    if (!latency) this.latencies.set(target, (latency = new Latency()));
    latency.note(ms);
    this.slowestMs = Math.max(ms, FADE * this.slowestMs);
    this.inVainMs *= FADE;
  }

  /** One that had all its time at one target shows a hang, for which a cut is right. */
  noteTimeout(hadCut: boolean, timeMs: number): void {
    this.inVainMs = hadCut ? timeMs : 0;
  }
}
