import { Latency } from '../support/latency.js';
import type { Outcome } from './outcome.js';

/** How long one method's attempts have taken lately. */
export class Timing {
  private readonly answers = new Latency();
  /** Of the failures since its last answer. */
  private longestFailureMs = 0;

  constructor(private readonly dependency: { lastFailureMs: number }) {}

  /** Few answers come sooner. 0 until there has been one. */
  get quickMs(): number {
    return Math.max(0, this.answers.meanMs - this.answers.deviationMs);
  }

  note(ms: number, failure: Outcome | undefined): void {
    if (!failure) {
      this.answers.note(ms);
      this.longestFailureMs = 0;
    } else if (isSickness(failure)) {
      this.longestFailureMs = Math.max(this.longestFailureMs, (this.dependency.lastFailureMs = ms));
    }
  }

  /** How long a loop's call takes to fail like this: as long as an answer, or if it is refused, as the attempt would have. */
  paceMs(failure: Outcome): number {
    const { meanMs } = this.answers;
    if (failure.paced) return Math.max(meanMs, this.longestFailureMs) || this.dependency.lastFailureMs;
    return isSickness(failure) ? meanMs : 0;
  }
}

function isSickness({ kind }: Outcome): boolean {
  return kind === 'refused' || kind === 'busy' || kind === 'unavailable' || kind === 'unknown';
}
