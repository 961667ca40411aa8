import { setImmediate } from 'node:timers/promises';
import { median } from '../support/statistics.js';
import { LIMIT } from './settings.js';
import { startApp } from './subjects/app.js';

export interface MemoryResult {
  readonly bytesPerQueuedCall: number;
  /** Microseconds to admit and drain one call. */
  readonly perCallOf10k: number;
  readonly perCallOf100k: number;
  /** Over ten times the calls of the warm-up, and ten times the keys and entries that may be kept. */
  readonly growthBytes: Record<'calls' | 'keys' | 'entries', number>;
  readonly bytesPerKey: number;
}

const MAX_KEYS = 10_000;

const { client, extras, registry } = await startApp({
  bulkhead: { limit: LIMIT, queue: 100_000, maxWaitMs: 60_000 },
  cache: { ttlMs: '1h' },
});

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

let made = 0;

async function heapAfter(calls: number, call: (key: string) => Promise<unknown>): Promise<number> {
  for (let left = calls; left > 0; left--) await call(`key-${1e7 + made++}`);
  await setImmediate();
  return collectGarbage();
}

async function growthOver(calls: number, call: (key: string) => Promise<unknown>): Promise<number> {
  const heapWhenWarm = await heapAfter(calls, call);
  return (await heapAfter(10 * calls, call)) - heapWhenWarm;
}

const keyed = await startApp({ bulkhead: {}, partitionBy: (key: string) => key });
const heapWithNoKeys = await heapAfter(10_000, () => keyed.client.one());
const bytesPerKey = ((await heapAfter(MAX_KEYS, (key) => keyed.client.one(key))) - heapWithNoKeys) / MAX_KEYS;
const growthBytes = {
  calls: await growthOver(100_000, () => client.one()),
  keys: await growthOver(2 * MAX_KEYS, (key) => keyed.client.one(key)),
  entries: await growthOver(10_000, (key) => extras.cached(key, async () => ({ key }))),
};
let bytesPerQueuedCall = NaN;
const heapWhenIdle = collectGarbage();
await queueAndDrain(100_000, () => (bytesPerQueuedCall = (collectGarbage() - heapWhenIdle) / 100_000));

const result: MemoryResult = {
  growthBytes,
  bytesPerKey,
  bytesPerQueuedCall,
  perCallOf10k: await microsecondsPerCall(10_000),
  perCallOf100k: await microsecondsPerCall(100_000),
};
console.log(JSON.stringify(result));
