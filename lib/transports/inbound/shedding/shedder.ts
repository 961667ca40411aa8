import { AsyncResource } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
import * as timers from 'node:timers';
import { PRIORITIES, type PriorityLevel } from '../../../core/priority.js';
import { Waiter, WaitQueue } from '../../../core/wait-queue.js';
import { runCallback } from '../../../support/user-callback.js';
import { LEAST_QUEUE, MAX_WAIT_MS, Overload, PATIENCE_MS } from './overload.js';
import type { ShedReason, ShedReport } from './report.js';
import { StartRate, TURN_MS } from './start-rate.js';
import { TurnMeter } from './turn-meter.js';

// Taken now: it follows the real event loop, whatever clock a test has faked.
const { setImmediate, setTimeout, clearTimeout } = timers;

const MAX_QUEUED = 10_000;
/** After a turn this long, the cost of requests is measured for a while. */
const TROUBLING_MS = 2 * TURN_MS;
/** Node accepts one connection in each turn, so work waits while they come. This is how long, at most. */
const ACCEPTING_MS = 30;
const MAX_STARTS_PER_TURN = 256;
/** How often an idle loop is woken to see that trouble has ended. */
const IDLE_LOOK_MS = 250;

/** It must call `onFinished` when the response ends. */
type Start = (onFinished: () => void, waitedMs: number) => void;

/** A request that has to wait. Its functions are called in its own async context. */
export interface Entrant {
  readonly priority: PriorityLevel;
  /** The time that its caller has given it, or `Infinity`. */
  readonly timeoutMs: number;
  readonly start: Start;
  refuse(): void;
}

class Ticket extends Waiter {
  readonly context = new AsyncResource('BreakwaterRequest');

  constructor(
    readonly entrant: Entrant,
    readonly since: number,
  ) {
    super(1, PRIORITIES.indexOf(entrant.priority));
  }
}

/**
 * Keeps the requests that there is no time for in a queue by priority, and not in the event loop, and sheds the lowest.
 * If it only observes, each request starts at once, and its ticket goes through the queue without it.
 */
export class Shedder {
  private readonly queue = new WaitQueue<Ticket>();
  /** A request that starts as another ends has its first wait behind it by the time that the loop is free. */
  private readonly meter = new TurnMeter(() => this.queue.size > 0 && process.nextTick(this.startNext));
  private overload = new Overload();
  /** So that its callbacks carry no request's context. */
  private readonly context = new AsyncResource('BreakwaterShedder');
  private rate = new StartRate();
  private nextTurn: NodeJS.Immediate | undefined = undefined;
  private alarm: NodeJS.Timeout | undefined = undefined;
  private lastArrivalAt = 0;
  private troubleAt = -Infinity;
  /** When this turn started its first request. */
  private firstStartAt = Infinity;
  private hasAccepted = false;
  private acceptingSince = 0;
  private yieldsToAccepts = true;

  constructor(readonly report: ShedReport) {}

  get queued(): number {
    return this.queue.size;
  }

  /** A parser works in the socket's callback, which has no request's context. */
  readonly onBodyRead = this.meter.beginRequestWork;

  readonly onConnection = (): void => {
    this.hasAccepted = true;
    this.watchTurns(performance.now());
  };

  /** Starts a request that has just come, unless it has to be given to `enqueue`. */
  tryStart(start: Start): boolean {
    const now = performance.now();
    this.watchTurns(now);
    const hasRoom = this.queue.size === 0 && this.takeRoom(now);
    if (hasRoom || this.report.isObserving) start(this.meter.noteStart(now), 0);
    return hasRoom;
  }

  /** Gives the function to call if its client leaves. */
  enqueue(entrant: Entrant): () => void {
    const { queue } = this;
    const ticket = new Ticket(entrant, performance.now());
    this.meter.endOtherWork();
    queue.add(ticket);
    if (queue.size > MAX_QUEUED) this.shed(queue.last as Ticket, 'queue-full', ticket.since);
    this.nextTurn?.ref();
    return () => this.report.isObserving || ticket.leaveQueue();
  }

  private get allowance(): number {
    return this.rate.allowance(this.report.isObserving ? Infinity : this.meter.running);
  }

  private takeRoom(now: number): boolean {
    if (this.hasAccepted && this.yieldsToAccepts) return false;
    if (this.allowance < 1 || now - this.firstStartAt >= this.rate.turnMs) return false;
    this.firstStartAt = Math.min(this.firstStartAt, now);
    if (!this.meter.isAttributing) return true;
    this.rate.noteStart();
    this.meter.endOtherWork();
    return true;
  }

  /** Each start has a callback of its own, so that a request's Promises settle before the next is considered. */
  private readonly startNext = (): void => {
    const now = performance.now();
    const ticket = this.queue.first;
    if (!ticket) return;
    const { entrant, context, rank, since } = ticket;
    if (now - since >= entrant.timeoutMs) return this.shed(ticket, 'deadline', now);
    if (!this.takeRoom(now)) return;
    ticket.leaveQueue();
    this.overload.noteStart(rank, now);
    if (!this.report.isObserving)
      context.runInAsyncScope(entrant.start, undefined, this.meter.noteStart(now), now - since);
  };

  private shed(ticket: Ticket, reason: ShedReason, now: number): void {
    const { entrant, context } = ticket;
    const { report, overload } = this;
    this.meter.endOtherWork();
    ticket.leaveQueue();
    if (reason !== 'deadline') overload.noteShed(now);
    report.noteOverload(overload.isOn);
    context.runInAsyncScope(() => {
      report.noteShed(entrant.priority, reason);
      if (!report.isObserving) runCallback('Refusing a request', () => entrant.refuse(), this);
    });
  }

  private watchTurns(now: number): void {
    this.lastArrivalAt = now;
    if (this.nextTurn) return;
    this.meter.reset(now);
    this.acceptingSince = now;
    this.nextTurn = this.context.runInAsyncScope(() => setImmediate(this.endTurn).unref());
  }

  /** It does not wake the loop, but runs in each turn that there is. */
  private readonly endTurn = (): void => {
    const { queue, meter, overload, hasAccepted } = this;
    const now = performance.now();
    const turn = meter.endTurn(now);
    if (!hasAccepted || !this.yieldsToAccepts) this.acceptingSince = now;
    // Beside a job, a turn with no work would accept no sooner.
    this.yieldsToAccepts =
      this.report.isObserving || (now - this.acceptingSince < ACCEPTING_MS && turn.otherMs < TURN_MS / 2);
    this.hasAccepted = false;
    this.firstStartAt = Infinity;
    if (turn.busyMs > TROUBLING_MS || this.backlog(now) >= LEAST_QUEUE || overload.isOn) this.troubleAt = now;
    const isTroubled = now - this.troubleAt < PATIENCE_MS;
    if (meter.isAttributing) {
      this.rate.note(turn, queue.size > 0 && overload.hasTimeToSpare);
      overload.noteTurn(turn);
    }
    if (isTroubled !== meter.isAttributing) {
      this.rate = new StartRate();
      this.overload = new Overload();
    }
    meter.attribute(isTroubled);
    if (isTroubled || queue.size > 0) this.manageQueue(now, hasAccepted && this.yieldsToAccepts);
    const isWatched = isTroubled || queue.size > 0 || now - this.lastArrivalAt < PATIENCE_MS;
    this.nextTurn = isWatched ? setImmediate(this.endTurn).unref() : undefined;
  };

  /** A queue of cheap requests can be long, and still keep no one waiting. */
  private backlog(now: number): number {
    const { queue } = this;
    const isSlow = (_: unknown, rank: number): boolean => now - (queue.firstOf(rank)?.since ?? now) > MAX_WAIT_MS;
    return queue.size > 0 && PRIORITIES.some(isSlow) ? queue.size : 0;
  }

  private manageQueue(now: number, isAccepting: boolean): void {
    const { queue, overload } = this;
    overload.noteQueue(this.backlog(now), now);
    this.report.noteOverload(overload.isOn);
    for (const rank of PRIORITIES.keys()) {
      const before = now - overload.maxWaitMs(rank, now);
      for (let ticket = queue.firstOf(rank); ticket && ticket.since < before; ticket = queue.firstOf(rank))
        this.shed(ticket, 'overloaded', now);
    }
    const starts = Math.min(queue.size, this.allowance, isAccepting ? 1 : MAX_STARTS_PER_TURN);
    for (let count = 0; count < starts; count++) setImmediate(this.startNext);
    clearTimeout(this.alarm);
    if (starts > 0) return;
    const sleepMs = queue.size > 0 ? Math.min(this.rate.dueInMs, TURN_MS) : IDLE_LOOK_MS;
    this.alarm = setTimeout(() => this.nextTurn?.ref(), sleepMs).unref();
  }
}
