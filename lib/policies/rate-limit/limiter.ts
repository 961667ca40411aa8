import { WaitQueue } from '../../core/contract.js';
import { type Clock, MAX_DELAY_MS } from '../../support/clock.js';
import type { Timer, Timers, TimerTarget } from '../../support/timers.js';
import type { FleetLink } from './fleet-link.js';
import { FleetQuota, type Quota } from './fleet-quota.js';
import type { Feedback } from './learning/feedback.js';
import { LearnedLimits } from './learning/learned-limits.js';
import { STATED_STEP_MS } from './learning/pace.js';
import { type Applicant, Permit } from './permit.js';
import type { RateLimitSettings } from './rate-limit.options.js';
import { ROUNDING, SlidingWindow } from './sliding-window.js';

/** A long queue is walked less often, so that doing so takes a small share of the time. */
const WAITERS_REVIEWED_PER_MS = 100;
/** With a shared store the limiter wakes this often, since the store may be lost or come back during a wait. */
const LONGEST_SHARED_SLEEP_MS = 500;
const WAITERS_PER_ROUND_TRIP = 32;

export interface LimiterHost {
  readonly timers: Timers;
  /** The link to the other replicas, and what they call this quota. */
  readonly fleet?: { readonly link: FleetLink; readonly key: string };
  onPause(ms: number): void;
  /** `remembersUntil` has moved. */
  onUse(): void;
}

/** Hands out permits, by priority and then in order, when the window, the server and the fleet all allow. */
export class Limiter implements TimerTarget {
  readonly learned: LearnedLimits;
  /** When a call that cannot wait last came. */
  hurriedAt = -Infinity;

  private readonly clock: Clock;
  private readonly window: SlidingWindow;
  private readonly fleet: FleetQuota | undefined;
  private readonly queue = new WaitQueue<Applicant>();
  /** Permits that are not in the window's log yet. */
  private held = 0;
  private heldCost = 0;
  private justStarted: Permit[] = [];
  private ownPauseUntil: number;
  private reviewedAt = -Infinity;
  private timer: Timer | undefined = undefined;

  constructor(
    public settings: RateLimitSettings,
    private readonly host: LimiterHost,
    /** It takes over what that one has spent and learned. */
    earlier?: Limiter,
  ) {
    const { fleet } = host;
    this.clock = host.timers.clock;
    this.ownPauseUntil = earlier?.ownPauseUntil ?? -Infinity;
    this.window = earlier?.window ?? new SlidingWindow(settings.windowMs);
    this.learned = earlier?.learned ?? new LearnedLimits(settings.limit === undefined);
    this.fleet = fleet && new FleetQuota(fleet.link, fleet.key, this.window, this.clock, () => this.reviewQueue());
  }

  get queued(): number {
    return this.queue.size;
  }

  get pausedUntil(): number {
    return Math.max(this.ownPauseUntil, this.fleet?.link.pausedUntil(this.fleet.key) ?? -Infinity);
  }

  /** Until then, a new limiter in its place would let too much through. */
  get remembersUntil(): number {
    return Math.max(this.window.emptyAt, this.ownPauseUntil);
  }

  /** Whether those who wait may yet get a permit from an answer that is on its way. */
  get askingFleet(): boolean {
    return this.fleet?.asking ?? false;
  }

  used(now: number): number {
    return this.window.used(now) + this.heldCost;
  }

  configure(settings: RateLimitSettings): void {
    this.settings = settings;
    this.window.windowMs = settings.windowMs;
    this.learned.guessing = settings.limit === undefined;
    this.reviewedAt = -Infinity;
    this.reviewQueue();
  }

  /** Forgets all that the server has said. */
  reset(): void {
    this.learned.forget();
    this.ownPauseUntil = -Infinity;
    this.fleet?.link.pause(this.fleet.key, -Infinity);
    this.admit();
  }

  /** The least time that an attempt would wait if it joined the queue now. */
  forecastMs(cost: number, now: number, rank = Infinity): number {
    const ahead = this.queue.aheadOf(rank);
    return this.forecastBehind(ahead.size, ahead.cost, cost, now);
  }

  /** The time for which the server is sure to refuse an attempt. The rest of what was learned is an estimate. */
  certainMs(cost: number, now: number): number {
    return Math.max(0, Math.max(this.pausedUntil - now, this.learned.statedMs(cost, now)) - STATED_STEP_MS);
  }

  /** Sends or refuses a waiter that cannot wait for its turn. Gives the time until it can go, if it must wait on. */
  hurry(waiter: Applicant, method: string, now: number): number {
    const waitMs = this.certainMs(waiter.cost, now);
    if (waitMs > 0) return waitMs;
    const permit = this.learned.lockouts.keepsBack(method, now) ? undefined : this.grant(waiter.cost, now, true);
    this.withdraw(waiter);
    if (permit) waiter.onPermit(permit);
    // Its turn may be far off, but the next call may go out of turn.
    else waiter.onRefusal(STATED_STEP_MS);
    return 0;
  }

  /** The time until an attempt would be let through without overtaking one that waits. */
  readyInMs(cost: number, now: number): number {
    const { size } = this.queue;
    if (size === 0) return Math.max(this.holdMs(cost, now), this.fleet?.emptyForMs(now) ?? 0);
    // Those who only await a store that has had enough for all are in no one's way, and may share a round trip.
    const isOpen = this.askingFleet && !this.fleet?.competing && size < WAITERS_PER_ROUND_TRIP;
    return Math.max(isOpen ? 0 : 1, this.forecastMs(cost, now));
  }

  tryAcquire(cost: number, now: number): Permit | undefined {
    const isFree = this.queue.size === 0 && this.holdMs(cost, now) <= 0 && !this.needsLease(cost, now);
    return isFree ? this.grant(cost, now) : undefined;
  }

  /** Gives a permit without checking any limit. */
  grant(cost: number, now: number, isHurried = false): Permit {
    const permit = new Permit(cost, now);
    permit.isHurried = isHurried;
    this.held++;
    this.heldCost += cost;
    this.learned.take(permit);
    this.fleet?.take(permit);
    return permit;
  }

  /** Refuses a waiter whose turn would come too late. A full queue drops its lowest. */
  enqueue(waiter: Applicant, now: number): void {
    const { queue } = this;
    const waitMs = this.forecastMs(waiter.cost, now, waiter.rank);
    if (this.isHopeless(waiter, waitMs, now)) return waiter.onRefusal(waitMs);
    queue.add(waiter);
    const dropped = queue.size > this.settings.queue ? queue.last : undefined;
    dropped?.leaveQueue();
    dropped?.onRefusal(this.forecastMs(dropped.cost, now, dropped.rank));
    if (waiter === queue.first) this.admit();
  }

  withdraw(waiter: Applicant): void {
    if (!waiter.isQueued) return;
    const wasFirst = waiter === this.queue.first;
    waiter.leaveQueue();
    if (wasFirst) this.admit();
  }

  /** A permit may wait in a bulkhead's queue, while a pause begins or its lease ends. */
  isValid(permit: Permit, now: number): boolean {
    const isPaused = now < this.pausedUntil - (permit.isHurried ? STATED_STEP_MS : 0);
    return !isPaused && now < (permit.lease?.endsAt ?? Infinity);
  }

  start(permit: Permit, now: number): void {
    permit.state = 'started';
    permit.startedAt = now;
    // The window begins once the method has had its turn on the stack, however long the process stalls before that.
    if (this.justStarted.push(permit) === 1) void Promise.resolve().then(() => this.logStarts());
  }

  /** Ends a permit. One whose attempt never started is free again at once. `method` is for one whose calls may hurry. */
  finish(permit: Permit, feedback: Feedback, method?: string): void {
    const { state } = permit;
    permit.state = 'over';
    if (state === 'over') return;
    if (state === 'held') {
      this.learned.giveBack(permit);
      this.releaseHeld(permit, undefined);
      return this.admit();
    }
    const now = this.clock.now();
    if (method !== undefined) this.learned.lockouts.hear(method, permit, feedback.verdict === 'throttled', now);
    const pauseMs = this.learned.hear(permit, feedback, now);
    if (pauseMs > 0) this.pause(pauseMs, now);
    if (this.queue.size === 0) return;
    if (pauseMs > 0 || feedback.quotas.length > 0) this.reviewQueue();
    else this.admit();
  }

  onTimer(): void {
    this.timer = undefined;
    if (this.fleet) this.reviewQueue();
    else this.admit();
  }

  /** Grants what can be granted, and arranges to be called when more can. */
  admit(): void {
    const now = this.clock.now();
    let sleepMs = Infinity;
    let wanted = 0;
    for (let waiter = this.queue.first; waiter; waiter = this.queue.first) {
      const holdMs = this.holdMs(waiter.cost, now);
      if (holdMs > 0) sleepMs = holdMs;
      else if (this.needsLease(waiter.cost, now)) wanted = Math.max(this.queue.cost, waiter.cost);
      if (holdMs > 0 || wanted > 0) break;
      waiter.leaveQueue();
      waiter.onPermit(this.grant(waiter.cost, now));
    }
    const { fleet, quota } = this;
    if (fleet && quota)
      sleepMs = Math.min(sleepMs, fleet.exchange(wanted, this.queue.first?.cost ?? 0, this.used(now), quota));
    this.wakeIn(fleet && this.queue.size > 0 ? Math.min(sleepMs, LONGEST_SHARED_SLEEP_MS) : sleepMs, now);
  }

  private get quota(): Quota | undefined {
    return this.settings.limit === undefined ? undefined : (this.settings as Quota);
  }

  private isHopeless({ cost, givesUpAt, mayHurry }: Applicant, waitMs: number, now: number): boolean {
    return now + (mayHurry ? this.certainMs(cost, now) : waitMs) > givesUpAt;
  }

  private needsLease(cost: number, now: number): boolean {
    return this.fleet !== undefined && this.quota !== undefined && this.fleet.needsLease(cost, now);
  }

  private forecastBehind(attempts: number, costAhead: number, cost: number, now: number): number {
    const { limit = Infinity, windowMs } = this.settings;
    const fullWindowsAhead = Math.max(0, Math.ceil((costAhead + cost - ROUNDING) / limit) - 1);
    return Math.max(
      Math.max(this.pausedUntil - now, this.fleet?.forecastMs(now) ?? 0) + fullWindowsAhead * windowMs,
      this.windowWaitMs(costAhead + cost, cost, now),
      this.learned.forecastMs(attempts + 1, costAhead + cost, now),
    );
  }

  private holdMs(cost: number, now: number): number {
    return Math.max(this.pausedUntil - now, this.windowWaitMs(cost, cost, now), this.learned.holdMs(cost, now));
  }

  /** The time until `permits` more fit in the window, of which the last attempt takes `cost`. */
  private windowWaitMs(permits: number, cost: number, now: number): number {
    const { fleet, quota } = this;
    if (!quota) return 0;
    const all = this.heldCost + permits;
    return Math.max(this.window.waitMs(all, quota.limit, now), fleet?.shareMs(all, cost, quota, now) ?? 0);
  }

  private releaseHeld(permit: Permit, usedAt: number | undefined): void {
    this.heldCost = --this.held === 0 ? 0 : this.heldCost - permit.cost;
    this.fleet?.release(permit, usedAt);
  }

  private logStarts(): void {
    const now = this.clock.now();
    const permits = this.justStarted;
    this.justStarted = [];
    for (const permit of permits) {
      this.releaseHeld(permit, now);
      if (this.quota) this.window.add(permit.cost, now);
    }
    this.host.onUse();
    if (this.fleet) this.admit();
  }

  private pause(ms: number, now: number): void {
    const wasPaused = now < this.ownPauseUntil;
    if (now + ms <= this.ownPauseUntil) return;
    this.ownPauseUntil = now + ms;
    this.fleet?.link.pause(this.fleet.key, now + ms);
    this.host.onUse();
    if (!wasPaused) this.host.onPause(ms);
  }

  /** For when the limits have changed: it refuses at once those whose turn would now come too late. */
  private reviewQueue(): void {
    this.admit();
    const now = this.clock.now();
    if (now - this.reviewedAt < Math.floor(this.queue.size / WAITERS_REVIEWED_PER_MS)) return;
    this.reviewedAt = now;
    const { first } = this.queue;
    let attempts = 0;
    let cost = 0;
    for (const waiter of this.queue.toArray()) {
      const waitMs = this.forecastBehind(attempts, cost, waiter.cost, now);
      if ((waitMs > 0 && this.isHopeless(waiter, waitMs, now)) || waiter.cost > (this.settings.limit ?? Infinity)) {
        waiter.leaveQueue();
        waiter.onRefusal(waitMs);
      } else {
        attempts++;
        cost += waiter.cost;
      }
    }
    if (first !== this.queue.first) this.admit();
  }

  private wakeIn(ms: number, now: number): void {
    // A timer that is early does no harm.
    if (this.timer && ms < Infinity && this.timer.dueAt <= now + Math.ceil(ms)) return;
    this.timer?.cancel();
    this.timer = ms < Infinity ? this.host.timers.set(Math.min(Math.ceil(ms), MAX_DELAY_MS), this, now) : undefined;
  }
}
