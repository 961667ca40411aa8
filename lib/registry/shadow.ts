import { noop, type Unsubscribable } from 'rxjs';
import { type Attempt, isAttempt } from '../core/attempt.js';
import { type Callable, CallRun, type Chain } from '../core/call-run.js';
import { chainOf, type PlannedStage } from '../core/chain.js';
import type { Execution } from '../core/execution.js';
import type { Interpreter } from '../core/interpreter.js';
import type { Method, Traits } from '../core/method.js';
import { type Failure, UNSUBSCRIBED } from '../core/outcome.js';
import { observableKind } from '../core/results/observable.js';
import type { ResultSink } from '../core/results/value-kind.js';
import type { Scope } from '../core/scope.js';
import type { PolicyRun, PolicyStage, PolicyWatcher } from '../core/stage.js';
import { scopeStorage } from '../core/storage.js';
import { logOf } from '../effects/index.js';
import { Replay } from './replay.js';

// All of `observe` mode. The real call runs with no policies, and a shadow of it goes through the real chain. The
// shadow's body only repeats what the real one did, as late as the shadow was kept waiting. The engine lets a shadow
// have one attempt, and does nothing for it that the outside world could see. So no policy knows that it is observing.

/** What a method's shadows are made from. */
export interface ShadowPlan {
  readonly stages: readonly PlannedStage[];
  readonly traits: Traits;
  /** The shadows of its dependency that are still running. They may outlast their real calls. */
  readonly running: Set<Unsubscribable>;
}

/** By real attempt, until that ends. */
const shadows = new WeakMap<object, Shadow>();

const shadowOf = (scope: Scope | undefined): Shadow | undefined => (isAttempt(scope) ? shadows.get(scope) : undefined);
const shadowBehind = ({ attempt }: PolicyRun): Shadow | undefined => shadowOf(attempt as Attempt | undefined);

/** The real call that one of a plan's `running` shadows follows, unless that has ended. */
export function realRunOf(shadow: Unsubscribable): CallRun | undefined {
  return ((shadow as CallRun).callable as Shadow).real.call.runner as CallRun | undefined;
}

/** The stage of a real call that gives it a shadow. */
export function shadowStage(plan: ShadowPlan): PolicyStage {
  const chain = chainOf([...plan.stages, { stage: lastStage }]);
  const watcher: PolicyWatcher = {
    onAttempt(attempt, run): void {
      const shadow = shadows.get(attempt) ?? new Shadow(attempt as Attempt, (run as Execution).root, plan, chain);
      shadows.set(attempt, shadow);
      shadow.start();
    },
    onValue: (value, run) => shadowBehind(run)?.onFirstValue(value, undefined),
    onFailure(failure, run): Failure {
      if (failure.returned) shadowBehind(run)?.onFirstValue(failure.error, failure);
      return failure;
    },
    onEnd: (failure, run) =>
      (run as Execution).root.parked ? shadowBehind(run)?.park() : shadowBehind(run)?.onEnd(failure),
  };
  return { run: (call) => void call.proceed(watcher) };
}

/** A result that has not reached the shadow's caller a moment later was taken over, as by a retry. */
function checkSoon({ attempt, owner }: PolicyRun): void {
  const { root } = owner as Execution;
  if (attempt) void Promise.resolve().then(() => (root.interpreter as Shadow).onResultPassed());
}

const lastWatcher: PolicyWatcher = {
  onValue: (_value, run) => checkSoon(run),
  onFailure: (failure, run) => (checkSoon(run), failure),
};

const lastStage: PolicyStage = { run: (call) => void call.proceed(lastWatcher) };

class Shadow implements Callable, Interpreter {
  readonly kind = observableKind;
  readonly method: Method;
  readonly rule: Interpreter['rule'];

  /** Not the run itself, which holds its caller's result. */
  private readonly realRun: Pick<CallRun, 'instance' | 'args' | 'states' | 'interpreter'>;
  private readonly outer: Shadow | undefined;
  private readonly replay: Replay;
  private run: CallRun;
  /** `ready` to start, as at first and when it is parked. It has `answered` once its caller has a value. */
  private state: 'ready' | 'running' | 'answered' | 'over' = 'ready';
  private returnedFailure: Failure | undefined = undefined;
  /** How the real attempt ended, once it has. */
  private ending: { readonly failure: Failure | undefined } | undefined = undefined;
  /** A nested call would have forbidden a retry. */
  private isFinal = false;

  constructor(
    readonly real: Attempt,
    { instance, args, states, interpreter }: CallRun,
    private readonly plan: ShadowPlan,
    private readonly chain: Chain,
  ) {
    const { method, enclosing } = real.call;
    this.realRun = { instance, args, states, interpreter };
    this.rule = interpreter.rule;
    this.outer = shadowOf(enclosing);
    this.replay = new Replay(real);
    this.method = {
      ...method,
      traits: plan.traits,
      timers: method.runtime.backgroundTimers,
      isShadow: true,
      warnOnce: (topic, message) => method.warnOnce(`observed ${topic}`, message),
    };
    this.run = this.newRun();
  }

  /** Again, for a real attempt that was parked until its first subscriber came. */
  start(): void {
    const { run, real, outer } = this;
    if (this.state !== 'ready') return;
    this.state = 'running';
    this.replay.follow();
    this.plan.running.add(run);
    const caller = {
      next: (): void => void (this.state = 'answered'),
      error: (error: unknown): void => this.onRunEnd(this.ending?.failure?.error === error),
      complete: (): void => this.onRunEnd(this.ending !== undefined && !this.ending.failure),
    };
    // A nested shadow borrows the slot, and has the deadline, of the shadow around it.
    real.call.resume(() => scopeStorage.run(outer?.replay.running ?? real.call.enclosing, () => run.start(caller)));
  }

  onFirstValue(value: unknown, failure: Failure | undefined): void {
    this.returnedFailure = failure;
    // A shadow that is behind must not keep a large result for a policy that would not look at it.
    this.replay.giveFirst(failure || this.plan.traits.readsValues ? value : undefined);
  }

  /** How the call would have gone on is not known. */
  onResultPassed(): void {
    if (this.state === 'running') this.onRunEnd(false);
  }

  onEnd(failure: Failure | undefined): void {
    const { real, replay } = this;
    this.ending = { failure };
    shadows.delete(real);
    // A batch that is done must not be followed by its shadows, waiting for hours.
    if (!replay.attempt && (real.values.wait || failure === UNSUBSCRIBED)) this.stop();
    replay.end((sink) => {
      if (failure === UNSUBSCRIBED) this.stop();
      if (failure && failure !== UNSUBSCRIBED) sink.error(failure);
      else sink.complete();
    });
  }

  prepare(run: CallRun): void {
    run.chain = this.chain;
    run.interpreter = this;
    run.states = this.realRun.states;
    if (run.states?.partition !== undefined) run.states.retain();
  }

  invoke(attempt: Attempt): void {
    attempt.log = logOf(this.real);
  }

  /** There is one real attempt, so any other, as of a fork that is detached, gets nothing. */
  readonly reader = (_result: unknown, sink: ResultSink): void =>
    this.replay.attempt ? sink.complete() : this.replay.playTo(sink);

  ofError(failure: unknown): Failure {
    return this.isFinal ? (failure as Failure).with({ final: true }) : (failure as Failure);
  }

  ofValue(): Failure | undefined {
    return this.returnedFailure && this.ofError(this.returnedFailure);
  }

  ofCancellation(failure: Failure): Failure {
    return this.realRun.interpreter.ofCancellation(failure, this.real);
  }

  /** The requests are the real call's. */
  readonly onSubscriberLeft = noop;

  mustSettle(): boolean {
    return false;
  }

  /** The code around the real call hears only of that call. */
  passUp({ outcome, error }: Failure): void {
    if (outcome.final && this.outer) this.outer.isFinal = true;
    if (outcome.kind === 'bug' && error !== this.ending?.failure?.error)
      warnOfFailure(this.real.call.method, 'a policy, or a function among its options,');
  }

  private newRun(): CallRun {
    const run = new CallRun(this, this.realRun.instance, this.realRun.args);
    run.call.log = logOf(this.real.call);
    return run;
  }

  /** If the policies would have changed the call's result, what the calls around it would have done is not known. */
  private onRunEnd(wasAsReal: boolean): void {
    this.stop();
    if (wasAsReal) return;
    for (let { outer } = this; outer?.replay.running; outer = outer.outer) outer.stop();
  }

  park(): void {
    if (this.run.closed) return;
    const wasAtBody = this.replay.park();
    this.stop();
    if (!wasAtBody) this.run = this.newRun();
    this.state = 'ready';
  }

  private stop(): void {
    this.state = 'over';
    this.plan.running.delete(this.run);
    this.run.unsubscribe();
  }
}

/** The error is left out, since it may quote the call's arguments. */
export function warnOfFailure(method: Method, culprit: string): void {
  method.warnOnce(culprit, `would fail in enforce mode: ${culprit} threw, or gave a value that cannot be used.`);
}
