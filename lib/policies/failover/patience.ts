import { Latency } from '../../support/latency.js';

/** How long one method gives a target before it leaves the rest of its time to the others. */
export class Patience {
  private readonly latencies = new Map<string, Latency>();
  /** The last call that cut a target short failed all the same, so the method may simply be slow. */
  private wasInVain = false;

  /** An equal share, unless the target often needs more. `Infinity` if the others could do nothing with what is left. */
  forMs(target: string, others: readonly string[], timeMs: number): number {
    const [next] = others;
    if (next === undefined || this.wasInVain) return Infinity;
    const own = this.latencies.get(target);
    const ms = Math.max(timeMs / (others.length + 1), own?.longMs ?? 0);
    return timeMs - ms > ((this.latencies.get(next) ?? own)?.meanMs ?? 0) ? Math.ceil(ms) : Infinity;
  }

  noteAnswer(target: string, ms: number): void {
    const latency = this.latencies.get(target) ?? new Latency();
    this.latencies.set(target, latency);
    latency.note(ms);
    this.wasInVain = false;
  }

  noteTimeout(hadCut: boolean): void {
    this.wasInVain = hadCut;
  }
}
