import { Heap } from './heap.js';

const { setImmediate: nextTurn } = globalThis;

const EPOCH_MS = Date.UTC(2027, 0, 1);
/** Node settles Promises between two immediates of one turn, so many timers can share a turn. */
const TIMERS_PER_TURN = 256;

class VirtualTimer {
  constructor(
    readonly dueMs: number,
    readonly order: number,
    public run: (() => void) | undefined,
  ) {}

  unref(): this {
    return this;
  }
}

/** Jumps from one timer to the next. General fake timers took most of a simulation's time. */
class VirtualClock {
  nowMs = 0;
  private count = 0;
  private readonly timers = new Heap<VirtualTimer>((a, b) => (a.dueMs - b.dueMs || a.order - b.order) < 0);

  set(run: () => void, ms: number): VirtualTimer {
    const timer = new VirtualTimer(this.nowMs + Math.floor(ms), this.count++, run);
    this.timers.add(timer);
    return timer;
  }

  repeat(run: () => void, ms: number): VirtualTimer {
    const tick = (): void => {
      if (!handle.run) return;
      this.set(tick, ms);
      run();
    };
    const handle = this.set(tick, ms);
    return handle;
  }

  runNext(): void {
    let timer = this.timers.take();
    while (timer && !timer.run) timer = this.timers.take();
    if (!timer) return;
    this.nowMs = timer.dueMs;
    timer.run?.();
  }
}

/** Gives the function that puts the old values back. */
function replace(target: object, values: object): () => void {
  const before = Object.fromEntries(Object.keys(values).map((key) => [key, Reflect.get(target, key)]));
  Object.assign(target, values);
  return () => void Object.assign(target, before);
}

function install(clock: VirtualClock): (() => void)[] {
  const clear = (timer?: VirtualTimer): void => void (timer && (timer.run = undefined));
  return [
    replace(globalThis, {
      setTimeout: (run: () => void, ms = 0) => clock.set(run, Math.max(0, ms)),
      setInterval: (run: () => void, ms = 1) => clock.repeat(run, Math.max(1, ms)),
      setImmediate: (run: () => void) => clock.set(run, 0),
      clearTimeout: clear,
      clearInterval: clear,
      clearImmediate: clear,
    }),
    replace(performance, { now: () => clock.nowMs }),
    replace(Date, { now: () => EPOCH_MS + clock.nowMs }),
    replace(Math, { random: Math.random }),
    // Stack traces would take most of the time.
    replace(Error, { stackTraceLimit: 0 }),
  ];
}

/** Runs `work` with the global timers and clocks replaced, from a time of 0. It may replace `Math.random` too. */
export async function inVirtualTime<Result>(work: () => Promise<Result>): Promise<Result> {
  const clock = new VirtualClock();
  const undo = install(clock);
  try {
    let running = true;
    const result = work();
    const stop = (): boolean => (running = false);
    result.then(stop, stop);
    const step = (): void => void (running && clock.runNext());
    while (running) {
      for (let count = 0; count < TIMERS_PER_TURN; count++) nextTurn(step);
      await new Promise((resolve) => nextTurn(resolve));
    }
    return await result;
  } finally {
    for (const restore of undo) restore();
  }
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
