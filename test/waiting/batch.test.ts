import { setImmediate as nextTurn } from 'node:timers/promises';
import { type ExecuteOptions, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { httpError } from '../support/errors.js';
import { type Style, subject } from '../support/subject.js';
import { sleep, times, track } from '../support/time.js';

const retry = { idempotent: true };
const ALL = { deadline: 2000, retry, breaker: true, bulkhead: true };

async function runBatch(style: Style, policies: ExecuteOptions, outageAtMs: number) {
  const { call } = await subject(style, policies);
  const start = performance.now();
  let failedLate = 0;
  const [failure, naps] = [httpError(503), new Map<number, Promise<void>>()];
  const work = async () => {
    const sinceMs = performance.now() - start - outageAtMs;
    // One timer for the calls that start together, since the fake clock slows with each.
    await (naps.get(sinceMs) ?? naps.set(sinceMs, sleep(20)).get(sinceMs));
    if (sinceMs < 0 || sinceMs >= 1000) return;
    if (sinceMs > 20) failedLate++;
    throw failure;
  };
  const batch = track(withCallContext({ wait: true }, () => Promise.allSettled(times(5000, () => call(work)))));
  while (batch.state === 'pending' && performance.now() - start < 30_000) await nextTurn(vi.advanceTimersByTime(10));
  const done = batch.value?.filter(({ status }: any) => status === 'fulfilled').length;
  return { done, failedLate };
}

describe('a batch of 5,000 through an outage of 1 s', () => {
  it.each<[string, Style, ExecuteOptions, number]>([
    ['from its start', 'observable', ALL, 0],
    ['once the limit has grown', 'promise', ALL, 100],
    ['with no bulkhead', 'execute', { retry }, 0],
    ['with no retry', 'unannotated observable', { breaker: true, bulkhead: { limit: 25 } }, 300],
  ])('completes 99 in 100 %s, and sends only probes into the outage', async (_, ...args) => {
    const { done, failedLate } = await runBatch(...args);
    expect(done).toBeGreaterThanOrEqual(4950);
    expect(failedLate).toBeLessThanOrEqual(5);
  });
});
