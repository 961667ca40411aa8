import { withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { subject } from '../support/subject.js';
import { advance, settle, sleep, times, track } from '../support/time.js';

/** A bulkhead with no fixed limit, which has learnt that a call takes 100 ms. */
async function trained(bulkhead: object) {
  const built = await subject('promise', { bulkhead });
  for (let i = 0; i < 30; i++) await settle(built.call(() => sleep(100)));
  return built;
}

describe('a bulkhead that tunes itself', () => {
  it.each([
    ['refuses it by default', undefined, 0],
    ['runs it if maxWaitMs is set', 1000, 1],
  ])('and has a slot only once a call has too little time left %s', async (_, maxWaitMs, runs) => {
    const { call } = await trained({ minLimit: 1, maxLimit: 1, maxWaitMs });
    const work = vi.fn();
    track(call(() => sleep(100)));
    track(withCallContext({ timeoutMs: 150 }, () => call(work)));
    await advance(200);
    expect(work).toHaveBeenCalledTimes(runs);
  });

  it('takes slow calls that their callers cancel for no sign of overload', async () => {
    const { call, dep } = await trained({});
    const { limit } = dep.bulkhead;
    for (let round = 0; round < 10; round++) {
      const caller = new AbortController();
      times(limit, () => track(withCallContext({ signal: caller.signal }, () => call(() => sleep(901)))));
      await advance(900);
      caller.abort();
      await advance(1);
    }
    expect(dep.bulkhead.limit).toBeGreaterThanOrEqual(limit);
  });
});
