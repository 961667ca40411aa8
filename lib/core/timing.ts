import { Latency } from '../support/latency.js';
import type { Outcome } from './outcome.js';

/** How long the attempts of one method, or of one partition, have taken lately. */
export class Timing extends Latency {
  /** Of the failures since its last answer. */
  private longestFailureMs = 0;

  /** A method that has never been run goes by the last failure of any other. */
  constructor(private readonly shared?: { lastFailureMs: number }) {
    super();
  }

  /** Few answers come sooner. 0 until there has been one. */
  get quickMs(): number {
    return Math.max(0, this.meanMs - this.deviationMs);
  }

  /** How long a call would take if it were not refused. */
  get unrefusedMs(): number {
    return Math.max(this.meanMs, this.longestFailureMs) || (this.shared?.lastFailureMs ?? 0);
  }

  noteAttempt(ms: number, failure: Outcome | undefined): void {
    if (!failure) {
      this.note(ms);
      this.longestFailureMs = 0;
    } else if (failure.kind === 'unknown' || isTurnedAway(failure)) {
      this.longestFailureMs = Math.max(this.longestFailureMs, ms);
      if (this.shared) this.shared.lastFailureMs = ms;
    }
  }
}

export function isTurnedAway({ kind }: Outcome): boolean {
  return kind === 'refused' || kind === 'busy' || kind === 'unavailable';
}
