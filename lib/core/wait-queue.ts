import type { Unsubscribable } from 'rxjs';
import { Link, LinkedList } from '../support/linked-list.js';
import type { Timer } from '../support/timers.js';
import { PRIORITIES } from './priority.js';
import type { PolicyExecution } from './stage.js';

// The one queue. A policy decides when there is room, and this keeps the order, the time and the way out.

/** A place in a `WaitQueue`. */
export class Waiter {
  /** @internal */
  readonly link = new Place(this);

  constructor(
    /** What it needs of whatever the queue is for. */
    readonly cost: number = 1,
    /** A lower rank goes first. Default: that of a `normal` priority. */
    readonly rank: number = PRIORITIES.indexOf('normal'),
  ) {}

  get isQueued(): boolean {
    return this.link.queue !== undefined;
  }

  /** Doing so twice is harmless. */
  leaveQueue(): void {
    this.link.queue?.remove(this);
  }
}

class Place extends Link {
  queue: WaitQueue<Waiter> | undefined = undefined;

  constructor(readonly waiter: Waiter) {
    super();
  }
}

/** A call in a queue. It leaves when its deadline passes or it is cancelled, and with no limit on its wait, at a shutdown. */
export abstract class QueuedCall<State> extends Waiter implements Unsubscribable {
  private alarm: Timer | undefined = undefined;
  private shutdown: Unsubscribable | undefined = undefined;

  constructor(
    protected readonly call: PolicyExecution<State>,
    cost?: number,
    rank: number = PRIORITIES.indexOf(call.priority),
  ) {
    super(cost, rank);
  }

  /** The call has left the stage. */
  unsubscribe(): void {
    this.stopWaiting();
    this.onLeft();
  }

  /** Gives back what it holds, and lets others take its place. */
  protected abstract onLeft(): void;

  /** Its time has come, or shutdown has begun while it had none. */
  protected abstract onWake(): void;

  /** Waits for its turn, for `ms` at most. With `Infinity` it waits until a shutdown. */
  protected waitFor(ms: number): void {
    const { call } = this;
    const wake = (): void => {
      this.stopWaiting();
      this.onWake();
    };
    this.stopWaiting();
    if (ms < Infinity) this.alarm = call.after(ms, wake);
    else if (!call.runtime.shuttingDown) this.shutdown = call.runtime.whenShuttingDown(() => call.resume(wake));
    else return wake();
    call.waitOn(this);
  }

  /** Runs `work` on a fresh stack, however long the queue is, and once the other policies have heard of the call that made room. */
  protected goOn(work: () => void): void {
    this.stopWaiting();
    this.call.waitOn(this);
    void Promise.resolve().then(() => this.call.resume(work));
  }

  protected stopWaiting(): void {
    this.alarm?.cancel();
    this.shutdown?.unsubscribe();
    this.alarm = this.shutdown = undefined;
  }
}

type Tally = Record<'size' | 'cost', number>;

class Rank extends LinkedList<Place> {
  cost = 0;
}

/** Waiters by rank, and within a rank in the order that they came. Joining and leaving take constant time. */
export class WaitQueue<Member extends Waiter> {
  size = 0;
  /** That of all its waiters. */
  cost = 0;

  private readonly ranks: Rank[] = [];

  /** Of the best rank, the one that has waited longest. */
  get first(): Member | undefined {
    return this.best?.first?.waiter as Member | undefined;
  }

  /** Of the best rank, the one that came last. */
  get newest(): Member | undefined {
    return this.best?.last?.waiter as Member | undefined;
  }

  /** Of the worst rank, the one that came last. A full queue drops it for a better one. */
  get last(): Member | undefined {
    return this.ranks.findLast((rank) => rank?.first)?.last?.waiter as Member | undefined;
  }

  firstOf(rank: number): Member | undefined {
    return this.ranks[rank]?.first?.waiter as Member | undefined;
  }

  /** Those that a newcomer of this rank would wait behind. */
  aheadOf(rank: number): { size: number; cost: number } {
    const add = (sum: Tally, { size, cost }: Rank): Tally => ({ size: sum.size + size, cost: sum.cost + cost });
    return this.ranks.slice(0, rank + 1).reduce(add, { size: 0, cost: 0 });
  }

  /** It leaves any other queue. */
  add(waiter: Member): void {
    waiter.leaveQueue();
    const rank = (this.ranks[waiter.rank] ??= new Rank());
    rank.append(waiter.link).queue = this;
    rank.cost += waiter.cost;
    this.size++;
    this.cost += waiter.cost;
  }

  /** In the order of their turns. */
  toArray(): Member[] {
    return this.ranks.flatMap((rank) => rank.toArray().map(({ waiter }) => waiter as Member));
  }

  /** @internal */
  remove({ link, cost }: Waiter): void {
    const rank = link.list as Rank;
    link.unlink();
    link.queue = undefined;
    // Sums of fractional costs are not exact.
    rank.cost = rank.size === 0 ? 0 : rank.cost - cost;
    this.cost = --this.size === 0 ? 0 : this.cost - cost;
  }

  private get best(): LinkedList<Place> | undefined {
    return this.ranks.find((rank) => rank?.first);
  }
}
