import type { Baseline } from './adaptive/baseline.js';
import type { LimitReason } from './bulkhead.events.js';
import type { BulkheadSettings } from './bulkhead.options.js';
import type { Sample } from './sample.js';

/** Where a limit that tunes itself starts. It is back at this when a cut ends. */
export const STARTING_LIMIT = 25;

/** A bulkhead as its limit sees it. */
export interface Usage {
  readonly active: number;
  /** The calls that have a slot or want one. */
  readonly demand: number;
  /** The `order` of the slot that was given last. */
  readonly lastOrder: number;
  /** How many calls have come for a slot. */
  readonly asked: number;
}

/** Decides how many slots a bulkhead has. */
export interface Limit {
  readonly value: number;
  /** Why it last moved. */
  readonly reason: LimitReason | undefined;
  /** No slot is given before this time. 0 if there is no such time. */
  readonly restsUntil: number;
  /** No one set it, and the dependency has not shown that this method needs it. So it may cost no call its deadline. */
  isGuessFor(method: Baseline): boolean;
  /** More calls want a slot than there are. */
  noteDemand(demand: number, now: number): void;
  record(sample: Sample, baseline: Baseline, usage: Usage): void;
}

export function fixedLimit(value: number): Limit {
  return {
    value,
    reason: undefined,
    restsUntil: 0,
    isGuessFor: () => false,
    noteDemand: () => undefined,
    record: () => undefined,
  };
}

/** The share of its slots that a stalled dependency gets. */
const STALLED_SHARE = 0.2;

/** Counts timeouts in a row, for `stallAfter`. */
export class StallCount {
  private timeouts = 0;

  isStalled({ stallAfter }: BulkheadSettings): boolean {
    return stallAfter > 0 && this.timeouts >= stallAfter;
  }

  shareOf(limit: number, settings: BulkheadSettings): number {
    return this.isStalled(settings) ? Math.ceil(limit * STALLED_SHARE) : limit;
  }

  record({ ending }: Sample): void {
    if (ending === 'timed-out') this.timeouts++;
    else if (ending !== 'abandoned') this.clear();
  }

  clear(): void {
    this.timeouts = 0;
  }
}
