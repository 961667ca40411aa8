import { definePolicy } from 'nestjs-breakwater';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { boot } from '../support/app.js';
import { httpError, refused } from '../support/errors.js';
import { errorOf, fakeClock, never, settle, sleep, times } from '../support/time.js';

async function started() {
  const { registry } = await boot({}, { defaults: { budget: false } });
  fakeClock();
  return registry;
}

const fail = () => sleep(10).then(() => Promise.reject(refused()));

describe('execute, with options like those of an earlier call', () => {
  it('gives each of several calls at once its own functions', async () => {
    const registry = await started();
    const asked: string[] = [];
    const calls = times(3, (n) =>
      registry.execute('dep', fail, {
        partitionBy: () => `key ${n}`,
        rateLimit: { cost: () => (asked.push(`cost ${n}`), 1) },
        breaker: { isFailure: () => (asked.push(`isFailure ${n}`), false) },
        retry: {
          attempts: 2,
          when: () => (asked.push(`when ${n}`), true),
          backoff: () => (asked.push(`backoff ${n}`), 1),
          beforeRetry: async () => asked.push(`beforeRetry ${n}`),
          idempotencyKey: () => (asked.push(`key ${n}`), n),
        },
        fallback: { handler: () => n, when: () => (asked.push(`covers ${n}`), true) },
      }),
    );
    expect((await settle(Promise.all(calls))).value).toEqual([0, 1, 2]);
    const roles = ['cost', 'isFailure', 'when', 'backoff', 'beforeRetry', 'key', 'covers'];
    expect(new Set(asked)).toEqual(new Set(roles.flatMap((role) => times(3, (n) => `${role} ${n}`))));
    expect(registry.snapshot().dep!.partitions!.keys).toBe(3);
  });

  it('follows an object that is changed between calls', async () => {
    const registry = await started();
    const options = { retry: { attempts: 2 }, fallback: () => 'first' };
    const work = vi.fn(fail);
    const first = registry.execute('dep', work, options);
    options.retry.attempts = 4;
    options.fallback = () => 'second';
    expect((await settle(Promise.all([first, registry.execute('dep', work, options)]))).value).toEqual([
      'first',
      'second',
    ]);
    expect(work).toHaveBeenCalledTimes(6);
  });

  it('follows options that a getter gives, and more sets of options than it keeps', async () => {
    const registry = await started();
    let ms = 0;
    const live = new (class {
      get deadline() {
        return ms;
      }
    })();
    for (ms of [...times(20, (n) => n + 1), 1, 20]) {
      const left = async ({ remainingMs }: any) => remainingMs;
      expect([
        await registry.execute('dep', left, live),
        await registry.execute('dep', left, { deadline: ms }),
      ]).toEqual([ms, ms]);
    }
  });

  it('still rejects an async predicate, and work that is no function', async () => {
    const registry = await started();
    const run = (when: any, work: any = async () => 1) => registry.execute('dep', work, { retry: { when } }) as any;
    await run(() => true);
    expect((await errorOf(run(async () => true))).message).toMatch(/"retry.when" .* not async/);
    expect((await errorOf(run(() => true, 'work'))).message).toMatch(/must be a function/);
  });

  it('keeps dependencies, operations and policies of the user’s own apart', async () => {
    const registry = await started();
    const Answer = definePolicy<{ text: string }>({
      name: 'answer',
      order: 50,
      operator:
        ({ text }) =>
        () =>
          of(text),
    });
    for (const text of ['a', 'b'])
      expect(await registry.execute('dep', never, { custom: [Answer({ text })] })).toBe(text);
    const seen: string[] = [];
    registry.traffic.subscribe(
      ({ type, dependency, method }) => type === 'call' && seen.push(`${dependency} ${method}`),
    );
    for (const [name, operation] of [
      ['a', 'x'],
      ['b', 'x'],
      ['a', 'y'],
    ])
      await registry.execute(name!, async () => 1, { operation });
    expect(seen).toEqual(['a x', 'b x', 'a y']);
  });

  it('lets each call return its own kind of value, and sees a new configuration', async () => {
    const registry = await started();
    const work = vi.fn(() => Promise.reject(httpError(429)));
    await settle(registry.execute('dep', work, { retry: true }));
    const values: number[] = [];
    registry.execute('dep', () => of(1, 2), { retry: true }).subscribe((value) => values.push(value));
    registry.configure('dep', { retry: { attempts: 5 } });
    await settle(registry.execute('dep', work, { retry: true }));
    expect([values, work.mock.calls.length]).toEqual([[1, 2], 8]);
  });
});
