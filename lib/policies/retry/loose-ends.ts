import type { Attempt } from '../../core/attempt.js';
import type { Execution } from '../../core/execution.js';
import { type Hazard, lateHazardOf } from '../../effects/index.js';

export const LOOK_AGAIN_MS = 10;
/** An abort takes a few turns of the event loop to reach the body. */
const ABORT_PATIENCE_MS = 50;
const BRANCH_PATIENCE_MS = 1000;

/** Says when all the work of a failed attempt has stopped, so that its retry may start. */
export class LooseEnds {
  private readonly looksAllowed: number;
  private looks = 0;
  private wasRunning = false;

  constructor(
    execution: Execution,
    private readonly attempt: Attempt,
    private readonly isChosenByUser: boolean,
    timedOut: boolean,
  ) {
    const patienceMs = timedOut ? ABORT_PATIENCE_MS : BRANCH_PATIENCE_MS;
    this.looksAllowed = Math.min(patienceMs, execution.remainingMs / 2) / LOOK_AGAIN_MS;
  }

  look(): Hazard | 'wait' | undefined {
    const hazard = lateHazardOf(this.attempt, this.isChosenByUser);
    const { wasRunning } = this;
    this.wasRunning = hazard === 'still-running';
    // A branch whose request has just ended may be about to make its next.
    if (!hazard) return wasRunning ? 'wait' : undefined;
    return this.wasRunning && this.looks++ < this.looksAllowed ? 'wait' : hazard;
  }
}
