import { noop } from 'rxjs';
import { type Attempt, isAttempt } from '../core/attempt.js';
import { Call } from '../core/call.js';
import { CallRun } from '../core/call-run.js';
import type { Chain } from '../core/chain.js';
import type { Callable, Interpreter, Method } from '../core/method.js';
import { type Failure, UNSUBSCRIBED } from '../core/outcome.js';
import type { Stage } from '../core/policy.js';
import { Relay, type Watcher } from '../core/relay.js';
import { observableKind } from '../core/results/observable.js';
import type { Scope } from '../core/scope.js';
import { onSubscribe } from '../core/source.js';
import { scopeStorage } from '../core/storage.js';
import { historyOf, logOf, type MethodHistory } from '../effects/index.js';
import { Replay } from './replay.js';
import type { StateSet } from './state-set.js';

// In `observe`, the real call runs with no policies, and a shadow of it goes through the real chain. The shadow's body
// only repeats what the real one did, as late as the shadow was kept waiting. So the policies need no second version.

const shadowOf = (scope: Scope | undefined): Shadow | undefined =>
  isAttempt(scope) ? (scope.shadow as Shadow | undefined) : undefined;

/** The stage of a real call that gives it a shadow on `chain`. */
export function shadowStage(chain: Chain): Stage {
  return {
    operator: (next) =>
      onSubscribe((execution, downstream) => {
        const shadow = (): Shadow | undefined => shadowOf(execution.attempt);
        const watcher: Watcher = {
          onValue: (value) => shadow()?.onFirstValue(value, undefined),
          onFailure(failure): Failure {
            if (failure.returned) shadow()?.onFirstValue(failure.error, failure);
            return failure;
          },
          onEnd: (failure) => shadow()?.onEnd(failure),
        };
        new Relay(downstream, execution, watcher).connect(next);
      }),

    beforeAttempt(attempt): void {
      ((attempt.shadow ??= new Shadow(attempt, chain)) as Shadow).start();
    },
  };
}

class Shadow implements Callable, Interpreter {
  readonly kind = observableKind;
  readonly method: Method;
  readonly history: MethodHistory;

  private readonly states: StateSet;
  private readonly outer: Shadow | undefined;
  private readonly replay: Replay;
  /** The next to be started, unless the shadow has run its course. */
  private call: Call | undefined;
  private run: CallRun | undefined = undefined;
  private returnedFailure: Failure | undefined = undefined;
  /** How the real attempt ended, once it has. */
  private ending: { readonly failure: Failure | undefined } | undefined = undefined;
  /** A nested call would have forbidden a retry. */
  private isFinal = false;

  constructor(
    private readonly real: Attempt,
    private readonly chain: Chain,
  ) {
    const { method, states, enclosing } = real.call;
    this.states = states as StateSet;
    this.outer = shadowOf(enclosing);
    this.history = historyOf(real);
    this.replay = new Replay(real);
    this.method = {
      ...method,
      traits: chain.traits,
      interpreter: this,
      timers: method.runtime.backgroundTimers,
      isShadow: true,
      warnOnce: (topic, message) => method.warnOnce(`observed ${topic}`, message),
    };
    this.call = this.newCall();
  }

  /** Again, for a real attempt that was parked until its first subscriber came. */
  start(): void {
    const { call, real, outer } = this;
    if (!call) return;
    const run = (this.run = new CallRun(call, {
      next: noop,
      error: (error) => this.onRunEnd(this.ending?.failure?.error === error),
      complete: () => this.onRunEnd(this.ending !== undefined && !this.ending.failure),
    }));
    this.states.owner.shadows.add(run);
    this.call = undefined;
    // A nested shadow borrows the slot, and has the deadline, of the shadow around it.
    real.call.resume(() => scopeStorage.run(outer?.replay.running ?? real.call.enclosing, () => run.start()));
  }

  onFirstValue(value: unknown, failure: Failure | undefined): void {
    this.returnedFailure = failure;
    // A shadow that is behind must not keep a large result for a policy that would not look at it.
    this.replay.giveFirst(failure || this.chain.traits.readsValues ? value : undefined);
  }

  onEnd(failure: Failure | undefined): void {
    const { real, replay } = this;
    if (real.parked) return this.park();
    this.ending = { failure };
    // An idle socket may keep the attempt.
    real.shadow = real.idleTimer = undefined;
    // A batch that is done must not be followed by its shadows, waiting for hours.
    if (!replay.attempt && (real.call.waits || failure === UNSUBSCRIBED)) return this.stop();
    replay.end((sink) => {
      if (failure === UNSUBSCRIBED) this.stop();
      if (failure && failure !== UNSUBSCRIBED) sink.error(failure);
      else sink.complete();
    });
  }

  prepare(call: Call): void {
    call.chain = this.chain;
    call.states = this.states;
    call.states.retain();
  }

  injectedFault(): undefined {
    return undefined;
  }

  invoke(attempt: Attempt): void {
    attempt.log = logOf(this.real);
  }

  ofError(failure: unknown): Failure {
    return this.isFinal ? (failure as Failure).with({ final: true }) : (failure as Failure);
  }

  ofValue(): Failure | undefined {
    return this.returnedFailure && this.ofError(this.returnedFailure);
  }

  ofCancellation(failure: Failure): Failure {
    return this.real.call.method.interpreter.ofCancellation(failure, this.real);
  }

  onSubscriberLeft(): void {
    // The requests are the real call's.
  }

  mustSettle(): boolean {
    return false;
  }

  /** The code around the real call hears only of that call. */
  passUp({ outcome }: Failure): void {
    if (outcome.final && this.outer) this.outer.isFinal = true;
    if (outcome.kind === 'bug' && !this.replay.attempt) warnOfFailure(this.real.call.method, 'cost');
  }

  private newCall(): Call {
    const { instance, args } = this.real.call;
    const call = new Call(this, instance, args, (_result, sink) => this.replay.playTo(sink));
    call.log = logOf(this.real.call);
    return call;
  }

  /** If the policies would have changed the call's result, what the calls around it would have done is not known. */
  private onRunEnd(wasAsReal: boolean): void {
    this.stop();
    if (wasAsReal) return;
    for (let { outer } = this; outer?.replay.running; outer = outer.outer) outer.stop();
  }

  private park(): void {
    const { run, replay } = this;
    const { attempt } = replay;
    if (run?.closed) return;
    this.call = attempt?.call ?? this.newCall();
    attempt?.park(replay.toObservable());
    attempt?.call.clearLimit();
    this.stop();
  }

  private stop(): void {
    this.states.owner.shadows.delete(this.run as CallRun);
    this.run?.unsubscribe();
  }
}

/** The error is left out, since it may quote the call's arguments. */
export function warnOfFailure(method: Method, options: string): void {
  method.warnOnce(
    options,
    `would fail in enforce mode: its ${options} function threw, or gave a value that cannot be used.`,
  );
}
