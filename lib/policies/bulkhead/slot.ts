import type { Waiter } from '../../core/contract.js';
import type { LinkedList, LinkTo } from '../../support/linked-list.js';
import type { MethodLoad } from './adaptive/method-load.js';

/**
 * The right to run. A call nested in a call to the same dependency borrows the outer call's slot, one
 * borrower at a time: that cannot deadlock, and a fan-out cannot pass the limit.
 */
export class Slot {
  released = false;
  lent = false;
  /** The method that awaits a reply in it, if the limit tunes itself. */
  load: MethodLoad | undefined = undefined;
  borrowers: LinkedList<LinkTo<Ticket>> | undefined = undefined;

  constructor(
    /** Its bulkhead. */
    readonly owner: object,
    public lender: Slot | undefined,
    /** The slots in use when it was given, itself included. */
    readonly inFlight: number,
    readonly order: number,
  ) {}
}

/** A place in the queue. A nested call waits for a free slot and for its outer call's, whichever comes first. */
export interface Ticket extends Waiter {
  atLender: LinkTo<Ticket> | undefined;

  /** Must not run the work at once: this is called in the middle of a release. */
  onSlot(slot: Slot): void;
  /** A call of a higher priority has taken its place. */
  onDisplaced(): void;
}
