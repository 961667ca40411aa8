import { type EventDetail, WaitQueue } from '../../core/contract.js';
import type { Clock } from '../../support/clock.js';
import { LinkedList, LinkTo } from '../../support/linked-list.js';
import { type Timer, Timers } from '../../support/timers.js';
import { AdaptiveLimit } from './adaptive/adaptive-limit.js';
import { MethodLoad } from './adaptive/method-load.js';
import { Scouts } from './adaptive/scouts.js';
import type { LimitChangeEvent, LimitReason } from './bulkhead.events.js';
import type { BulkheadSettings } from './bulkhead.options.js';
import { fixedLimit, type Limit, StallCount, type Usage } from './limit.js';
import type { Sample } from './sample.js';
import { Slot, type Ticket } from './slot.js';

/** A queue that has not been empty for this long is a backlog, and no longer a burst. */
const BACKLOG_MS = 100;
/** The least change of the limit that is worth an event. */
const NOTABLE_CHANGE = 0.1;

/** A semaphore with a bounded queue. */
export class Bulkhead implements Usage {
  active = 0;
  lastOrder = 0;
  asked = 0;
  limit: number;
  limitReason: LimitReason | undefined = undefined;

  private rule: Limit;
  private reportedLimit: number;
  private readonly stall = new StallCount();
  private readonly queue = new WaitQueue<Ticket>();
  private queueingSince = 0;
  private readonly scouts = new Scouts();
  /** By label, of which a dependency has a bounded number. */
  private readonly loads = new Map<string, MethodLoad>();
  private endOfRest: Timer | undefined = undefined;

  constructor(
    public settings: BulkheadSettings,
    private readonly clock: Clock,
    private readonly onLimitChange: (change: EventDetail<LimitChangeEvent>) => void,
  ) {
    this.rule = this.ruleFor(settings);
    this.limit = this.reportedLimit = this.rule.value;
  }

  get queued(): number {
    let { size } = this.queue;
    for (const { held } of this.loads.values()) size += held.size;
    return size;
  }

  get demand(): number {
    return this.active + this.queued;
  }

  /** For a limit that tunes itself. A fixed one treats all methods alike. */
  loadOf(method: string): MethodLoad {
    let load = this.loads.get(method);
    if (!load) this.loads.set(method, (load = new MethodLoad()));
    return load;
  }

  record(sample: Sample, load: MethodLoad | undefined): void {
    this.stall.record(sample);
    if (!load) return this.followLimit();
    if (load.record(sample)) this.endHold(load);
    this.scouts.recall();
    this.rule.record(sample, load.baseline, this);
    this.followLimit();
    if (this.queue.size > 0) this.followDemand(0);
  }

  /** A lower limit stops no running call and drops no waiting one. What was learnt is kept. */
  configure(settings: BulkheadSettings): void {
    this.settings = settings;
    if (this.rule instanceof AdaptiveLimit && settings.limit === undefined) this.rule.setBounds(settings);
    else this.rule = this.ruleFor(settings);
    for (const load of this.loads.values())
      if (settings.limit !== undefined || !load.hangs(this.clock.now(), settings.minLimit)) this.endHold(load);
    this.limitReason = this.rule.reason;
    this.limit = this.reportedLimit = this.stall.shareOf(this.rule.value, settings);
    this.admitWaiting();
  }

  tryAcquire(outer: Slot | undefined, load?: MethodLoad): Slot | undefined {
    if (outer && !outer.lent) return this.lend(outer);
    if (this.hasRoom()) return this.take();
    this.followDemand(1);
    return this.hasRoom() || this.admitsScout(load) ? this.take() : undefined;
  }

  /** Gives a slot beyond the limit, unless there is evidence that more calls would make the dependency worse. */
  tryOverflow(load: MethodLoad): Slot | undefined {
    const { settings } = this;
    if (!this.rule.isGuessFor(load.baseline) || this.active >= settings.maxLimit || this.stall.isStalled(settings))
      return undefined;
    return load.baseline.suffersFromCrowding(this.clock.now()) ? undefined : this.take();
  }

  /** Whether a call that can wait may take a slot now. Where others cannot queue, it leaves them the last one. */
  hasSpareSlot(outer: Slot | undefined): boolean {
    if (outer && !outer.lent) return true;
    if (!this.hasRoom()) this.followDemand(1);
    const { queue, maxWaitMs } = this.settings;
    const isLast = (queue === 0 || maxWaitMs === 0) && this.active > 0 && this.active + 1 >= this.limit;
    return this.queue.size === 0 && this.hasRoom() && !isLast;
  }

  /** Takes back a released slot that a borrower has kept from the pool. */
  regain(slot: Slot | undefined): Slot | undefined {
    if (slot?.owner !== this || !slot.lent) return undefined;
    slot.released = false;
    return slot;
  }

  /** Says whether there was room. */
  enqueue(ticket: Ticket, outer: Slot | undefined): boolean {
    // In a stall, a queued call would reach its slot with no time left, and add load for nothing.
    if (this.stall.isStalled(this.settings) && !outer) return false;
    if (this.queued >= this.settings.queue && !this.displaceFor(ticket)) return false;
    this.append(ticket);
    if (outer) ticket.atLender = (outer.borrowers ??= new LinkedList()).append(new LinkTo(ticket));
    this.wakeAfterRest();
    return true;
  }

  /** Sets aside a call of a method that hangs. It fails if the queue is half full, to leave the rest for other methods. */
  hold(ticket: Ticket, load: MethodLoad): boolean {
    const { settings } = this;
    if (this.queued >= settings.queue / 2 || this.stall.isStalled(settings)) return false;
    load.held.add(ticket);
    return true;
  }

  withdraw(ticket: Ticket): void {
    ticket.leaveQueue();
    ticket.atLender?.unlink();
    if (this.queue.size === 0) this.endOfRest?.cancel();
  }

  /** Releasing twice is harmless. A slot that is lent out stays taken until its borrower is done. */
  release(slot: Slot): void {
    if (slot.released) return;
    slot.released = true;
    if (slot.load) this.leaveLoad(slot);
    if (!slot.lent) return this.giveBack(slot);
    // Skips released lenders. Otherwise a method that starts its next call before it ends would build an endless chain.
    while (slot.lender?.released && !slot.lender.borrowers?.size) slot.lender = slot.lender.lender;
  }

  /** Its call awaits no reply any more. */
  leaveLoad(slot: Slot): void {
    const { load } = slot;
    if (!load) return;
    slot.load = undefined;
    load.leave();
    const newest = load.held.newest as Ticket | undefined;
    if (!newest || load.hangs(this.clock.now(), this.settings.minLimit)) return;
    this.append(newest);
    this.admitWaiting();
  }

  private displaceFor({ rank }: Ticket): boolean {
    const { last } = this.queue;
    if (!last || last.rank <= rank) return false;
    this.withdraw(last);
    last.onDisplaced();
    return true;
  }

  private endHold({ held }: MethodLoad): void {
    while (held.first) this.append(held.first as Ticket);
  }

  private append(ticket: Ticket): void {
    if (this.queue.size === 0) this.queueingSince = this.clock.now();
    this.queue.add(ticket);
  }

  private giveBack(slot: Slot): void {
    for (let { lender } = slot; lender; lender = lender.lender) {
      lender.lent = false;
      const next = lender.borrowers?.first?.value;
      if (next) return this.grant(next, this.lend(lender));
      if (!lender.released) return;
    }
    this.active--;
    // With no one waiting and no stall to follow, the limit stands.
    if (this.queue.size === 0 && this.settings.stallAfter === 0 && this.limit === this.rule.value) return;
    // Once nothing is running, old timeouts say nothing about the next call.
    if (this.active === 0 && this.queue.size === 0) this.stall.clear();
    this.followLimit();
  }

  private ruleFor(settings: BulkheadSettings): Limit {
    return settings.limit === undefined ? new AdaptiveLimit(settings, this.clock) : fixedLimit(settings.limit);
  }

  private hasRoom(): boolean {
    const { restsUntil } = this.rule;
    return this.active < this.limit && (restsUntil === 0 || this.clock.now() >= restsUntil);
  }

  private admitsScout(load: MethodLoad | undefined): boolean {
    const { settings } = this;
    if (!load || this.active >= settings.maxLimit || this.stall.isStalled(settings)) return false;
    return this.scouts.admit(this.clock.now(), load.neededMs);
  }

  private followDemand(newcomers: number): void {
    this.rule.noteDemand(this.active + this.queue.size + newcomers, this.clock.now());
    this.followLimit();
  }

  private followLimit(): void {
    const { rule, settings, reportedLimit: from } = this;
    const to = this.stall.shareOf(rule.value, settings);
    if (to === this.limit) return this.admitWaiting();
    const reason = to < rule.value ? 'timeouts' : (rule.reason ?? 'recovered');
    this.limit = to;
    this.limitReason = reason;
    this.admitWaiting();
    if (Math.abs(to - from) < from * NOTABLE_CHANGE) return;
    this.reportedLimit = to;
    this.onLimitChange({ type: 'limit-change', from, to, reason });
  }

  private admitWaiting(): void {
    while (this.queue.size > 0 && this.hasRoom()) this.grant(this.nextInQueue() as Ticket, this.take());
    this.wakeAfterRest();
  }

  /** With no call running, no release will admit those that wait, so a timer must. */
  private wakeAfterRest(): void {
    if (this.queue.size === 0 || this.active > 0 || this.endOfRest?.list) return;
    const restMs = Math.max(0, this.rule.restsUntil - this.clock.now());
    this.endOfRest = new Timers(this.clock, false).set(restMs, { onTimer: () => this.admitWaiting() });
  }

  /** In a backlog not everyone can be served, and the newest call has the most time left to use its slot. */
  private nextInQueue(): Ticket | undefined {
    const isBacklog = !this.settings.keepsOrder && this.clock.now() - this.queueingSince >= BACKLOG_MS;
    return isBacklog ? this.queue.newest : this.queue.first;
  }

  private grant(ticket: Ticket, slot: Slot): void {
    this.withdraw(ticket);
    ticket.onSlot(slot);
  }

  private take(): Slot {
    return new Slot(this, undefined, ++this.active, ++this.lastOrder);
  }

  private lend(lender: Slot): Slot {
    lender.lent = true;
    return new Slot(this, lender, this.active, ++this.lastOrder);
  }
}
