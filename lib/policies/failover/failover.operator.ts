import {
  type CallEventSource,
  isPolicyError,
  type PolicyAttempt,
  type PolicyExecution,
  PolicyFailure,
  type PolicyRun,
  type PolicyStage,
  type PolicyWatcher,
} from '../../core/contract.js';
import type { Timer } from '../../support/timers.js';
import { runCallback } from '../../support/user-callback.js';
import { AllTargetsFailedError } from './failover.error.js';
import { type FailoverSettings, targetsOf } from './failover.options.js';
import { Patience } from './patience.js';

/** A call moves on to its next target. */
export interface FailoverEvent extends CallEventSource {
  readonly type: 'failover';
  readonly from: string;
  readonly to: string;
  readonly error: unknown;
}

export interface FailoverState {
  targets: readonly string[] | undefined;
  readonly host: { readonly observed: boolean };
}

const OUT_OF_CREDIT = 402;

type Call = PolicyExecution<FailoverState>;

interface Plan extends Pick<FailoverSettings, 'when'> {
  readonly targets: readonly string[];
  readonly patience: Patience;
}

/** One pass over the targets. A hedge shares it with the attempt that it runs beside, and a retry begins another. */
interface Sweep {
  readonly left: string[];
  /** Those whose queues it has left, to come back if the others fail. */
  readonly passed: string[];
  readonly failed: { readonly target: string; readonly failure: PolicyFailure }[];
  running: number;
  hasCut: boolean;
  /** Where the method last ran. */
  reached: string | undefined;
}

export function failoverStage(settings: FailoverSettings): PolicyStage<FailoverState> {
  const plan = { targets: targetsOf(settings), when: settings.when, patience: new Patience() };
  return {
    traits: { repeats: true, choosesTargets: true },

    run(call): void {
      const kept = call.kept as Sweep | undefined;
      const sweep = kept?.running
        ? kept
        : {
            left: [...candidatesOf(call, plan)],
            passed: [],
            failed: [],
            running: 0,
            hasCut: false,
            reached: kept?.reached,
          };
      call.keep(sweep);
      new Visit(call, plan, sweep, sweep.left.shift() ?? sweep.reached ?? (plan.targets[0] as string)).start();
    },

    wouldRefuse(call, delayMs): string | undefined {
      const reasons = candidatesOf(call, plan).map((target) => call.wouldRefuse(delayMs, target));
      return reasons.every(Boolean) ? reasons[0] : undefined;
    },

    readyInMs: (call) => Math.min(...candidatesOf(call, plan).map((target) => call.readyInMs(target))),
  };
}

/** A key protects a write only where it was first sent. */
function candidatesOf(call: Call, { targets }: Plan): readonly string[] {
  const reached = (call.kept as Sweep | undefined)?.reached;
  return reached === undefined || call.mayChangeTarget ? targets : [reached];
}

/** A call's stay at one target. */
class Visit implements PolicyWatcher {
  private timer: Timer | undefined = undefined;

  constructor(
    private readonly call: Call,
    private readonly plan: Plan,
    private readonly sweep: Sweep,
    private readonly target: string,
  ) {}

  start(): void {
    const { call, sweep } = this;
    sweep.running++;
    const run = call.proceed(this, this.target);
    if (run.attempt || run.isOver || sweep.passed.includes(this.target)) return;
    // A wait for a slot may end at any moment, but the length of one for a quota is known.
    if (call.readyInMs(this.target) < Infinity) return this.leaveQueue(run, 'It is out of quota');
    const waitMs = Math.ceil(this.patienceMs() / 2);
    if (waitMs < Infinity)
      this.timer = call.after(waitMs, () => this.leaveQueue(run, `It had no slot for ${waitMs} ms`));
  }

  canGoElsewhere(): boolean {
    const { call, sweep } = this;
    return call.mayChangeTarget && sweep.left.some((other) => !call.wouldRefuse(0, other));
  }

  onAttempt(attempt: PolicyAttempt, run: PolicyRun): void {
    const { call, sweep } = this;
    const ms = this.patienceMs();
    sweep.reached = this.target;
    this.timer?.cancel();
    if (ms === Infinity) return;
    // Work that could not go on elsewhere is best left to finish, and a limit that the user gave to attempts stands.
    const holds = (): boolean =>
      sweep.left.some((other) => !call.wouldRefuse(0, other)) &&
      run.isReplaceable &&
      attempt.allowedMs >= (call.limitMs ?? 0);
    const onExpiry = (): void => void (sweep.hasCut = true);
    this.timer = call.setAlarm({ ms, name: 'the target’s share of the deadline', holds, onExpiry }, attempt);
  }

  onValue(_value: unknown, { attempt }: PolicyRun): void {
    this.timer?.cancel();
    if (attempt) this.plan.patience.noteAnswer(this.target, attempt.resultAt - attempt.startedAt);
  }

  onFailure(failure: PolicyFailure, run: PolicyRun): PolicyFailure {
    const { call, sweep, target } = this;
    const { expired } = failure.outcome;
    if (call.cancellation && expired && run.wasFairTrial(failure))
      this.plan.patience.noteTimeout(sweep.hasCut, call.now() - call.startedAt);
    if (!this.isOfTarget(failure, run)) return failure;
    if (sweep.left.length > 0) {
      if (!call.cancellation) this.moveOn(failure, run);
      return failure;
    }
    sweep.failed.push({ target, failure });
    if (sweep.failed.length < this.plan.targets.length || sweep.failed.length === 1) return failure;
    run.discard(failure);
    return failureOfAll(call, sweep);
  }

  onEnd(): void {
    this.timer?.cancel();
    this.sweep.running--;
  }

  private leaveQueue(run: PolicyRun, why: string): void {
    const { call, sweep, target } = this;
    if (!call.mayChangeTarget || !sweep.left.some((other) => call.readyInMs(other) === 0)) return;
    sweep.passed.push(target);
    sweep.left.push(target);
    this.moveOn(new PolicyFailure(new Error(why), { kind: 'local' }), run);
  }

  /** A caller's header does not count, or anyone could open a circuit by sending short deadlines. */
  private patienceMs(): number {
    const { call } = this;
    const inheritedMs = call.deadline?.source === 'caller' ? Infinity : call.remainingMs;
    const timeMs = call.limitMs === undefined ? inheritedMs : call.startedAt + call.limitMs - call.now();
    return timeMs > 0 && timeMs < Infinity ? this.plan.patience.forMs(this.target, this.sweep.left, timeMs) : Infinity;
  }

  /** Whether another target might do better. */
  private isOfTarget({ error, outcome }: PolicyFailure, run: PolicyRun): boolean {
    const { when } = this.plan;
    const { kind, status, expired } = outcome;
    if (kind === 'cancelled' || (expired && !run.attempt)) return false;
    const isChosen =
      when && run.attempt && runCallback('The failover’s when', () => when.call(this.call.instance, error), when);
    return isChosen ?? (kind !== 'bug' && (kind !== 'answered' || status === OUT_OF_CREDIT));
  }

  /** Takes the run over, unless that could do a write twice. */
  private moveOn(failure: PolicyFailure, run: PolicyRun): void {
    const { call, plan, sweep, target: from } = this;
    const repeat = run.attempt && call.planRepeat(failure);
    if (repeat?.hazard || !call.mayChangeTarget) return;
    const to = sweep.left.shift() as string;
    const go = (): void => {
      call.emit<FailoverEvent>({ type: 'failover', from, to, error: failure.error });
      // The real call has been to one target only.
      if (call.state.host.observed) return call.fail(failure);
      if (!sweep.left.includes(from)) sweep.failed.push({ target: from, failure });
      run.discard(failure);
      new Visit(call, plan, sweep, to).start();
    };
    run.takeOver();
    if (repeat) repeat.whenSafe(call, (hazard) => (hazard ? call.fail(failure) : call.resume(go)));
    else call.resume(go);
  }
}

/** It means what the last real failure does, so that a retry or a fallback judges it as it would that one. */
function failureOfAll(call: Call, { failed }: Sweep): PolicyFailure {
  const { failure: telling } =
    failed.findLast(({ failure }) => failure.outcome.kind !== 'local') ?? (failed[0] as Sweep['failed'][0]);
  const failures = failed.map(({ target, failure }) => ({ target, error: failure.asCause }));
  const list = failed.map(({ target, failure }) => `${JSON.stringify(target)} ${describe(failure)}`).join(', ');
  const error = call.explain(() => new AllTargetsFailedError(call.dependency, failures), list, telling.asCause);
  const { outcome } = telling;
  // Being out of credit everywhere is an outage, which a fallback should cover.
  return new PolicyFailure(error, outcome.kind === 'answered' ? { ...outcome, kind: 'busy', final: true } : outcome);
}

/** Never its message, which may hold a secret. */
function describe({ error, outcome: { status, kind } }: PolicyFailure): string {
  if (isPolicyError(error)) return error.code;
  const { code, cause } = Object(error) as { code?: unknown; cause?: { code?: unknown } };
  const word = [code, cause?.code].find((one) => typeof one === 'string' && /^\w{1,40}$/.test(one));
  return [status, word].filter(Boolean).join(' ') || kind;
}
