/** What every contender is given. */
export const TIMEOUT_MS = 10_000;
export const LIMIT = 100;

export type Work = () => Promise<unknown>;

export function collectGarbage(): number {
  if (!globalThis.gc) throw new Error('Run with --expose-gc.');
  globalThis.gc();
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}
