/** A call that `close()` waits for. */
export interface RunningCall {
  /** Its index among the running calls, or -1. */
  place: number;
  /** `Class.method on "dependency"`, for the log. */
  readonly name: string;
  cutOff(timeoutMs: number): void;
}

// Taken now, since a test's fake clock would never end the wait.
const { setTimeout, clearTimeout } = globalThis;

/** A timeout of 0 asks `close()` not to wait. The calls that hooks make before then must still work. */
const HOOKS_MS = 1000;

interface Limit {
  readonly timeoutMs: number;
  onCutOff(names: string[]): void;
}

/** The calls of one application that have yet to end. */
export class RunningCalls {
  /** Set while the dashboard is watched. It hears of the calls that are not enforced, which `close()` does not wait for. */
  onUnenforced: ((call: RunningCall) => void) | undefined = undefined;

  private readonly calls: RunningCall[] = [];
  /** Set from the end of a shutdown's delay until `close()` has waited. */
  private limit: Limit | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;
  /** Set while `close()` is waiting. */
  private onEmpty: (() => void) | undefined = undefined;

  all(): readonly RunningCall[] {
    return this.calls;
  }

  add(call: RunningCall): void {
    call.place = this.calls.push(call) - 1;
    if (this.limit) this.startTimer(this.limit);
  }

  /** The last takes its place. That costs a fraction of what a `Set` does. */
  remove(call: RunningCall): void {
    if (call.place < 0) return;
    const last = this.calls.pop() as RunningCall;
    if (last !== call) this.calls[(last.place = call.place)] = last;
    call.place = -1;
    if (this.calls.length === 0) this.onEmpty?.();
  }

  /** Cuts off the calls that are running when the time is up. The next call after that starts the time again. */
  setLimit(limit: Limit): void {
    this.startTimer((this.limit = limit));
  }

  /** Waits for them all, also for those that they start, until the time is up. Later calls have no limit. */
  async finish(): Promise<void> {
    const { limit } = this;
    this.limit = undefined;
    if (limit?.timeoutMs === 0) this.cutOff(limit);
    while (this.calls.length > 0 && this.timer) {
      await new Promise<void>((resolve) => (this.onEmpty = resolve));
      // The code that a call answers may be about to make its next.
      await new Promise((resolve) => setTimeout(resolve));
    }
    clearTimeout(this.timer);
    this.onEmpty = undefined;
  }

  private startTimer(limit: Limit): void {
    this.timer ??= setTimeout(() => this.cutOff(limit), limit.timeoutMs || HOOKS_MS);
  }

  private cutOff(limit: Limit): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    const calls = [...this.calls];
    if (calls.length > 0) limit.onCutOff(calls.map(({ name }) => name));
    for (const call of calls) if (call.place >= 0) call.cutOff(limit.timeoutMs);
    this.onEmpty?.();
  }
}
