import type { Permit } from '../permit.js';
import { MAX_PAUSE_MS } from './feedback.js';
import type { QuotaReport } from './quota-headers.js';

/** Resets are given in whole seconds, so two that are this close are the same. */
const RESET_PRECISION_MS = 1100;
/** After a reset one request finds out what came back. While it has no answer, the number doubles this often. */
const DOUBLING_MS = 200;
/** How many answers the price is averaged over, and how many it needs. */
const PRICE_MEMORY = 20;
const PRICE_SAMPLES = 4;
/** Requests differ in size, so room is left for this many more of the average. */
const SPARE_REQUESTS = 2;
/** A nearly full bucket resets within milliseconds, which says little of its window. */
const SHORTEST_MEMORY_MS = 1000;

export const probeDelayMs = (attempts: number): number => Math.log2(attempts) * DOUBLING_MS;

/** Follows one quota that the server reports, between its reports. */
export class ServerQuota {
  limit = 0;
  resetAt = -Infinity;

  private remaining = 0;
  private heardAt = -Infinity;
  private windowMs = 0;
  private refills: boolean;
  private readonly countsRequests: boolean;
  private readonly saidToRefill: boolean;
  /** The fullest that it has been since its last reset. */
  private peak = { remaining: -1, resetAt: -Infinity };
  /** Decaying sums of what the server took, and of the cost of the attempts that it took it for. */
  private readonly paid = { units: 0, cost: 0, attempts: 0 };

  constructor({ countsRequests, refills }: QuotaReport) {
    this.countsRequests = countsRequests;
    this.refills = this.saidToRefill = refills;
  }

  /** Whether it is known what an attempt takes from it. */
  get priced(): boolean {
    return this.countsRequests || this.paid.attempts >= PRICE_SAMPLES;
  }

  /** How long the server is taken to count a request. */
  get memoryMs(): number {
    return Math.max(this.windowMs, SHORTEST_MEMORY_MS);
  }

  level(now: number): number {
    if (now >= this.resetAt) return this.limit;
    return this.refills ? this.remaining + (now - this.heardAt) * this.refillPerMs : this.remaining;
  }

  /** Servers count a request as it arrives. A slow answer is of an earlier window if a whole quota has been let in since. */
  hasOutlived(report: QuotaReport, tookMs: number, letInSince: number): boolean {
    // A new limit is news however late it comes.
    if (!this.countsRequests || this.limitBy(report) !== this.limit) return false;
    return tookMs > report.resetMs && letInSince >= this.limit;
  }

  /** Whether it explains why the server turned this attempt away. */
  isShortFor({ cost }: Permit): boolean {
    return this.remaining < (this.countsRequests ? 1 : cost * this.price + this.spare);
  }

  hear(report: QuotaReport, permit: Permit, accepted: boolean, now: number): void {
    const isFirst = this.heardAt === -Infinity;
    const before = this.level(now);
    // Answers overtake each other, so one that was under way beside the last can only lower the level.
    const isNews = permit.startedAt >= this.heardAt || report.remaining <= before;
    const limit = this.limitBy(report);
    // The gap between the levels of two different quotas is no price.
    const isSameQuota = !isFirst && (report.limit === undefined || limit === this.limit);
    if (isSameQuota && accepted) this.notePrice(isNews ? before - report.remaining : 0, permit.cost);
    if (!isNews) return;
    const resetMs = Math.min(report.resetMs, MAX_PAUSE_MS);
    this.limit = limit;
    // A window that is not stated is measured anew each time, or one odd reset would stretch it for ever.
    const isSameWindow = now < this.resetAt && now + resetMs > this.resetAt - RESET_PRECISION_MS;
    this.windowMs = Math.min(report.windowMs ?? Math.max(isSameWindow ? this.windowMs : 0, resetMs), MAX_PAUSE_MS);
    if (this.saidToRefill) this.checkRefill(report.remaining, permit.startedAt, resetMs);
    const isSameReset = !this.refills && accepted && now < this.resetAt && report.remaining <= before;
    if (!isSameReset || now + resetMs < this.resetAt || now + resetMs > this.resetAt + RESET_PRECISION_MS) {
      this.resetAt = now + resetMs;
    }
    this.remaining = report.remaining;
    this.heardAt = now;
  }

  /** For an attempt that may have been counted, and brought no report. */
  charge({ cost }: Permit): void {
    this.remaining = Math.max(0, this.remaining - (this.countsRequests ? 1 : cost * this.price));
  }

  /** The least time until the server has room for these attempts. */
  forecastMs(attempts: number, cost: number, now: number): number {
    if (this.countsRequests) return this.waitFor(attempts, now);
    // Other clients' use inflates the price, and no call should be refused for that.
    return this.waitFor(Math.min(cost * Math.min(1, this.price), attempts * this.limit), now);
  }

  /** The time until they can be sent safely. An answer may shorten it. */
  holdMs(attempts: number, cost: number, now: number): number {
    if (!this.countsRequests) {
      const units = cost * this.price + this.spare;
      return this.waitFor(attempts > 1 ? units : Math.min(units, this.limit), now);
    }
    const waitMs = this.waitFor(attempts, now);
    if (waitMs > 0 || this.saidToRefill || now < this.resetAt || attempts <= this.remaining) return waitMs;
    // In a sliding window, a reset gives back only the oldest request.
    return Math.max(0, this.resetAt + probeDelayMs(attempts - this.remaining) - now);
  }

  private limitBy({ limit, remaining }: QuotaReport): number {
    return Math.max(limit ?? Math.max(this.limit, remaining + 1), remaining, 1);
  }

  private waitFor(units: number, now: number): number {
    const level = this.level(now);
    if (units <= level) return 0;
    const toResetMs = Math.max(0, this.resetAt - now);
    if (this.refills && toResetMs > 0 && this.refillPerMs > 0) return (units - level) / this.refillPerMs;
    const windows = Math.ceil((units - level) / this.limit);
    return toResetMs > 0 ? toResetMs + (windows - 1) * this.windowMs : windows * Math.max(this.windowMs, 1);
  }

  private get refillPerMs(): number {
    return (this.limit - this.remaining) / (this.resetAt - this.heardAt);
  }

  /** The server's units for each permit. */
  private get price(): number {
    return this.paid.cost > 0 ? Math.max(0, this.paid.units / this.paid.cost) : 0;
  }

  private get spare(): number {
    return (SPARE_REQUESTS * Math.max(0, this.paid.units)) / Math.max(1, this.paid.attempts);
  }

  private notePrice(units: number, cost: number): void {
    const { paid } = this;
    const kept = 1 - 1 / PRICE_MEMORY;
    paid.units = paid.units * kept + units;
    paid.cost = paid.cost * kept + cost;
    paid.attempts = paid.attempts * kept + 1;
  }

  /** Gateways put a bucket's headers on a fixed window. As a bucket drains its reset moves away, and a window's does not. */
  private checkRefill(remaining: number, sentAt: number, resetMs: number): void {
    const { peak, limit } = this;
    const resetAt = sentAt + resetMs;
    const drained = peak.remaining - remaining;
    if (drained < 0 || sentAt >= peak.resetAt) this.peak = { remaining, resetAt };
    else if (drained >= limit / 4)
      this.refills = resetAt - peak.resetAt > (resetMs * drained) / (limit - remaining) / 2;
  }
}
