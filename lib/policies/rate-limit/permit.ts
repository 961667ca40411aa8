import { Waiter } from '../../core/contract.js';
import { Link } from '../../support/linked-list.js';

/** Permits that the store has set aside for this replica. */
export interface Lease {
  readonly id: string;
  readonly endsAt: number;
  left: number;
  /** Permits that have been handed out, and have not started. */
  held: number;
  used: number;
  lastUsedAt: number;
}

/** The right to start one attempt. It counts from when it is granted, and its window begins when the attempt does. */
export class Permit extends Link {
  state: 'held' | 'started' | 'over' = 'held';
  startedAt = 0;
  /** How many had been granted by then, this one included. */
  order = 0;
  /** It went ahead of the limits that are not certain. */
  isHurried = false;
  /** The part of the fleet's quota that it came from. */
  lease: Lease | undefined = undefined;

  constructor(
    readonly cost: number,
    readonly grantedAt: number,
  ) {
    super();
  }
}

/** A place in the queue. */
export interface Applicant extends Waiter {
  /** The latest time at which a permit is of use. */
  readonly givesUpAt: number;
  /** It has a deadline and no `limit` was set, so only what the server is sure to refuse is refused here. */
  readonly mayHurry: boolean;
  /** Neither may run any work at once: they are called while the queue is being walked. */
  onPermit(permit: Permit): void;
  onRefusal(waitMs: number): void;
}

/** A place that is held for a call which waits outside its deadline. */
export class Claim extends Waiter implements Applicant {
  readonly givesUpAt = Infinity;
  readonly mayHurry = false;

  constructor(
    cost: number,
    readonly onPermit: (permit: Permit | undefined) => void,
  ) {
    super(cost);
  }

  onRefusal(): void {
    this.onPermit(undefined);
  }
}
