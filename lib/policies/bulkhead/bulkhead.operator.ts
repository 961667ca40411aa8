import type { Unsubscribable } from 'rxjs';
import type { Attempt } from '../../core/attempt.js';
import { raise } from '../../core/errors.js';
import type { Execution } from '../../core/execution.js';
import type { Failure } from '../../core/outcome.js';
import { Relay, type Watcher } from '../../core/relay.js';
import type { Downstream, Next } from '../../core/source.js';
import type { Timer, TimerTarget } from '../../support/timers.js';
import type { MethodLoad } from './adaptive/method-load.js';
import { BulkheadFullError } from './bulkhead.error.js';
import type { Bulkhead } from './bulkhead.js';
import { sampleOf } from './sampling.js';
import { type Slot, Ticket } from './slot.js';

/** How long a call with no deadline waits for a slot, unless the dependency's calls take longer than this. */
const WAIT_WITHOUT_DEADLINE_MS = 5000;
/** Waits are rounded down to this, so that calls share timers. */
const WAIT_STEP_MS = 10;

const roundDown = (ms: number): number => Math.floor(ms / WAIT_STEP_MS) * WAIT_STEP_MS;

export function enterBulkhead(bulkhead: Bulkhead, execution: Execution, next: Next, downstream: Downstream): void {
  const { call } = execution;
  const load = bulkhead.loadOf(call.method.label);
  const outer = execution.attachedOutside<Slot>(bulkhead);
  // An attempt that was parked for its first subscriber comes by twice, and must not queue behind its own nested call.
  const before = call.lastAttempt?.parked?.execution.attached<Slot>(bulkhead);
  if (load && !outer && !before && load.mustHold(execution, call.now(), bulkhead.settings.minLimit))
    return new QueuedAttempt(bulkhead, load, execution, next, downstream).join(undefined, load);
  const slot = bulkhead.regain(before) ?? bulkhead.tryAcquire(outer, load);
  if (slot) runInSlot(slot, load, execution, next, downstream);
  else new QueuedAttempt(bulkhead, load, execution, next, downstream).join(outer);
}

function runInSlot(
  slot: Slot,
  load: MethodLoad | undefined,
  parent: Execution,
  next: Next,
  downstream: Downstream,
): void {
  slot.load = load;
  load?.enter(parent.call.now());
  const execution = parent.fork(slot);
  new Relay(downstream, execution, new SlotHolder(execution, slot)).connect(next);
}

class SlotHolder implements Watcher {
  private sampled = false;

  constructor(
    private readonly execution: Execution,
    private readonly slot: Slot,
  ) {}

  onValue(): void {
    this.sample(undefined);
  }

  onFailure(failure: Failure): Failure {
    this.sample(failure);
    return failure;
  }

  onEnd(failure: Failure | undefined): void {
    const { slot } = this;
    const { attempt } = this.execution;
    this.sample(failure);
    if (attempt?.working) releaseWhenWorkEnds(attempt, slot);
    else slot.owner.release(slot);
  }

  /** A stream is judged by its first result. */
  private sample(failure: Failure | undefined): void {
    const { slot } = this;
    const { attempt } = this.execution;
    if (this.sampled || !attempt || attempt.parked) return;
    this.sampled = true;
    const sample = sampleOf(attempt, failure, slot);
    if (sample) slot.owner.record(sample, slot.load);
  }
}

/** The caller has gone, but the dependency still carries the work. */
function releaseWhenWorkEnds(attempt: Attempt, slot: Slot): void {
  const { states, method } = attempt.call;
  const release = (): void => {
    if (slot.released) return;
    reclaim.cancel();
    slot.owner.release(slot);
    states?.release();
  };
  const reclaim = method.runtime.backgroundTimers.set(slot.owner.settings.reclaimAfterMs, { onTimer: release });
  states?.retain();
  attempt.whenEnded(release);
}

class QueuedAttempt extends Ticket implements TimerTarget, Unsubscribable {
  private timer: Timer | undefined = undefined;
  /** Granted, and not yet used. */
  private slot: Slot | undefined = undefined;
  private mayOverflow = false;
  private waitLeftMs = 0;

  constructor(
    private readonly bulkhead: Bulkhead,
    private readonly load: MethodLoad | undefined,
    private readonly execution: Execution,
    private readonly rest: Next,
    private readonly downstream: Downstream,
  ) {
    super();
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
    this.downstream.add(this);
  }

  onSlot(slot: Slot): void {
    this.slot = slot;
    this.timer?.cancel();
    // After the breaker has heard of the call that left, and on a fresh stack however long the queue is.
    void Promise.resolve().then(() => this.execution.call.resume(() => this.start(slot)));
  }

  onTimer(): void {
    this.execution.call.resume(() => {
      if (this.overflow()) return;
      if (this.waitLeftMs > 0) this.sleep(this.waitLeftMs);
      else this.refuse('it had waited as long as it could');
    });
  }

  unsubscribe(): void {
    this.timer?.cancel();
    this.bulkhead.withdraw(this);
    if (this.slot) this.bulkhead.release(this.slot);
  }

  /** A call that starts too late to finish only takes the dependency's time from one that could. */
  private affordableWaitMs(): number {
    const neededMs = this.load?.neededMs ?? 0;
    const { remainingMs } = this.execution;
    if (remainingMs === Infinity) return Math.max(WAIT_WITHOUT_DEADLINE_MS, Math.ceil(neededMs / 1000) * 1000);
    return roundDown(remainingMs - neededMs);
  }

  /** How long it waits before it asks to pass the limit. With no deadline and no answer yet, nothing would end a hang. */
  private patienceMs(): number {
    const latency = this.load?.baseline.latency;
    const { remainingMs } = this.execution;
    if (!latency || (remainingMs === Infinity && latency.count === 0)) return Infinity;
    return roundDown(latency.patienceMs(remainingMs < Infinity ? remainingMs : WAIT_WITHOUT_DEADLINE_MS));
  }

  private sleep(ms: number): void {
    this.waitLeftMs -= ms;
    this.timer = this.execution.call.method.timers.set(ms, this);
  }

  /** It asks only once. Says whether it has started. */
  private overflow(): boolean {
    const { bulkhead, load, mayOverflow } = this;
    this.mayOverflow = false;
    const slot = mayOverflow && load && bulkhead.tryOverflow(load);
    if (!slot) return false;
    bulkhead.withdraw(this);
    runInSlot(slot, load, this.execution, this.rest, this.downstream);
    return true;
  }

  private start(slot: Slot): void {
    if (slot.released) return;
    const { load, bulkhead, execution } = this;
    if (load && bulkhead.settings.maxWaitMs === undefined && execution.remainingMs < load.neededMs)
      return this.refuse('its slot came too late to finish in time');
    this.slot = undefined;
    runInSlot(slot, load, execution, this.rest, this.downstream);
  }

  private refuse(why: string): void {
    const { bulkhead, execution } = this;
    const { call } = execution;
    this.unsubscribe();
    const limit = `${bulkhead.active} of ${bulkhead.limit} slots in use, ${bulkhead.queued} queued, and ${why}`;
    const error = raise(() => new BulkheadFullError(call.method.dependency), call.explain(limit));
    this.downstream.error(execution.refuse('bulkhead-full', error));
  }
}
