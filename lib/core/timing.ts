import { Latency } from '../support/latency.js';
import type { Outcome, OutcomeKind } from './outcome.js';

const OF_THE_DEPENDENCY = new Set<OutcomeKind>(['refused', 'busy', 'unavailable', 'unknown']);

/** How long the attempts of one method, or of one partition, have taken lately. */
export class Timing extends Latency {
  /** Since its last answer. It halves with each that is quicker, so one is not taken for the end of a hang. */
  private failureMs = 0;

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
    return Math.max(this.meanMs, this.failureMs) || (this.shared?.lastFailureMs ?? 0);
  }

  noteAttempt(ms: number, failure: Outcome | undefined): void {
    if (!failure) {
      this.note(ms);
      this.failureMs = 0;
    } else if (OF_THE_DEPENDENCY.has(failure.kind)) {
      this.failureMs = Math.max(this.failureMs / 2, ms);
      if (this.shared) this.shared.lastFailureMs = ms;
    }
  }
}
