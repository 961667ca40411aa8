import type { Permit } from '../permit.js';
import { type Feedback, MAX_PAUSE_MS } from './feedback.js';
import { Lockouts } from './lockouts.js';
import { Pace } from './pace.js';
import { MAX_QUOTAS, type QuotaReport } from './quota-headers.js';
import { probeDelayMs, ServerQuota } from './server-quota.js';
import { SlowStart } from './slow-start.js';

/** What the server has shown of its limits: the quotas in its headers, or else the rate at which it sends 429s. */
export class LearnedLimits {
  readonly lockouts = new Lockouts();

  /** Attempts that have a permit and no answer. The server's reports do not count them yet. */
  private readonly unanswered = new Set<Permit>();
  private cost = 0;
  /** When some of them were written off, if no later attempt has been answered. */
  private writtenOffAt = -Infinity;
  private granted = 0;
  private grantedByLast429 = 0;
  /** How long the latest answer took, if its window had ended by then. Writing off a younger attempt leaves no doubt. */
  private slowAnswerMs = 0;
  private readonly quotas = new Map<string, ServerQuota>();
  private pace = new Pace();
  private readonly slowStart = new SlowStart((permit, now) => this.pace.noteAccepted(permit, now));

  /** `guessing` is for a limiter that was given no numbers. Others follow only what the server states. */
  constructor(public guessing: boolean) {}

  /** The attempts per second that 429s have led to. */
  get perSecond(): number | undefined {
    return this.pace.active ? this.pace.rate * 1000 : undefined;
  }

  /** Whether the server has shown any sign of a limit. */
  get isInformed(): boolean {
    return this.quotas.size > 0 || this.pace.active;
  }

  /** The reported quota that has the smallest share left. */
  tightest(now: number): { limit: number; remaining: number } | undefined {
    return [...this.quotas.values()]
      .map((quota) => ({ limit: quota.limit, remaining: Math.floor(quota.level(now)) }))
      .sort((one, other) => one.remaining / one.limit - other.remaining / other.limit)[0];
  }

  /** The least time until the last of these further attempts could start. */
  forecastMs(attempts: number, cost: number, now: number): number {
    let waitMs = this.pace.waitMs(attempts, now);
    for (const quota of this.quotas.values()) {
      waitMs = Math.max(waitMs, quota.forecastMs(this.unanswered.size + attempts, this.cost + cost, now));
    }
    return waitMs;
  }

  /** The time until the quotas that the server reports have room for one more. */
  statedMs(cost: number, now: number): number {
    let waitMs = 0;
    for (const quota of this.quotas.values()) {
      if (now < quota.resetAt)
        waitMs = Math.max(
          waitMs,
          Math.min(quota.resetAt - now, quota.forecastMs(this.unanswered.size + 1, this.cost + cost, now)),
        );
    }
    return waitMs;
  }

  /** The time until one more may start, unless an answer comes first. */
  holdMs(cost: number, now: number): number {
    this.slowStart.age(now);
    if (this.pace.isStale(now)) this.forgetPace();
    let waitMs = this.pace.waitMs(1, now);
    let informed = this.isInformed;
    for (const quota of this.quotas.values()) {
      if (now >= quota.resetAt && quota.holdMs(this.unanswered.size + 1, this.cost + cost, now) > 0) {
        this.writeOff(now - quota.memoryMs, now);
      }
      waitMs = Math.max(waitMs, quota.holdMs(this.unanswered.size + 1, this.cost + cost, now));
      informed &&= quota.priced;
    }
    // The window may be longer than it seemed, so few go until one has found out.
    waitMs = Math.max(waitMs, this.writtenOffAt + probeDelayMs(this.unanswered.size + 1) - now);
    const { shutOut } = this.pace;
    return this.guessing && (shutOut || !informed) ? Math.max(waitMs, this.slowStart.waitMs(shutOut, now)) : waitMs;
  }

  take(permit: Permit): void {
    this.unanswered.add(permit);
    permit.order = ++this.granted;
    this.cost += permit.cost;
    // Charging it for a turn that it did not wait for would put every later call in a hurry too.
    if (!permit.isHurried) this.pace.take(permit.grantedAt);
    if (this.guessing) this.slowStart.add(permit);
  }

  /** For a permit that was not used. */
  giveBack(permit: Permit): void {
    this.discount(permit);
    permit.unlink();
  }

  /** Gives the time for which all callers should pause. */
  hear(permit: Permit, { verdict, quotas, retryAfterMs: asked }: Feedback, now: number): number {
    const accepted = verdict === 'accepted';
    const retryAfterMs = asked ? Math.min(asked, MAX_PAUSE_MS) : undefined;
    if (accepted) this.slowStart.noteLetIn(permit, now);
    this.giveBack(permit);
    if (quotas.length > 0 && permit.startedAt >= this.writtenOffAt) this.writtenOffAt = -Infinity;
    this.slowStart.age(now);
    for (const [name, quota] of this.quotas) {
      if (quotas.some((report) => report.name === name)) continue;
      if (now < quota.resetAt) quota.charge(permit);
      else if (accepted) this.quotas.delete(name);
    }
    let explained = false;
    const tookMs = now - permit.startedAt;
    if (verdict === 'throttled') this.grantedByLast429 = this.granted;
    const letInSince = this.granted - Math.max(permit.order, this.grantedByLast429);
    if (quotas.length > 0) this.slowAnswerMs = 0;
    for (const report of quotas) {
      const quota = this.quotaFor(report);
      if (accepted && quota?.hasOutlived(report, tookMs, letInSince)) {
        this.slowAnswerMs = tookMs;
        continue;
      }
      // Of two times to come back, Retry-After is the one to trust.
      const overruled = retryAfterMs !== undefined && !report.refills && report.remaining === 0;
      quota?.hear(overruled ? { ...report, resetMs: retryAfterMs } : report, permit, accepted, now);
      explained ||= quota !== undefined && quota.isShortFor(permit) && quota.resetAt > now;
    }
    if (this.guessing && verdict === 'throttled' && !explained) this.pace.noteThrottled(permit, retryAfterMs, now);
    return retryAfterMs ?? 0;
  }

  forget(): void {
    this.quotas.clear();
    this.forgetPace();
  }

  /** Attempts that hang, or that await a nested call, would otherwise keep out all whose answers could bring news. */
  private writeOff(startedBy: number, now: number): void {
    for (const permit of this.unanswered) {
      if (permit.grantedAt > startedBy) return;
      if (permit.state === 'held' || permit.startedAt > startedBy) continue;
      this.discount(permit);
      if (now - permit.startedAt >= this.slowAnswerMs) this.writtenOffAt = now;
    }
  }

  private discount(permit: Permit): void {
    if (this.unanswered.delete(permit)) this.cost = this.unanswered.size === 0 ? 0 : this.cost - permit.cost;
  }

  private forgetPace(): void {
    this.pace = new Pace();
    this.lockouts.clear();
    this.slowStart.restart();
  }

  private quotaFor(report: QuotaReport): ServerQuota | undefined {
    const { quotas } = this;
    if (!quotas.has(report.name) && quotas.size < MAX_QUOTAS) quotas.set(report.name, new ServerQuota(report));
    return quotas.get(report.name);
  }
}
