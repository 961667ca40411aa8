import type { Clock } from './clock.js';
import { Timers, type TimerTarget } from './timers.js';

/** How long a turn of this process's event loop takes. It is measured only while someone is asking. */
export class LoopLag implements TimerTarget {
  private lastMs = 0;
  private timerSetAt = 0;
  /** It takes two, since the first may be set just before the turn ends. */
  private timersLeft = 0;

  constructor(private readonly clock: Clock) {}

  /** Gives what is known now, and starts the next measurement. */
  readMs(now: number): number {
    if (this.timersLeft === 0) {
      this.timersLeft = 2;
      new Timers(this.clock, false).set(0, this, (this.timerSetAt = now));
    }
    return Math.max(this.lastMs, now - this.timerSetAt);
  }

  onTimer(timers: Timers): void {
    const now = this.clock.now();
    if (--this.timersLeft > 0) timers.set(0, this, (this.timerSetAt = now));
    else this.lastMs = now - this.timerSetAt;
  }
}
