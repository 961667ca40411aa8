import { Link, type LinkedList, type LinkTo } from '../../support/linked-list.js';
import type { MethodLoad } from './adaptive/method-load.js';
import type { Bulkhead } from './bulkhead.js';

/**
 * The right to run. A call nested in a call to the same dependency borrows the outer call's slot, one
 * borrower at a time: that cannot deadlock, and a fan-out cannot pass the limit.
 */
export class Slot {
  released = false;
  lent = false;
  /** The method that runs in it, if the limit tunes itself. */
  load: MethodLoad | undefined = undefined;
  borrowers: LinkedList<LinkTo<Ticket>> | undefined = undefined;

  constructor(
    readonly owner: Bulkhead,
    public lender: Slot | undefined,
    /** The slots in use when it was given, itself included. */
    readonly inFlight: number,
    readonly order: number,
  ) {}

  get inForce(): boolean {
    return !this.released;
  }
}

/** A place in the queue. A nested call waits for a free slot and for its outer call's, whichever comes first. */
export abstract class Ticket extends Link {
  atLender: LinkTo<Ticket> | undefined = undefined;

  /** Must not run the work at once: this is called in the middle of a release. */
  abstract onSlot(slot: Slot): void;
}
