import {
  type PolicyExecution,
  PolicyFailure,
  type PolicyRun,
  type PolicyStage,
  type PolicyWatcher,
  PRIORITIES,
  QueuedCall,
} from '../../core/contract.js';
import { Latency } from '../../support/latency.js';
import { accountOf, costOf } from './cost.js';
import { feedbackOf, SILENCE } from './learning/feedback.js';
import type { Limiter } from './limiter.js';
import type { Applicant, Permit } from './permit.js';
import { RateLimitedError } from './rate-limit.error.js';
import type { RateLimitWaitEvent } from './rate-limit.events.js';
import type { RateLimitSettings } from './rate-limit.options.js';
import type { RateLimitState } from './rate-limit.state.js';

/** The default `maxWaitMs`, unless the method's own deadline is longer. */
const DEFAULT_MAX_WAIT_MS = 30_000;
const STORE_GRACE_MS = 20;

/** Sends an attempt back from the body to the queue. It never reaches a caller. */
const LAPSED = new PolicyFailure(new Error('The permit lapsed'), { kind: 'local', final: true });

type Call = PolicyExecution<RateLimitState>;

/** One attempt's way through the stage. */
interface Passage {
  readonly limiter: Limiter;
  readonly call: Call;
  readonly cost: number;
  /** The method's, if no `limit` was set. */
  readonly latency: Latency | undefined;
  /** The end of its `maxWaitMs`. */
  readonly waitsUntil: number;
}

/** Not `call.now()`, which stands still while a call starts. The window needs the real time. */
const nowOf = (call: Call): number => call.runtime.clock.now();

export function rateLimitStage(settings: RateLimitSettings): PolicyStage<RateLimitState> {
  // The limit is read at each use, since it may be changed while a call waits.
  const { cost, maxWaitMs } = settings;
  const maxWaitOf = (call: Call): number => maxWaitMs ?? Math.max(DEFAULT_MAX_WAIT_MS, call.limitMs ?? 0);
  const latency = settings.limit === undefined ? new Latency() : undefined;

  function ask(call: Call, question: 'forecastMs' | 'certainMs' | 'readyInMs'): number {
    const { limit } = call.state.limiter.settings;
    try {
      const permits = costOf(call, cost, limit);
      return question === 'readyInMs' && limit !== undefined && call.values.wait
        ? call.state.batchShare.readyInMs(permits, limit, nowOf(call))
        : call.state.limiter[question](permits, nowOf(call), PRIORITIES.indexOf(call.priority));
    } catch {
      // The attempt need not wait to be told that its cost is wrong.
      return 0;
    }
  }

  return {
    run(call): void {
      const { limiter } = call.state;
      const { limit } = limiter.settings;
      const now = nowOf(call);
      const passage = { limiter, call, cost: costOf(call, cost, limit), latency, waitsUntil: now + maxWaitOf(call) };
      // An attempt pays once, however often it comes by.
      let permit = accountOf(call)?.paidFor === call.attemptNumber ? limiter.grant(0, now) : undefined;
      if (!call.values.wait) limiter.hurriedAt = now;
      else if (limit !== undefined) permit ??= call.state.batchShare.take(passage.cost);
      if (permit) call.proceed(new PermitHolder(passage, permit));
      else enter(passage, now);
    },

    wouldRefuse(call, delayMs): string | undefined {
      const waitMs = ask(call, latency && call.remainingMs < Infinity ? 'certainMs' : 'forecastMs');
      const isTooLate = waitMs - delayMs > maxWaitOf(call) || waitMs >= call.remainingMs;
      return waitMs > delayMs && isTooLate ? 'rate-limited' : undefined;
    },

    readyInMs: (call) => ask(call, 'readyInMs'),
  };
}

function enter(passage: Passage, now: number): void {
  const permit = passage.limiter.tryAcquire(passage.cost, now);
  if (permit) passage.call.proceed(new PermitHolder(passage, permit));
  else new QueuedAttempt(passage, now).join();
}

function refusal({ limiter, call, latency }: Passage, waitMs: number): PolicyFailure {
  const { limit, windowMs } = limiter.settings;
  const quota = limit === undefined ? 'the server’s quota' : `${limit} in ${windowMs} ms`;
  const rule = limiter.pausedUntil > nowOf(call) ? 'a pause that the server asked for' : quota;
  const why = `${rule}, with ${limiter.queued} queued and its turn at least ${waitMs} ms away`;
  return call.refusal(
    'rate-limited',
    call.explain(() => new RateLimitedError(call.dependency, waitMs), why),
    { paced: latency !== undefined },
  );
}

class PermitHolder implements PolicyWatcher {
  constructor(
    private readonly passage: Passage,
    private readonly permit: Permit,
  ) {}

  lastCheck(): PolicyFailure | undefined {
    const { limiter, call } = this.passage;
    return limiter.isValid(this.permit, nowOf(call)) ? undefined : LAPSED;
  }

  onAttempt(): void {
    const { limiter, call } = this.passage;
    limiter.start(this.permit, nowOf(call));
  }

  onValue(_value: unknown, run: PolicyRun): void {
    this.onEnd(undefined, run);
  }

  onFailure(failure: PolicyFailure, run: PolicyRun): PolicyFailure {
    this.onEnd(failure, run);
    // The server has made the refusal that was in doubt here.
    if (this.permit.isHurried && failure.outcome.kind === 'busy') return failure.with({ paced: true });
    if (failure !== LAPSED) return failure;
    run.takeOver();
    const { passage, permit } = this;
    const now = nowOf(passage.call);
    // The time in a bulkhead's queue was no wait for the quota.
    enter({ ...passage, waitsUntil: passage.waitsUntil + (now - permit.grantedAt) }, now);
    return failure;
  }

  onEnd(failure: PolicyFailure | undefined, run: PolicyRun): void {
    const { attempt } = run;
    const { limiter, call, latency } = this.passage;
    if (this.permit.state === 'over') return;
    const feedback = attempt ? feedbackOf(run, failure?.outcome) : SILENCE;
    if (attempt && (feedback.verdict === 'accepted' || failure?.outcome.expired))
      latency?.note(attempt.resultAt - attempt.startedAt);
    if (attempt && failure?.outcome.kind === 'cancelled') call.keep({ ...accountOf(call), paidFor: attempt.number });
    limiter.finish(this.permit, feedback, latency && call.method);
  }
}

class QueuedAttempt extends QueuedCall<RateLimitState> implements Applicant {
  readonly givesUpAt: number;
  readonly mayHurry: boolean;

  /** Granted, and not yet used. */
  private permit: Permit | undefined = undefined;
  private isInHurry = false;
  /** When it joined. */
  private readonly remainingMs: number;

  constructor(
    private readonly passage: Passage,
    private readonly since: number,
  ) {
    super(passage.call, passage.cost);
    const { remainingMs } = passage.call;
    // A permit that comes with the deadline is of no use.
    this.givesUpAt = Math.min(passage.waitsUntil, since + remainingMs - 1);
    this.mayHurry = passage.latency !== undefined && remainingMs < Infinity;
    this.remainingMs = remainingMs;
  }

  join(): void {
    const { limiter } = this.passage;
    const turnInMs = this.mayHurry ? limiter.forecastMs(this.cost, this.since, this.rank) : 0;
    limiter.enqueue(this, this.since);
    if (this.isQueued) this.wait(this.since, turnInMs);
  }

  onPermit(permit: Permit): void {
    this.permit = permit;
    this.goOn(() => {
      const waitedMs = permit.grantedAt - this.since;
      this.permit = undefined;
      this.call.emit<RateLimitWaitEvent>({ type: 'rate-limit-wait', waitedMs });
      this.call.proceed(new PermitHolder(this.passage, permit));
    });
  }

  onRefusal(waitMs: number): void {
    this.goOn(() => this.call.fail(refusal(this.passage, Math.ceil(waitMs))));
  }

  protected onWake(): void {
    const { limiter, call } = this.passage;
    // Its turn may be due at this very moment.
    limiter.admit();
    if (!this.isQueued) return;
    const now = nowOf(call);
    if (this.mayHurry && now < this.passage.waitsUntil) return this.wait(now, 0);
    // The time that the store takes to answer is no wait for the quota.
    if (limiter.askingFleet) return this.waitFor(STORE_GRACE_MS);
    limiter.withdraw(this);
    this.onRefusal(limiter.readyInMs(this.cost, now));
  }

  protected onLeft(): void {
    const { limiter } = this.passage;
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
      sleepMs = this.isInHurry ? limiter.hurry(this, this.call.method, now) : leftMs;
    }
    if (this.isQueued) this.waitFor(Math.max(0, Math.ceil(Math.min(sleepMs, waitsUntil - now))));
  }
}
