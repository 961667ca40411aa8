import type { PolicyHost } from '../../core/contract.js';
import type { TimerTarget } from '../../support/timers.js';
import { BatchShare } from './batch-share.js';
import { fleetLinks } from './fleet-link.js';
import { Limiter } from './limiter.js';
import type { RateLimitPauseEvent } from './rate-limit.events.js';
import type { RateLimitSettings } from './rate-limit.options.js';

/** A rate limit at one moment. */
export interface RateLimitSnapshot {
  /** The `limit` that was set, or else that of the server's tightest quota. Absent while neither is known. */
  readonly limit?: number;
  /** What is left of it. With a shared store, a `limit` that was set counts only this replica's attempts here. */
  readonly remaining?: number;
  /** The attempts per second that 429s have led to, where the server states no quota. */
  readonly learnedRate?: number;
  readonly queued: number;
  readonly pausedForMs: number;
}

/** A live view of a rate limit. */
export interface RateLimitHandle extends RateLimitSnapshot {
  /** Lifts a pause and forgets what was learned from the server. A dependency's reaches all of its keys. */
  reset(): void;
}

/** Every dependency and partition has one, so the limiter itself is made on first use. */
export class RateLimitState implements RateLimitHandle, TimerTarget {
  private made: Limiter | undefined = undefined;
  private share: BatchShare | undefined = undefined;
  private madeToObserve = false;
  private called = false;
  private retained = false;

  constructor(
    private settings: RateLimitSettings,
    private readonly host: PolicyHost<RateLimitState>,
  ) {}

  /** Whether the dependency has a limit, or has had a call that learns one. */
  get inUse(): boolean {
    return this.called || this.settings.limit !== undefined;
  }

  get limiter(): Limiter {
    return (this.made ??= this.makeLimiter());
  }

  get batchShare(): BatchShare {
    return (this.share ??= new BatchShare(this.limiter, this.host.runtime));
  }

  get limit(): number | undefined {
    return this.settings.limit ?? this.made?.learned.tightest(this.host.runtime.clock.now())?.limit;
  }

  get remaining(): number | undefined {
    const { limit } = this.settings;
    const now = this.host.runtime.clock.now();
    if (limit === undefined) return this.made?.learned.tightest(now)?.remaining;
    return Math.max(0, limit - (this.made?.used(now) ?? 0));
  }

  get learnedRate(): number | undefined {
    return this.made?.learned.perSecond;
  }

  get queued(): number {
    return this.made?.queued ?? 0;
  }

  get pausedForMs(): number {
    return Math.max(0, Math.ceil((this.made?.pausedUntil ?? -Infinity) - this.host.runtime.clock.now()));
  }

  reset(): void {
    this.made?.reset();
    for (const partition of this.host.partitions()) partition.reset();
  }

  configure(settings: RateLimitSettings): void {
    this.settings = settings;
    // One that observes has no link to the fleet, and no timer that keeps the process alive.
    if (this.made && this.madeToObserve !== this.host.observed) {
      this.made = this.makeLimiter();
      this.share = undefined;
    }
    this.made?.configure(settings);
  }

  snapshot(): RateLimitSnapshot | undefined {
    if (!this.inUse) return undefined;
    const { limit, remaining, learnedRate, queued, pausedForMs } = this;
    return {
      ...(limit !== undefined && { limit, remaining }),
      ...(learnedRate !== undefined && { learnedRate }),
      queued,
      pausedForMs,
    };
  }

  onTimer(): void {
    this.guardFromEviction();
  }

  /** Keeps an idle partition until its window is empty and its pause is over. One that was evicted would forget both. */
  private guardFromEviction(): void {
    const { host } = this;
    const leftMs = this.limiter.remembersUntil - host.runtime.clock.now();
    const mustStay = leftMs > 0;
    if (mustStay) host.runtime.backgroundTimers.set(Math.ceil(leftMs), this);
    if (this.retained === mustStay) return;
    this.retained = mustStay;
    if (mustStay) host.retain();
    else host.release();
  }

  private makeLimiter(): Limiter {
    const { host } = this;
    const { dependency, partition, runtime, whole = this } = host;
    const observed = (this.madeToObserve = host.observed);
    const link = observed ? undefined : fleetLinks.get(runtime);
    this.called = whole.called = true;
    return new Limiter(
      this.settings,
      {
        timers: observed ? runtime.backgroundTimers : runtime.timers,
        fleet: link && { link, key: JSON.stringify([dependency, partition]) },
        onPause: (ms) => host.emit<RateLimitPauseEvent>({ type: 'rate-limit-pause', ms }),
        onUse: (): void => {
          if (partition !== undefined && !this.retained) this.guardFromEviction();
        },
      },
      this.made,
    );
  }
}
