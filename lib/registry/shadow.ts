import { noop, Observable, type Subscriber } from 'rxjs';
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
import { historyOf, type MethodHistory } from '../repeat-safety/history.js';
import { ledgerOf } from '../repeat-safety/ledger.js';
import type { Timer, TimerTarget } from '../support/timers.js';
import type { StateSet } from './state-set.js';

// In `observe`, the real call runs with no policies, and a shadow of it goes through the real chain. The shadow's body
// only repeats what the real one did, as late as the shadow was kept waiting. So the policies need no second version.

const shadows = new WeakMap<Attempt, Shadow>();
const UNHEARD = { next: noop, error: noop, complete: noop };

/** The stage of a real call that gives it a shadow on `chain`. */
export function shadowStage(chain: Chain): Stage {
  return {
    operator: (next) =>
      onSubscribe((execution, downstream) => {
        const shadow = (): Shadow | undefined => execution.attempt && shadows.get(execution.attempt);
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
      const shadow = shadows.get(attempt) ?? new Shadow(attempt, chain);
      shadows.set(attempt, shadow);
      shadow.start();
    },
  };
}

/** Something that the real attempt did, `afterMs` into its run. */
interface Step {
  readonly afterMs: number;
  repeat(subscriber: Subscriber<unknown>): void;
}

class Shadow implements Callable, Interpreter, TimerTarget {
  readonly kind = observableKind;
  readonly method: Method;
  readonly history: MethodHistory;

  private readonly states: StateSet;
  /** The next to be started, unless the shadow has run its course. */
  private call: Call | undefined;
  private run: CallRun | undefined = undefined;
  private attempt: Attempt | undefined = undefined;
  private subscriber: Subscriber<unknown> | undefined = undefined;
  private readonly steps: Step[] = [];
  private returnedFailure: Failure | undefined = undefined;
  private timer: Timer | undefined = undefined;

  constructor(
    private readonly real: Attempt,
    private readonly chain: Chain,
  ) {
    const { method, states } = real.call;
    this.states = states as StateSet;
    this.history = historyOf(real);
    const warnOnce: Method['warnOnce'] = (topic, message) =>
      method.warnOnce(`observed ${topic}`, `in observe mode: ${message}`);
    this.method = { ...method, traits: chain.traits, interpreter: this, isShadow: true, warnOnce };
    this.call = this.newCall();
  }

  /** Again, for a real attempt that was parked until its first subscriber came. */
  start(): void {
    const { call, real } = this;
    if (!call) return;
    const { lingering } = this.states.owner;
    const end = (): void => void lingering.delete(run);
    const run = (this.run = new CallRun(call, { ...UNHEARD, error: end, complete: end }));
    lingering.add(run);
    this.call = undefined;
    real.pace = { pause: () => this.attempt?.pace?.pause(), resume: () => this.attempt?.pace?.resume() };
    real.call.resume(() => scopeStorage.run(parentOf(real.call), () => run.start()));
  }

  onFirstValue(value: unknown, failure: Failure | undefined): void {
    this.returnedFailure = failure;
    this.follow((subscriber) => {
      const attempt = this.attempt as Attempt;
      attempt.isStream = this.real.isStream;
      subscriber.next(value);
      // The real stream's pace says nothing of one that started later.
      if (this.lagMs > 0) attempt.pace?.pause();
      if (this.lagMs > 0) attempt.pace = undefined;
    });
  }

  onEnd(failure: Failure | undefined): void {
    if (this.real.parked) return this.park();
    // A batch that is done must not be followed by its shadows, waiting for hours.
    if (!this.attempt && this.real.call.waits) return this.stop();
    if (failure === UNSUBSCRIBED) return this.attempt ? this.follow(() => this.stop()) : this.stop();
    this.follow((subscriber) => (failure ? subscriber.error(failure) : subscriber.complete()));
  }

  onTimer(): void {
    const { steps, attempt } = this;
    this.timer?.cancel();
    for (let step = steps[0]; step && attempt && this.subscriber; step = steps[0]) {
      const waitMs = this.lagMs > 0 ? Math.ceil(attempt.startedAt + step.afterMs - attempt.call.now()) : 0;
      if (waitMs > 0) return void (this.timer = this.method.runtime.backgroundTimers.set(waitMs, this));
      const { subscriber } = this;
      steps.shift();
      attempt.call.resume(() => step.repeat(subscriber));
    }
  }

  prepare(call: Call): void {
    call.chain = this.chain;
    call.states = this.states;
    call.states.retain();
  }

  injectedFault(): undefined {
    return undefined;
  }

  invoke(attempt: Attempt): Observable<unknown> {
    attempt.ledger = ledgerOf(this.real);
    this.attempt = attempt;
    return this.replay();
  }

  ofError(failure: unknown): Failure {
    return failure as Failure;
  }

  ofValue(): Failure | undefined {
    return this.returnedFailure;
  }

  ofCancellation(failure: Failure): Failure {
    return this.real.call.method.interpreter.ofCancellation(failure, this.real);
  }

  isStillArriving(): boolean {
    return false;
  }

  mustSettle(): boolean {
    return false;
  }

  /** The code around the real call hears only of that call. A fault of the policies' own, as in a `cost`, is logged. */
  passUp({ error, outcome }: Failure): void {
    if (outcome.kind === 'bug' && !this.attempt) warnOfFailure(this.real.call.method, error);
  }

  private get lagMs(): number {
    return Math.floor((this.attempt?.startedAt ?? 0) - this.real.startedAt);
  }

  private newCall(): Call {
    const { instance, args } = this.real.call;
    const call = new Call(this, instance, args, undefined);
    call.ledger = ledgerOf(this.real.call);
    return call;
  }

  private replay(): Observable<unknown> {
    return new Observable((subscriber) => {
      this.subscriber = subscriber;
      this.onTimer();
      return () => {
        this.subscriber = undefined;
        this.timer?.cancel();
      };
    });
  }

  private follow(repeat: Step['repeat']): void {
    this.steps.push({ afterMs: this.real.call.now() - this.real.startedAt, repeat });
    this.onTimer();
  }

  private park(): void {
    const { attempt, run } = this;
    if (run?.closed) return;
    this.call = attempt?.call ?? this.newCall();
    attempt?.park(this.replay());
    attempt?.call.clearLimit();
    this.stop();
  }

  private stop(): void {
    this.states.owner.lingering.delete(this.run as CallRun);
    this.run?.unsubscribe();
  }

  /** The attempt that nested shadows belong in. */
  get running(): Attempt | undefined {
    return this.attempt?.working ? this.attempt : undefined;
  }
}

/** A nested shadow borrows the slot, and has the deadline, of the shadow around it. */
function parentOf({ enclosing }: Call): Scope | undefined {
  return (isAttempt(enclosing) && shadows.get(enclosing)?.running) || enclosing;
}

export function warnOfFailure(method: Method, error: unknown): void {
  method.warnOnce('enforce', `would fail in enforce mode: ${JSON.stringify(String(error))}`);
}
