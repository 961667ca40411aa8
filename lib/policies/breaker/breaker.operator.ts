import type {
  EnclosingRun,
  MethodDeclaration,
  PolicyAttempt,
  PolicyExecution,
  PolicyFailure,
  PolicyRun,
  PolicyStage,
  PolicyWatcher,
  Verdict,
} from '../../core/contract.js';
import { askWhether } from '../../support/user-callback.js';
import { CircuitOpenError } from './breaker.error.js';
import type { Breaker } from './breaker.js';
import type { BreakerSettings } from './breaker.options.js';
import type { Circuit } from './circuit.js';
import { Follower, followingMs } from './follower.js';
import type { Reason } from './reason.js';
import type { Permit } from './states.js';

type IsFailure = BreakerSettings['isFailure'];

/** The verdict on the last call to the same dependency that was nested in an attempt. */
const nestedVerdicts = new WeakMap<PolicyAttempt, Verdict>();

export function breakerStage(
  { isFailure }: BreakerSettings,
  { idempotent = false }: MethodDeclaration,
): PolicyStage<Circuit> {
  return {
    traits: { countsFailures: true },

    run(call): void {
      const breaker = call.state.deciding;
      const around = call.enclosing<Trial>();
      const outer = around?.watcher.breaker === breaker ? around : undefined;
      // The outer call is the probe. Refusing a part of it would keep the circuit from ever closing.
      if (outer?.watcher.isProbe) return void call.proceed();
      const permit = breaker.admit(call.method);
      if (permit) call.proceed(new Trial(breaker, call.method, permit, outer, isFailure));
      else reconsider(call, idempotent, (late) => new Trial(breaker, call.method, late, outer, isFailure));
    },

    wouldRefuse({ state, attempt }, delayMs): string | undefined {
      const breaker = state.deciding;
      if (breaker.openForMs > delayMs || (delayMs === 0 && breaker.readyInMs > 0)) return 'circuit-open';
      return breaker.failsBeyond(attempt?.number ?? 1) ? 'failure-rate' : undefined;
    },

    readyInMs: ({ state }) => state.deciding.readyInMs,
  };
}

/** For a call that was not admitted. Calls that come together would all be lost for an outage that may be over. */
function reconsider(call: PolicyExecution<Circuit>, isIdempotent: boolean, trialOf: (permit: Permit) => Trial): void {
  const breaker = call.state.deciding;
  const use = (permit?: Permit): void => {
    if (permit) call.proceed(trialOf(permit));
    else call.fail(refuse(call.state.deciding, call));
  };
  const follows = (decide: (hasNews: boolean) => void): boolean => {
    const probe = breaker.probeOfSurge;
    const ms = probe ? followingMs(probe, call, isIdempotent) : 0;
    if (probe && ms > 0) new Follower(call, probe, decide).join(breaker.followers, ms);
    return ms > 0;
  };
  const isClosed = (): boolean => call.state.deciding.state === 'closed';
  const decideAtLast = (): void => use(isClosed() ? breaker.admit() : undefined);
  // A probe may end with no verdict, as when its caller leaves. One follower takes its place, but only once, or a
  // dependency that gives each a 429 would get them all.
  const decide = (hasNews: boolean): void => {
    if (!hasNews || call.state.deciding.forced || breaker.state !== 'half-open') return decideAtLast();
    const permit = breaker.admitAgain();
    if (permit || !follows(decideAtLast)) use(permit);
  };
  if (!breaker.isGuessing || call.runtime.shuttingDown || call.canGoElsewhere) use();
  else if (!follows(decide)) use(breaker.admitForSurge());
}

/** For a method with no `@CircuitBreaker`. An operator who opens its dependency's circuit means it too. */
export const forcedStage: PolicyStage<Circuit> = {
  run(call): void {
    const breaker = call.state.deciding;
    if (breaker.forced) call.fail(refuse(breaker, call));
    else call.proceed(forcedWatcher);
  },
  wouldRefuse: ({ state }) => (state.deciding.forced ? 'circuit-open' : undefined),
  readyInMs: ({ state }) => (state.deciding.forced ? Infinity : 0),
};

const forcedWatcher: PolicyWatcher<Circuit> = {
  lastCheck: ({ owner }) => (owner.state.deciding.forced ? refuse(owner.state.deciding, owner) : undefined),
};

function refuse(breaker: Breaker, call: PolicyExecution<unknown>): PolicyFailure {
  const { openMs, maxOpenMs } = breaker.settings;
  const retryAfterMs = breaker.forced ? (openMs ?? maxOpenMs) : breaker.openForMs;
  const { text, cause } = breaker.reason as Reason;
  return call.refusal(
    'circuit-open',
    call.explain(() => new CircuitOpenError(call.dependency, retryAfterMs), text, cause),
    { paced: breaker.isGuessing },
  );
}

/** Watches one admitted attempt and gives the breaker one verdict on it. */
class Trial implements PolicyWatcher {
  private judged = false;
  private answeredAt: number | undefined = undefined;

  constructor(
    readonly breaker: Breaker,
    private readonly method: string,
    private permit: Permit,
    private outer: EnclosingRun<Trial> | undefined,
    private readonly isFailure: IsFailure,
  ) {}

  get isProbe(): boolean {
    return this.permit.name === 'probe' && this.breaker.honours(this.permit);
  }

  /** The queue behind a circuit that has just opened must not drain into the failing dependency. */
  lastCheck({ owner }: PolicyRun<Circuit>): PolicyFailure | undefined {
    const { breaker } = this;
    // It is the whole dependency's, if that has been forced open meanwhile.
    if (owner.state.deciding.forced) return refuse(owner.state.deciding, owner);
    const permit = breaker.honours(this.permit) ? this.permit : breaker.admit(this.method);
    if (!permit) return refuse(breaker, owner);
    this.permit = permit;
    return undefined;
  }

  /** A stream is judged by how it ends, unless it is a probe, which every other call is waiting on. */
  onValue(_value: unknown, run: PolicyRun): void {
    if (run.attempt?.isStream && this.permit.name !== 'probe') this.answeredAt = run.owner.now();
    else this.judge(undefined, run);
  }

  onFailure(failure: PolicyFailure, run: PolicyRun): PolicyFailure {
    this.judge(failure, run);
    return failure;
  }

  onEnd(failure: PolicyFailure | undefined, run: PolicyRun): void {
    const readerLeft = this.answeredAt !== undefined && failure?.outcome.kind === 'cancelled';
    if (!this.judged) this.judge(readerLeft ? undefined : failure, run);
  }

  private judge(failure: PolicyFailure | undefined, run: PolicyRun): void {
    this.judged = true;
    const { attempt } = run;
    const now = attempt && !attempt.isStream ? attempt.resultAt : run.owner.now();
    const given = failure ? this.verdictOn(failure, run) : 'success';
    const { slowCallMs = Infinity } = this.breaker.settings;
    const wasSlow = attempt && (this.answeredAt ?? now) - attempt.startedAt > slowCallMs;
    const verdict = given === 'success' && wasSlow ? 'failure' : given;
    if (this.outer?.attempt) nestedVerdicts.set(this.outer.attempt, verdict);
    this.outer = undefined;
    // One request that passes through two methods of a dependency is one outcome.
    const counted = attempt && verdict === nestedVerdicts.get(attempt) && this.permit.name === 'closed';
    const hungForMs = attempt && failure?.outcome.expired ? now - attempt.startedAt : 0;
    if (verdict !== 'neutral') this.breaker.methods.note(this.method, verdict === 'failure', now, hungForMs);
    this.breaker.record(
      this.permit,
      counted ? 'neutral' : verdict,
      now,
      hungForMs,
      given === 'failure' ? failure : undefined,
    );
  }

  private verdictOn(failure: PolicyFailure, run: PolicyRun): Verdict {
    const verdict = run.verdictOn(failure);
    if (!this.isFailure || !run.wasFairTrial(failure)) return verdict;
    const failed = askWhether('isFailure', this.isFailure, failure.error, run.owner.instance);
    if (failed) return 'failure';
    return failed === false && verdict === 'failure' ? 'success' : verdict;
  }
}
