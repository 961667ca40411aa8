import { vi } from 'vitest';
import { keepOthersOffFakeClock } from './own-timers.js';

/** Call it after the app has booted. `random` pins the jitter. */
export function fakeClock(random = 0) {
  vi.useFakeTimers();
  keepOthersOffFakeClock();
  vi.spyOn(Math, 'random').mockReturnValue(random);
}

export const advance = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
export const sleep = (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms));
export const never = () => new Promise<never>(() => undefined);

export interface Tracked {
  state: 'pending' | 'resolved' | 'rejected';
  value?: any;
  error?: any;
}

/** Makes a Promise's state readable while a fake clock is stepped. */
export function track(promise: PromiseLike<unknown>): Tracked {
  const tracked: Tracked = { state: 'pending' };
  promise.then(
    (value) => Object.assign(tracked, { state: 'resolved', value }),
    (error) => Object.assign(tracked, { state: 'rejected', error }),
  );
  return tracked;
}

/** Steps the fake clock until the Promise settles. */
export async function settle(promise: PromiseLike<unknown>) {
  const tracked = track(promise);
  await advance();
  while (tracked.state === 'pending' && vi.getTimerCount() > 0)
    await vi.advanceTimersToNextTimerAsync().then(() => advance());
  return tracked;
}

export function deferred<T = unknown>() {
  let resolve!: (value?: T) => void;
  let reject!: (error: unknown) => void;
  const promise = new Promise<T | undefined>((...settlers) => ([resolve, reject] = settlers));
  return { promise, resolve, reject };
}

export const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, i) => make(i));

export const errorOf = (promise: PromiseLike<unknown>): Promise<any> =>
  Promise.resolve(promise).then(
    (value) => Promise.reject(new Error(`Expected a rejection, but got ${String(value)}`)),
    (error) => error,
  );

/** The fake timers that are pending, less that of the log's next summary. */
export const callTimers = (registry: any) => vi.getTimerCount() - Number(registry.table.journal.timer !== undefined);
