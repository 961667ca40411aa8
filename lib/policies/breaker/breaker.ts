import { type PolicyFailure, type Verdict, WaitQueue } from '../../core/contract.js';
import { OutcomeWindow, type Tally } from '../../support/outcome-window.js';
import type { Clock } from '../../support/clock.js';
import type { CircuitState } from './breaker.events.js';
import type { BreakerSettings } from './breaker.options.js';
import type { Follower, Leader } from './follower.js';
import { FailureRun, isOverThreshold, MethodRuns } from './opening.js';
import { type CircuitOpening, Reason } from './reason.js';
import { closed, type HalfOpen, halfOpenAfter, type Permit, type Probe, type State } from './states.js';
import { Surge } from './surge.js';
import { afterFailedProbe, hasNoNumbers, type Outage, probePatienceMs, type Traffic, waitMs } from './waiting.js';

/** Counts that only grow. `asked` is the calls that found the circuit not closed. */
export type Totals = Record<'calls' | 'failures' | 'asked' | 'failedProbes', number>;

const OPEN_JITTER = 0.1;

/** A circuit breaker. Its state is worked out from the clock when read, so an idle one has no timer. */
export class Breaker {
  /** What a fleet reads in the background. */
  readonly totals: Totals = { calls: 0, failures: 0, asked: 0, failedProbes: 0 };
  /** Set by a fleet, whose replicas take turns to probe. */
  mayProbe: (() => boolean) | undefined = undefined;

  /** It is told of each verdict that `record` is. */
  readonly methods = new MethodRuns();

  /** The calls that wait for a probe's verdict. */
  readonly followers = new WaitQueue<Follower>();

  /** Why it is not closed. */
  reason: Reason | undefined = undefined;

  private current: State = closed();
  private window: OutcomeWindow;
  /** It outlasts an opening, which is how a dependency that only fails often comes to be known as such. */
  private run = new FailureRun();
  private surge = new Surge(0);
  /** The latest, until its verdict. */
  private probe: Probe | undefined = undefined;
  /** When it last opened or had a call while not closed. */
  private askedAt = 0;

  constructor(
    public settings: BreakerSettings,
    private readonly clock: Clock,
    private readonly onChange: (from: CircuitState, to: CircuitState) => void,
  ) {
    this.window = new OutcomeWindow(settings);
  }

  get state(): CircuitState {
    return this.advance().name;
  }

  get forced(): boolean {
    return this.current.name === 'open' && this.current.until === Infinity;
  }

  /** Milliseconds until a probe is admitted: 0 unless open, and `Infinity` if forced open. */
  get openForMs(): number {
    return this.current.name === 'open' ? Math.max(0, this.current.until - this.clock.now()) : 0;
  }

  /** The same for a caller who can wait: `Infinity` while the probes that are running hold every place. */
  get readyInMs(): number {
    const state = this.advance();
    if (state.name !== 'half-open') return this.openForMs;
    return this.hasPlaceForProbe(state, this.clock.now()) ? 0 : Infinity;
  }

  /** No one has told it how to refuse. */
  get isGuessing(): boolean {
    return hasNoNumbers(this.settings) && !this.forced;
  }

  get opening(): CircuitOpening | undefined {
    return this.reason?.view(this.clock.now(), this.openForMs);
  }

  get tally(): Tally {
    return this.window.tally(this.clock.now());
  }

  /** The length of an unbroken run of failures that has lasted, while the circuit is closed. */
  get failuresInARow(): number {
    return this.current.name === 'closed' && this.run.hasLasted ? this.run.length : 0;
  }

  /**
   * Whether other calls are failing too, and none succeeds. A quiet replica takes long to see enough failures to open,
   * and its retries would meanwhile multiply the load of an outage.
   */
  failsBeyond(ownFailures: number): boolean {
    return this.settings.weighsEvidence && this.run.hasLasted && this.run.isBeyondChance(ownFailures + 1);
  }

  /** The running probe that the latest call came together with. */
  get probeOfSurge(): Leader | undefined {
    return this.surge.hasProbe ? this.probe : undefined;
  }

  /** Each permit must be given to `record`, once. */
  admit(method?: string): Permit | undefined {
    const state = this.advance();
    if (state.name === 'closed') {
      state.pending++;
      return state;
    }
    this.totals.asked++;
    const now = this.clock.now();
    this.surge.noteCall(now);
    // After a lull, the outage may be long over, and one bad item at the head of a fan-out would keep it going.
    if (state.name === 'half-open')
      state.isStale ||= hasNoNumbers(this.settings) && now - this.askedAt > this.settings.maxOpenMs;
    this.askedAt = now;
    if (method !== undefined && this.spares(method))
      return { name: 'probe', halfOpen: halfOpenAfter(state.outage), startedAt: now };
    return this.admitAgain();
  }

  /** For a call that `admit` has counted already. */
  admitAgain(): Permit | undefined {
    const { current } = this;
    if (current.name === 'closed') return this.admit();
    const hasPlace =
      current.name === 'half-open' && (current.isStale || this.hasPlaceForProbe(current, this.clock.now()));
    return hasPlace ? this.admitProbe(current.outage) : undefined;
  }

  /** For a call that `admit` has just turned down. */
  admitForSurge(): Permit | undefined {
    const { current, surge } = this;
    return current.name !== 'closed' && surge.needsProbe ? this.admitProbe(current.outage) : undefined;
  }

  /** Those of one probe, or else all. */
  wakeFollowers(leader?: Leader): void {
    if (!leader || leader === this.probe) this.probe = undefined;
    for (const follower of this.followers.toArray()) if (!leader || follower.leader === leader) follower.onNews();
  }

  /** Whether the circuit is still as it was when it gave the permit. */
  honours(permit: Permit): boolean {
    return this.current === (permit.name === 'probe' ? permit.halfOpen : permit);
  }

  /** `hungForMs` is for an attempt that timed out. A verdict of failure with no `failure` is a call that was too slow. */
  record(permit: Permit, verdict: Verdict, now: number, hungForMs = 0, failure?: PolicyFailure): void {
    const cause = failure ?? 'slow';
    if (permit.name === 'probe') return this.recordProbe(permit, verdict, now, cause);
    permit.pending--;
    if (verdict === 'neutral' || !this.honours(permit)) return;
    this.window.record(verdict === 'failure', now);
    this.totals.calls++;
    if (verdict === 'success') return this.run.noteSuccess(now);
    this.totals.failures++;
    this.run.noteFailure(now, hungForMs);
    // Errors often come back sooner than answers, so pending attempts may succeed. After a timeout they may all be hanging.
    if (!this.shouldOpen(now, hungForMs > 0 ? 0 : permit.pending)) return;
    this.reason = this.reasonNow('failures', cause);
    this.askedAt = now;
    this.trip({ since: this.run.since, doublings: 0 }, now);
  }

  forceOpen(): void {
    if (!this.forced) this.reason = this.reasonNow('operator');
    this.become({ name: 'open', until: Infinity, outage: { since: this.clock.now(), doublings: 0 } });
    this.wakeFollowers();
  }

  /** For a fleet. A circuit that has opened by itself keeps its own reason. */
  openUntil(until: number, outage: Outage): void {
    if (!this.reason || this.forced) this.reason = this.reasonNow('fleet');
    this.askedAt = this.clock.now();
    this.become({ name: 'open', until, outage });
  }

  reset(): void {
    this.run = new FailureRun();
    this.close();
  }

  /** Keeps the state, and keeps the counts unless the window itself changes. */
  configure(settings: BreakerSettings): void {
    this.settings = settings;
    if (!this.window.hasShape(settings)) this.window = new OutcomeWindow(settings);
  }

  private get traffic(): Traffic {
    return { inOutage: this.surge.calls, ever: this.totals.calls + this.totals.asked };
  }

  private close(): void {
    this.reason = undefined;
    this.run.end();
    this.window = new OutcomeWindow(this.settings);
    this.become(closed());
    this.wakeFollowers();
  }

  private reasonNow(by: CircuitOpening['by'], failure?: PolicyFailure | 'slow'): Reason {
    const inARow = this.current.name === 'closed' ? this.run.length : 0;
    return new Reason(by, this.clock.now(), { ...this.tally, inARow }, failure);
  }

  /** `mayYetSucceed` attempts are still running, and are counted as successes. */
  private shouldOpen(now: number, mayYetSucceed: number): boolean {
    const { settings, run } = this;
    const { calls, failures } = this.window.tally(now);
    if (!settings.weighsEvidence) return isOverThreshold({ calls, failures }, settings);
    if (!run.isBeyondChance(settings.minCalls) || run.length <= mayYetSucceed) return false;
    return run.hasLasted || isOverThreshold({ calls: calls + mayYetSucceed, failures }, settings);
  }

  private advance(): State {
    const state = this.current;
    if (state.name === 'open' && this.clock.now() >= state.until) this.become(halfOpenAfter(state.outage));
    return this.current;
  }

  /** The failures were those of other methods, which may be broken alone. So its calls are probes, outside the wait. */
  private spares(method: string): boolean {
    return this.reason?.by === 'failures' && hasNoNumbers(this.settings) && this.methods.seemsWell(method);
  }

  private hasPlaceForProbe(halfOpen: HalfOpen, now: number): boolean {
    // A probe that hangs gives up its place, or the circuit would stay half-open for ever.
    const patienceMs = probePatienceMs(halfOpen.outage, now, this.settings, this.traffic);
    for (const probe of halfOpen.running) if (now - probe.startedAt >= patienceMs) halfOpen.running.delete(probe);
    return halfOpen.running.size < Math.max(1, this.settings.probes - halfOpen.successes);
  }

  private admitProbe(outage: Outage): Probe | undefined {
    if (this.mayProbe?.() === false) return undefined;
    const halfOpen = this.current.name === 'half-open' ? this.current : halfOpenAfter(outage);
    const probe = (this.probe = { name: 'probe', halfOpen, startedAt: this.clock.now() });
    halfOpen.running.add(probe);
    this.surge.noteProbe();
    this.become(halfOpen);
    return probe;
  }

  private recordProbe(probe: Probe, verdict: Verdict, now: number, failure: PolicyFailure | 'slow'): void {
    const { halfOpen } = probe;
    halfOpen.running.delete(probe);
    this.wakeFollowers(probe);

    if (verdict === 'failure' && this.honours(probe)) {
      this.totals.failedProbes++;
      this.run.extend();
      this.reason = this.reason?.afterProbe(failure);
      this.trip(afterFailedProbe(halfOpen.outage, this.settings), now);
    }
    if (verdict === 'success' && this.stillCounts(probe) && ++halfOpen.successes >= this.settings.probes) this.close();
  }

  /** Short waits let slow probes overlap, and the timeout of an old one must not silence the success of a newer one. */
  private stillCounts(probe: Probe): boolean {
    const { current, settings } = this;
    if (this.honours(probe)) return true;
    if (current.name === 'closed' || this.forced || settings.openMs !== undefined || settings.probes > 1) return false;
    return probe.startedAt > current.outage.since;
  }

  private trip(outage: Outage, now: number): void {
    const jitter = 1 + OPEN_JITTER * this.clock.random();
    this.become({ name: 'open', until: now + waitMs(outage, now, this.settings, this.traffic) * jitter, outage });
  }

  private become(state: State): void {
    const from = this.current.name;
    this.current = state;
    if (from === 'closed') this.surge = new Surge(this.clock.now());
    if (from !== state.name) this.onChange(from, state.name);
  }
}
