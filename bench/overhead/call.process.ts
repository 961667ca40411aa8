import { setImmediate } from 'node:timers/promises';
import { median } from '../support/statistics.js';
import { sendToParent } from './child.js';
import { type Contender, type ContenderName, CONTENDERS } from './contenders.js';

const WARM_UP_MS = 700;
const MEASURE_MS = 800;
const CALLS_PER_BATCH = 5000;

const contender: Contender = CONTENDERS[process.argv[2] as ContenderName];
const { concurrency = 1 } = contender;
const call = await contender.prepare();

async function caller(): Promise<void> {
  for (let left = CALLS_PER_BATCH / concurrency; left > 0; left--) await call();
}

/** Microseconds per call, for each batch. A batch includes the turn of the event loop that tidies up after it. */
async function runBatches(forMs: number): Promise<number[]> {
  const samples: number[] = [];
  for (const endAt = performance.now() + forMs; performance.now() < endAt;) {
    const startedAt = performance.now();
    await Promise.all(Array.from({ length: concurrency }, caller));
    await setImmediate();
    samples.push(((performance.now() - startedAt) * 1000) / CALLS_PER_BATCH);
  }
  return samples;
}

await runBatches(WARM_UP_MS);
sendToParent(median(await runBatches(MEASURE_MS)));
