import type { Clock } from './clock.js';
import { Link, LinkedList } from './linked-list.js';

// Taken now: a test's fake `nextTick` may be dropped without ever running, which would leave a lane without its Node timer.
const { nextTick } = process;

export interface TimerTarget {
  onTimer(timers: Timers): void;
}

export class Timer extends Link {
  constructor(
    readonly dueAt: number,
    readonly target: TimerTarget,
  ) {
    super();
  }

  cancel(): void {
    const lane = this.list as Lane | undefined;
    this.unlink();
    lane?.disarmIfEmpty();
  }
}

/** Timers of one duration come due in the order they were set, so one Node timer serves them all. */
class Lane extends LinkedList<Timer> {
  private handle: NodeJS.Timeout | undefined = undefined;
  private awaitsTick = false;

  constructor(
    private readonly owner: Timers,
    private readonly durationMs: number,
  ) {
    super();
  }

  add(dueAt: number, target: TimerTarget): Timer {
    const timer = this.append(new Timer(dueAt, target));
    if (!this.handle && !this.awaitsTick) this.arm(this.durationMs);
    return timer;
  }

  /** An emptied lane sets no Node timer until the next tick: calls that end before then need none. */
  disarmIfEmpty(): void {
    if (this.size > 0 || this.awaitsTick) return;
    clearTimeout(this.handle);
    this.handle = undefined;
    this.awaitsTick = true;
    nextTick(() => {
      this.awaitsTick = false;
      this.armForFirst();
    });
  }

  unref(): void {
    this.handle?.unref();
  }

  private arm(delayMs: number): void {
    this.handle = setTimeout(() => this.fire(), Math.max(0, Math.ceil(delayMs)));
    if (!this.owner.keepsProcessAlive) this.handle.unref();
  }

  private armForFirst(): void {
    if (this.handle || this.awaitsTick) return;
    const first = this.first;
    if (first) this.arm(first.dueAt - this.owner.clock.now());
    else this.owner.lanes.delete(this.durationMs);
  }

  private fire(): void {
    const now = this.owner.clock.now();
    // Timers set by these callbacks wait for the next turn, or a 0 ms retry loop would starve I/O.
    for (let left = this.size; left > 0; left--) {
      const timer = this.first;
      if (!timer || timer.dueAt > now) break;
      timer.unlink();
      timer.target.onTimer(this.owner);
    }
    this.handle = undefined;
    this.armForFirst();
  }
}

/** One-shot timers. A callback runs in no particular async context: its target restores the one it needs. */
export class Timers {
  readonly lanes = new Map<number, Lane>();

  constructor(
    readonly clock: Clock,
    public keepsProcessAlive = true,
  ) {}

  set(durationMs: number, target: TimerTarget, now: number = this.clock.now()): Timer {
    let lane = this.lanes.get(durationMs);
    if (!lane) this.lanes.set(durationMs, (lane = new Lane(this, durationMs)));
    return lane.add(now + durationMs, target);
  }

  /** From now on timers still fire, but no longer keep the process alive. */
  unref(): void {
    this.keepsProcessAlive = false;
    for (const lane of this.lanes.values()) lane.unref();
  }
}
