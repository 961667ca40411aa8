import { Link } from '../../support/linked-list.js';
import type { Lease } from './fleet-quota.js';

/** The right to start one attempt. It counts from when it is granted, and its window begins when the attempt does. */
export class Permit extends Link {
  state: 'held' | 'started' | 'over' = 'held';
  startedAt = 0;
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
export abstract class Waiter extends Link {
  constructor(
    readonly cost: number,
    /** The latest time at which a permit is of use. */
    readonly givesUpAt: number,
    /** It has a deadline and no `limit` was set, so only what the server is sure to refuse is refused here. */
    readonly mayHurry: boolean,
  ) {
    super();
  }

  /** Neither may run any work at once: they are called while the queue is being walked. */
  abstract onPermit(permit: Permit): void;
  abstract onRefusal(waitMs: number): void;
}
