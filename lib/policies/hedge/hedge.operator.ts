import type { Unsubscribable } from 'rxjs';
import type { Attempt } from '../../core/attempt.js';
import type { CallEventSource } from '../../core/events.js';
import type { Attachment, Execution } from '../../core/execution.js';
import type { Failure } from '../../core/outcome.js';
import { giveUp, Relay, type Watcher } from '../../core/relay.js';
import type { Downstream, Next } from '../../core/source.js';
import { discardFailure, isInsideTransaction, streamsIn, transactionsAround } from '../../effects/index.js';
import type { Timer, TimerTarget } from '../../support/timers.js';
import type { HedgeAllowance } from './allowance.js';
import type { Latencies } from './latencies.js';

/** A second attempt starts beside the first, which has run for `delayMs`. */
export interface HedgeEvent extends CallEventSource {
  readonly type: 'hedge';
  readonly delayMs: number;
}

/** The second attempt answered first. */
export interface HedgeWonEvent extends CallEventSource {
  readonly type: 'hedge-won';
}

export interface HedgePlan {
  readonly next: Next;
  readonly delayMs: number | undefined;
  readonly allowance: HedgeAllowance;
  readonly latencies: Latencies;
}

/** One of the two attempts. To its relay it stands for the stage outside, so that both can be subscribed at once. */
class Runner implements Watcher, Attachment, Downstream {
  readonly inForce = false;
  readonly execution: Execution;
  readonly relay: Relay;

  constructor(
    readonly owner: HedgeAllowance,
    readonly race: Race,
    parent: Execution,
  ) {
    this.execution = parent.fork(this);
    this.relay = new Relay(this, this.execution, this);
  }

  get closed(): boolean {
    return this.race.downstream.closed;
  }

  onValue(): void {
    this.race.win(this);
  }

  onFailure(failure: Failure): Failure {
    // A 404 is an answer too, and a cancelled call waits for no one.
    if (failure.outcome.kind === 'answered' || this.execution.cancellation) this.race.win(this);
    else this.race.lose(this, failure);
    return failure;
  }

  add(): void {
    // The race unsubscribes from the relay itself.
  }

  next(value: unknown): void {
    this.race.downstream.next(value);
  }

  error(failure: unknown): void {
    this.race.downstream.error(failure);
  }

  complete(): void {
    this.race.win(this);
    this.race.downstream.complete();
  }
}

/** A call's first attempt, and the second that may start beside it. */
export class Race implements TimerTarget, Unsubscribable {
  private readonly first: Runner;
  private second: Runner | undefined = undefined;
  private timer: Timer | undefined = undefined;
  private delayMs = 0;
  private wasSlow = false;
  private isOver = false;
  /** The failure of one attempt, while the other is still running. */
  private held: { readonly runner: Runner; readonly failure: Failure } | undefined = undefined;

  constructor(
    private readonly plan: HedgePlan,
    private readonly execution: Execution,
    readonly downstream: Downstream,
  ) {
    this.first = new Runner(plan.allowance, this, execution);
  }

  /** Tells the race, if the attempt is in one, that it is starting. */
  static noteStart(allowance: HedgeAllowance, attempt: Attempt, execution: Execution): void {
    const runner = execution.attached<Runner>(allowance);
    if (runner && runner === runner.race.first) runner.race.arm();
    else if (runner) attempt.isHedge = true;
  }

  start(): void {
    this.downstream.add(this);
    this.first.relay.connect(this.plan.next);
  }

  onTimer(): void {
    const { execution, plan } = this;
    this.wasSlow = true;
    plan.allowance.recordCall(true);
    execution.call.resume(() => {
      if (!this.mayHedge() || !plan.allowance.spend()) return;
      execution.emit<HedgeEvent>({ type: 'hedge', delayMs: this.delayMs });
      if (this.isOver || execution.call.method.isShadow) return;
      (this.second = new Runner(plan.allowance, this, execution)).relay.connect(plan.next);
    });
  }

  win(winner: Runner): void {
    if (this.isOver) return;
    this.conclude(winner, false);
    if (winner === this.second) this.execution.emit<HedgeWonEvent>({ type: 'hedge-won' });
    this.otherThan(winner)?.relay.takeOver();
    this.discardHeld();
  }

  lose(loser: Runner, failure: Failure): void {
    const { held } = this;
    if (this.second && !held) {
      this.held = { runner: loser, failure };
      return loser.relay.takeOver();
    }
    // A hedge that a policy refused has nothing to say of the dependency.
    if (!held || failure.outcome.kind !== 'local') {
      this.conclude(loser, true);
      return this.discardHeld();
    }
    this.conclude(held.runner, true);
    this.held = undefined;
    loser.relay.takeOver();
    giveUp(held.failure, this.downstream, this.execution);
  }

  unsubscribe(): void {
    this.isOver = true;
    this.timer?.cancel();
    this.first.relay.unsubscribe();
    this.second?.relay.unsubscribe();
    this.discardHeld();
  }

  /** From when the attempt starts, so that a wait in a queue is not taken for a slow dependency. */
  private arm(): void {
    const delayMs = this.plan.delayMs ?? this.plan.latencies.p95;
    if (delayMs === undefined) return;
    this.delayMs = Math.ceil(delayMs);
    this.timer = this.execution.call.method.timers.set(this.delayMs, this);
  }

  /** A hedge never waits in a queue, probes a circuit, or shares what only one attempt can use. */
  private mayHedge(): boolean {
    const { call } = this.execution;
    if (call.method.runtime.shuttingDown || call.chain.readyInMs(this.execution) > 0) return false;
    if (call.chain.wouldRefuse(this.execution, 0)) return false;
    return streamsIn(call.args).length === 0 && transactionsAround(call).length === 0 && !isInsideTransaction(call);
  }

  private conclude(last: Runner, failed: boolean): void {
    const { allowance, latencies } = this.plan;
    const { attempt } = this.first.execution;
    this.isOver = true;
    this.timer?.cancel();
    if (last.execution.attempt) this.execution.noteAttempt(last.execution.attempt);
    if (!attempt) return;
    // A first attempt that lost would have taken at least this long.
    if (!failed) latencies.record(this.execution.call.now() - attempt.startedAt);
    if (!this.wasSlow) allowance.recordCall(failed);
    if (this.second) allowance.recordHedge(last === this.second && !failed);
  }

  private otherThan(runner: Runner): Runner | undefined {
    return runner === this.first ? this.second : this.first;
  }

  private discardHeld(): void {
    if (!this.held) return;
    discardFailure(this.held.failure.error, this.held.runner.execution.attempt);
    this.held = undefined;
  }
}
