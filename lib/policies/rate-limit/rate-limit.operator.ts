import type { Unsubscribable } from 'rxjs';
import type { Call } from '../../core/call.js';
import { raise } from '../../core/errors.js';
import type { Attachment, Execution } from '../../core/execution.js';
import { Failure } from '../../core/outcome.js';
import type { Stage } from '../../core/policy.js';
import { Relay, type Watcher } from '../../core/relay.js';
import { type Downstream, type Next, onSubscribe } from '../../core/source.js';
import { Latency } from '../../support/latency.js';
import type { Timer, TimerTarget } from '../../support/timers.js';
import { costOf } from './cost.js';
import { feedbackOf, SILENCE } from './learning/feedback.js';
import type { Limiter } from './limiter.js';
import { type Permit, Waiter } from './permit.js';
import { RateLimitedError } from './rate-limit.error.js';
import type { RateLimitWaitEvent } from './rate-limit.events.js';
import type { RateLimitSettings } from './rate-limit.options.js';

/** The default `maxWaitMs`, unless the method's own deadline is longer. */
const DEFAULT_MAX_WAIT_MS = 30_000;
const STORE_GRACE_MS = 20;

/** Sends an attempt back from the body to the queue. It never reaches a caller. */
const LAPSED = new Failure(new Error('The permit lapsed'), { kind: 'local', final: true });

/** One attempt's way through the stage. */
interface Passage {
  readonly limiter: Limiter;
  readonly execution: Execution;
  readonly next: Next;
  readonly downstream: Downstream;
  readonly cost: number;
  /** The method's, if no `limit` was set. */
  readonly latency: Latency | undefined;
  /** The end of its `maxWaitMs`. */
  readonly waitsUntil: number;
}

/** Not `call.now()`, which stands still while a call starts. The window needs the real time. */
const nowOf = (call: Call): number => call.method.runtime.clock.now();

export function rateLimitStage(limiterOf: (execution: Execution) => Limiter, settings: RateLimitSettings): Stage {
  const { cost, maxWaitMs, limit } = settings;
  const maxWaitOf = (call: Call): number => maxWaitMs ?? Math.max(DEFAULT_MAX_WAIT_MS, call.limit?.ms ?? 0);
  const latency = limit === undefined ? new Latency() : undefined;
  const holderOf = (execution: Execution): PermitHolder | undefined => execution.attached(limiterOf(execution));

  function ask(execution: Execution, question: 'forecastMs' | 'certainMs' | 'readyInMs'): number {
    try {
      return limiterOf(execution)[question](costOf(execution.call, cost, limit), nowOf(execution.call));
    } catch {
      // The attempt need not wait to be told that its cost is wrong.
      return 0;
    }
  }

  return {
    operator: (next) =>
      onSubscribe((execution, downstream) => {
        const { call } = execution;
        const limiter = limiterOf(execution);
        const permits = costOf(call, cost, limit);
        const now = nowOf(call);
        const passage = {
          limiter,
          execution,
          next,
          downstream,
          cost: permits,
          latency,
          waitsUntil: now + maxWaitOf(call),
        };
        // An attempt that was parked for its first subscriber comes by twice, and has paid.
        if (call.lastAttempt?.parked) new PermitHolder(passage, limiter.grant(0, now)).run();
        else enter(passage, now);
      }),

    wouldRefuse(execution, delayMs): string | undefined {
      const waitMs = ask(execution, latency && execution.remainingMs < Infinity ? 'certainMs' : 'forecastMs');
      const isTooLate = waitMs - delayMs > maxWaitOf(execution.call) || waitMs >= execution.remainingMs;
      return waitMs > delayMs && isTooLate ? 'rate-limited' : undefined;
    },

    readyInMs: (execution) => ask(execution, 'readyInMs'),
    refuseAttempt: (execution) => (execution.call.starting ? undefined : holderOf(execution)?.check()),
    beforeAttempt: (_attempt, execution) => holderOf(execution)?.start(),
  };
}

function enter(passage: Passage, now: number): void {
  const permit = passage.limiter.tryAcquire(passage.cost, now);
  if (permit) new PermitHolder(passage, permit).run();
  else new QueuedAttempt(passage, now).join();
}

function refusal({ limiter, execution }: Passage, waitMs: number): Failure {
  const { call } = execution;
  const { limit, windowMs } = limiter.settings;
  const quota = limit === undefined ? 'the server’s quota' : `${limit} in ${windowMs} ms`;
  const rule = limiter.pausedUntil > nowOf(call) ? 'a pause that the server asked for' : quota;
  const why = `${rule}, with ${limiter.queued} queued and its turn at least ${waitMs} ms away`;
  return execution.refuse(
    'rate-limited',
    raise(() => new RateLimitedError(call.method.dependency, waitMs), call.explain(why)),
  );
}

class PermitHolder implements Watcher, Attachment {
  readonly inForce = false;
  readonly owner: Limiter;
  private readonly execution: Execution;

  constructor(
    private readonly passage: Passage,
    private readonly permit: Permit,
  ) {
    this.owner = passage.limiter;
    this.execution = passage.execution.fork(this);
  }

  run(): void {
    new Relay(this.passage.downstream, this.execution, this).connect(this.passage.next);
  }

  check(): Failure | undefined {
    return this.owner.isValid(this.permit, nowOf(this.execution.call)) ? undefined : LAPSED;
  }

  start(): void {
    this.owner.start(this.permit, nowOf(this.execution.call));
  }

  onValue(): void {
    this.onEnd(undefined);
  }

  onFailure(failure: Failure, relay: Relay): Failure {
    this.onEnd(failure);
    if (failure !== LAPSED) return failure;
    relay.takeOver();
    const { passage, permit } = this;
    const now = nowOf(this.execution.call);
    // The time in a bulkhead's queue was no wait for the quota.
    enter({ ...passage, waitsUntil: passage.waitsUntil + (now - permit.grantedAt) }, now);
    return failure;
  }

  onEnd(failure: Failure | undefined): void {
    const { attempt } = this.execution;
    if (this.permit.state === 'over') return;
    const feedback = attempt ? feedbackOf(attempt, failure?.outcome) : SILENCE;
    if (attempt && (feedback.verdict === 'accepted' || failure?.outcome.expired))
      this.passage.latency?.note(attempt.resultAt - attempt.startedAt);
    this.owner.finish(this.permit, feedback);
  }
}

class QueuedAttempt extends Waiter implements TimerTarget, Unsubscribable {
  private timer: Timer | undefined = undefined;
  /** Granted, and not yet used. */
  private permit: Permit | undefined = undefined;
  private left = false;
  private isInHurry = false;
  /** When it joined. */
  private readonly remainingMs: number;

  constructor(
    private readonly passage: Passage,
    private readonly since: number,
  ) {
    const { remainingMs } = passage.execution;
    // A permit that comes with the deadline is of no use.
    const givesUpAt = Math.min(passage.waitsUntil, since + remainingMs - 1);
    super(passage.cost, givesUpAt, passage.latency !== undefined && remainingMs < Infinity);
    this.remainingMs = remainingMs;
  }

  join(): void {
    const { limiter, downstream } = this.passage;
    const turnInMs = this.mayHurry ? limiter.forecastMs(this.cost, this.since) : 0;
    limiter.enqueue(this, this.since);
    if (this.list) this.wait(this.since, turnInMs);
    downstream.add(this);
  }

  onPermit(permit: Permit): void {
    this.permit = permit;
    this.leaveWith(() => {
      const waitedMs = permit.grantedAt - this.since;
      this.permit = undefined;
      this.passage.execution.emit<RateLimitWaitEvent>({ type: 'rate-limit-wait', waitedMs });
      new PermitHolder(this.passage, permit).run();
    });
  }

  onRefusal(waitMs: number): void {
    this.leaveWith(() => this.passage.downstream.error(refusal(this.passage, Math.ceil(waitMs))));
  }

  onTimer(): void {
    const { limiter, execution } = this.passage;
    // Its turn may be due at this very moment.
    limiter.admit();
    if (!this.list) return;
    const now = nowOf(execution.call);
    if (this.mayHurry && now < this.passage.waitsUntil) return this.wait(now, 0);
    // The time that the store takes to answer is no wait for the quota.
    if (limiter.askingFleet) return this.wakeIn(STORE_GRACE_MS);
    limiter.withdraw(this);
    this.onRefusal(limiter.readyInMs(this.cost, now));
  }

  unsubscribe(): void {
    const { limiter } = this.passage;
    this.left = true;
    this.timer?.cancel();
    limiter.withdraw(this);
    if (this.permit) limiter.finish(this.permit, SILENCE);
  }

  /** An attempt that would miss its deadline by waiting for an estimate is sent, and the server decides. */
  private wait(now: number, turnInMs: number): void {
    const { limiter, latency, waitsUntil } = this.passage;
    let sleepMs = Infinity;
    if (latency && this.mayHurry) {
      const isInformed = limiter.learned.isInformed || limiter.pausedUntil > now;
      const patienceMs = isInformed ? latency.spareMs(this.remainingMs) : latency.patienceMs(this.remainingMs);
      const leftMs = Math.floor(this.since + patienceMs - now);
      this.isInHurry ||= leftMs <= turnInMs;
      sleepMs = this.isInHurry ? limiter.hurry(this, now) : leftMs;
    }
    if (this.list) this.wakeIn(Math.max(0, Math.ceil(Math.min(sleepMs, waitsUntil - now))));
  }

  private wakeIn(ms: number): void {
    this.timer = this.passage.execution.call.method.timers.set(ms, this);
  }

  /** On a fresh stack, and in the caller's own context. */
  private leaveWith(work: () => void): void {
    this.timer?.cancel();
    void Promise.resolve().then(() => this.left || this.passage.execution.call.resume(work));
  }
}
