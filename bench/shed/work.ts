import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';

/** What a request makes the server do. */
export interface Work {
  readonly cpuMs: number;
  /** Waits before and after that, as for a database. */
  readonly beforeMs?: number;
  readonly afterMs?: number;
  /** One request in this many does the work of them all. */
  readonly oneIn?: number;
}

/** Work of the server's own: pieces of `cpuMs`, with pauses between them. */
export interface Job {
  readonly cpuMs: number;
  readonly pauseMs: number;
}

export function burn(ms: number): void {
  const until = performance.now() + ms;
  while (performance.now() < until);
}

export async function perform({ cpuMs, beforeMs, afterMs, oneIn = 1 }: Work): Promise<void> {
  if (beforeMs) await sleep(beforeMs * (0.5 + Math.random()));
  if (Math.random() * oneIn < 1) burn(cpuMs * oneIn);
  if (afterMs) await sleep(afterMs);
}

export async function runJob({ cpuMs, pauseMs }: Job): Promise<never> {
  for (;;) {
    await (pauseMs > 0 ? sleep(pauseMs) : nextTurn());
    burn(cpuMs);
  }
}
