import {
  type PolicyAttempt,
  type PolicyExecution,
  type PolicyFailure,
  type PolicyRun,
  type PolicyStage,
  type PolicyWatcher,
  QueuedCall,
} from '../../core/contract.js';
import type { LinkTo } from '../../support/linked-list.js';
import type { MethodLoad } from './adaptive/method-load.js';
import { BulkheadFullError } from './bulkhead.error.js';
import type { Bulkhead } from './bulkhead.js';
import { offerWhilePaused, pausedStreamOf } from './paused-streams.js';
import type { Ending } from './sample.js';
import type { Slot, Ticket } from './slot.js';

/** How long a call with no deadline waits for a slot, unless the dependency's calls take longer than this. */
const WAIT_WITHOUT_DEADLINE_MS = 5000;
/** Waits are rounded down to this, so that calls share timers. */
const WAIT_STEP_MS = 10;

const roundDown = (ms: number): number => Math.floor(ms / WAIT_STEP_MS) * WAIT_STEP_MS;

type Call = PolicyExecution<Bulkhead>;

export const bulkheadStage: PolicyStage<Bulkhead> = {
  run(call): void {
    const { state: bulkhead, kept } = call;
    const load = bulkhead.settings.limit === undefined ? bulkhead.loadOf(call.method) : undefined;
    bulkhead.asked++;
    let outer = call.enclosing<SlotHolder>()?.watcher.lendable;
    // A call that comes by again must not queue behind a call of its own that still has its slot.
    const regained = kept ? bulkhead.regain(kept as Slot) : undefined;
    if (load && !outer && !regained && load.mustHold(call, call.now(), bulkhead.settings.minLimit))
      return new QueuedAttempt(call, load).join(undefined, load);
    let slot = regained ?? bulkhead.tryAcquire(outer, load);
    if (!slot && !outer) {
      outer = pausedStreamOf(call);
      slot = outer && bulkhead.tryAcquire(outer, load);
    }
    if (slot) call.proceed(new SlotHolder(slot, load, call));
    else new QueuedAttempt(call, load).join(outer);
  },

  readyInMs: (call) =>
    call.state.hasSpareSlot(call.enclosing<SlotHolder>()?.watcher.lendable ?? pausedStreamOf(call)) ? 0 : Infinity,
};

class SlotHolder implements PolicyWatcher {
  private readonly bulkhead: Bulkhead;
  private sampled: boolean;

  constructor(
    private readonly slot: Slot,
    load: MethodLoad | undefined,
    call: Call,
  ) {
    this.bulkhead = call.state;
    slot.load = load;
    load?.enter(call.now());
    // A fixed limit learns only from timeouts in a row.
    this.sampled = !load && call.state.settings.stallAfter === 0;
  }

  /** For a call that is nested in its attempt. */
  get lendable(): Slot | undefined {
    return this.slot.released ? undefined : this.slot;
  }

  onValue(_value: unknown, { attempt, owner }: PolicyRun): void {
    if (!attempt) return;
    if (attempt.isStream && !this.slot.lender) offerWhilePaused(this.slot, attempt, owner);
    if (this.sampled) return;
    this.sample(attempt, 'answered');
    // A stream that has begun to flow keeps its slot, but its silence is no sign of a hang.
    this.bulkhead.leaveLoad(this.slot);
  }

  onFailure(failure: PolicyFailure, run: PolicyRun): PolicyFailure {
    if (run.attempt && !this.sampled) this.sample(run.attempt, endingOf(failure, run));
    return failure;
  }

  onEnd(failure: PolicyFailure | undefined, run: PolicyRun): void {
    const { slot } = this;
    const { attempt } = run;
    if (attempt && !this.sampled) this.sample(attempt, failure ? endingOf(failure, run) : 'answered');
    if (attempt?.working) return releaseWhenWorkEnds(attempt, slot, run.owner);
    this.bulkhead.release(slot);
    if (slot.lent && failure?.outcome.kind === 'cancelled') run.owner.keep(slot);
  }

  /** A stream is judged by its first result. */
  private sample(attempt: PolicyAttempt, ending: Ending | undefined): void {
    const { load, inFlight, order } = this.slot;
    const { startedAt } = attempt;
    this.sampled = true;
    if (!ending) return;
    this.bulkhead.record(
      { ending, startedAt, ms: attempt.resultAt - startedAt, allowedMs: attempt.allowedMs, inFlight, order },
      load,
    );
  }
}

/** `undefined` for an attempt that says nothing about the dependency. */
function endingOf(failure: PolicyFailure, run: PolicyRun): Ending | undefined {
  const { expired, kind } = failure.outcome;
  if (!run.wasFairTrial(failure)) return expired && kind !== 'local' ? 'abandoned' : undefined;
  if (expired) return 'timed-out';
  return kind === 'answered' ? 'answered' : 'failed';
}

/** The caller has gone, but the dependency still carries the work. */
function releaseWhenWorkEnds(attempt: PolicyAttempt, slot: Slot, call: Call): void {
  const releaseState = call.retainState();
  const release = (): void => {
    reclaim.cancel();
    call.state.release(slot);
    releaseState();
  };
  const reclaim = call.runtime.backgroundTimers.set(call.state.settings.reclaimAfterMs, { onTimer: release });
  attempt.whenEnded(release);
}

class QueuedAttempt extends QueuedCall<Bulkhead> implements Ticket {
  atLender: LinkTo<Ticket> | undefined = undefined;

  /** Granted, and not yet used. */
  private slot: Slot | undefined = undefined;
  private mayOverflow = false;
  private waitLeftMs = 0;

  private readonly bulkhead: Bulkhead;

  constructor(
    call: Call,
    private readonly load: MethodLoad | undefined,
  ) {
    super(call);
    this.bulkhead = call.state;
  }

  join(outer: Slot | undefined, hanging?: MethodLoad): void {
    const { bulkhead } = this;
    const waitMs = bulkhead.settings.maxWaitMs ?? this.affordableWaitMs();
    const patienceMs = hanging ? Infinity : this.patienceMs();
    this.mayOverflow = patienceMs < Infinity;
    if (patienceMs <= 0 && this.overflow()) return;
    const hasPlace = waitMs > 0 && (hanging ? bulkhead.hold(this, hanging) : bulkhead.enqueue(this, outer));
    if (!hasPlace) {
      if (!this.overflow()) this.refuse(waitMs > 0 ? 'no place for it in the queue' : 'no time to wait');
      return;
    }
    this.waitLeftMs = waitMs;
    this.sleep(this.mayOverflow ? Math.min(patienceMs, waitMs) : waitMs);
  }

  onSlot(slot: Slot): void {
    this.slot = slot;
    this.goOn(() => this.start(slot));
  }

  onDisplaced(): void {
    this.goOn(() => this.overflow() || this.refuse('a call of a higher priority took its place in the queue'));
  }

  protected onWake(): void {
    if (this.overflow()) return;
    if (this.waitLeftMs > 0) this.sleep(this.waitLeftMs);
    else this.refuse('it had waited as long as it could');
  }

  protected onLeft(): void {
    this.bulkhead.withdraw(this);
    if (this.slot) this.bulkhead.release(this.slot);
  }

  /** A call that starts too late to finish only takes the dependency's time from one that could. */
  private affordableWaitMs(): number {
    const { neededMs = 0, neededLaterMs = 0 } = this.load ?? {};
    const { remainingMs } = this.call;
    if (remainingMs === Infinity) return Math.max(WAIT_WITHOUT_DEADLINE_MS, Math.ceil(neededMs / 1000) * 1000);
    return roundDown(remainingMs - neededLaterMs);
  }

  /** How long it waits before it asks to pass the limit. With no deadline and no answer yet, nothing would end a hang. */
  private patienceMs(): number {
    const latency = this.load?.baseline.latency;
    const { remainingMs } = this.call;
    if (!latency || (remainingMs === Infinity && latency.count === 0)) return Infinity;
    return roundDown(latency.patienceMs(remainingMs < Infinity ? remainingMs : WAIT_WITHOUT_DEADLINE_MS));
  }

  private sleep(ms: number): void {
    this.waitLeftMs -= ms;
    this.waitFor(ms);
  }

  /** It asks only once. Says whether it has started. */
  private overflow(): boolean {
    const { bulkhead, load, mayOverflow } = this;
    this.mayOverflow = false;
    const slot = mayOverflow && load && bulkhead.tryOverflow(load);
    if (!slot) return false;
    bulkhead.withdraw(this);
    this.call.proceed(new SlotHolder(slot, load, this.call));
    return true;
  }

  private start(slot: Slot): void {
    if (slot.released) return;
    const { load, bulkhead, call } = this;
    if (load && bulkhead.settings.maxWaitMs === undefined && call.remainingMs < load.baseline.latency.meanMs)
      return this.refuse('its slot came too late to finish in time');
    this.slot = undefined;
    call.proceed(new SlotHolder(slot, load, call));
  }

  private refuse(why: string): void {
    const { bulkhead, call } = this;
    this.unsubscribe();
    const limit = `${bulkhead.active} of ${bulkhead.limit} slots in use, ${bulkhead.queued} queued, and ${why}`;
    call.fail(
      call.refusal(
        'bulkhead-full',
        call.explain(() => new BulkheadFullError(call.dependency), limit),
        { paced: this.load !== undefined },
      ),
    );
  }
}
