import { describe, expect, it, vi } from 'vitest';
import { refused } from '../support/errors.js';
import { liveSubject } from '../support/subject.js';
import { errorOf, never, track } from '../support/time.js';

/** The timers that were set during the test, have not been cleared, and would keep the process alive. */
function watchTimers() {
  const [set, clear] = [vi.spyOn(globalThis, 'setTimeout'), vi.spyOn(globalThis, 'clearTimeout')];
  return () =>
    set.mock.results
      .filter((_, index) => set.mock.calls[index]![1]! > 50_000)
      .map(({ value }) => value)
      .filter((timer) => timer.hasRef() && !clear.mock.calls.some(([cleared]) => cleared === timer));
}

describe('nothing keeps the process alive', () => {
  it('after app.close() with calls sleeping, hanging and queued, or made later', async () => {
    const { call, app, dep, registry } = await liveSubject('promise', {
      deadline: { ms: 90_000, attemptMs: 80_000 },
      retry: { delayMs: 60_000, maxElapsedMs: 90_000, jitter: 'none' },
      bulkhead: { limit: 1, maxWaitMs: 70_000 },
    });
    const holding = watchTimers();
    const sleeping = errorOf(call(() => Promise.reject(refused())));
    await expect.poll(() => dep.bulkhead.active).toBe(0);
    [never, never].map(call).forEach(track);
    await expect.poll(() => holding().length).toBe(4);

    await app.close();
    expect((await sleeping).code).toBe('ECONNREFUSED');
    track(registry.execute('late', never, { deadline: 99_000 }));
    expect(holding()).toEqual([]);
  });

  it('while a slot waits to be reclaimed', async () => {
    const { call, dep } = await liveSubject('promise', { deadline: 1, bulkhead: true });
    const holding = watchTimers();
    await errorOf(call(never));
    expect([dep.bulkhead.active, holding()]).toEqual([1, []]);
  });
});
