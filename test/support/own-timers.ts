import { AsyncLocalStorage } from 'node:async_hooks';

// Test files may share a process. A socket or a timer that an earlier test left behind must not set timers on
// this test's fake clock, where they would be counted as its own.

const owner = new AsyncLocalStorage<object>();
const realSetTimeout = setTimeout;
let current: object | undefined;

export const runAsOwner = (test: () => Promise<void>) => owner.run((current = {}), test);

export function keepOthersOffFakeClock() {
  const fake = setTimeout;
  const choose = (...args: Parameters<typeof setTimeout>) =>
    (owner.getStore() ?? current) === current ? fake(...args) : realSetTimeout(...args).unref();
  Object.assign(globalThis, { setTimeout: Object.assign(choose, fake) });
}
