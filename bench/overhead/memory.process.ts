import { setImmediate } from 'node:timers/promises';
import { median } from '../support/statistics.js';
import { LIMIT } from './settings.js';
import { startApp } from './subjects/app.js';

export interface MemoryResult {
  readonly bytesPerQueuedCall: number;
  /** Microseconds to admit and drain one call. */
  readonly perCallOf10k: number;
  readonly perCallOf100k: number;
  readonly growthOverMillionBytes: number;
}

const { client, registry } = await startApp({ bulkhead: { limit: LIMIT, queue: 100_000, maxWaitMs: 60_000 } });

/** Gives the bytes that are left on the heap. */
function collectGarbage(): number {
  if (!globalThis.gc) throw new Error('Run with --expose-gc.');
  globalThis.gc();
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

/** Fills every slot, queues `count` calls behind them, calls `whileQueued`, and drains them all. */
async function queueAndDrain(count: number, whileQueued?: () => void): Promise<void> {
  const gate = setImmediate();
  const running = Array.from({ length: LIMIT }, () => client.all(() => gate));
  let last: Promise<unknown> | undefined;
  for (let left = count; left > 0; left--) last = client.one();
  const { queued } = registry.get('dep').bulkhead;
  if (queued !== count) throw new Error(`${queued} calls were queued, not ${count}.`);
  whileQueued?.();
  await Promise.all([...running, last]);
}

/** Both sizes make the same number of calls in a sample, so that both pay for collecting them. */
async function microsecondsPerCall(count: number): Promise<number> {
  const samples: number[] = [];
  for (let round = 0; round < 5; round++) {
    collectGarbage();
    const startedAt = performance.now();
    for (let left = 100_000; left > 0; left -= count) await queueAndDrain(count);
    samples.push((performance.now() - startedAt) / 100);
  }
  return median(samples);
}

async function heapAfter(calls: number): Promise<number> {
  for (let left = calls; left > 0; left--) await client.one();
  await setImmediate();
  return collectGarbage();
}

const heapWhenWarm = await heapAfter(500_000);
const growthOverMillionBytes = (await heapAfter(1_000_000)) - heapWhenWarm;
let bytesPerQueuedCall = NaN;
const heapWhenIdle = collectGarbage();
await queueAndDrain(100_000, () => (bytesPerQueuedCall = (collectGarbage() - heapWhenIdle) / 100_000));

const result: MemoryResult = {
  growthOverMillionBytes,
  bytesPerQueuedCall,
  perCallOf10k: await microsecondsPerCall(10_000),
  perCallOf100k: await microsecondsPerCall(100_000),
};
console.log(JSON.stringify(result));
