import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { worldOf } from './generate.js';
import { type Score, scoreOf } from './play.js';

export interface Result extends Score {
  readonly seed: number;
}

/** A thread is replaced after this many worlds, since the applications that it boots are never closed. */
const WORLDS_PER_THREAD = 100;

/** Plays the worlds of these seeds in threads, since virtual time is global. */
export async function playAll(seeds: readonly number[], threads: number): Promise<Result[]> {
  const waiting = [...seeds];
  const results: Result[] = [];
  const work = async (): Promise<void> => {
    while (waiting.length > 0) {
      const worker = new Worker(new URL(import.meta.url), { workerData: waiting.splice(0, WORLDS_PER_THREAD) });
      const [played] = (await once(worker, 'message')) as [Result[]];
      results.push(...played);
      console.error(`${results.length} of ${seeds.length}`);
    }
  };
  await Promise.all(Array.from({ length: threads }, work));
  return results.sort((one, other) => one.seed - other.seed);
}

if (!isMainThread) {
  const results: Result[] = [];
  for (const seed of workerData as number[]) results.push({ seed, ...(await scoreOf(worldOf(seed))) });
  parentPort?.postMessage(results);
}
