import { Injectable } from '@nestjs/common';
import { Bulkhead, CircuitBreaker, CircuitHealthIndicator, Deadline, Dependency, Retry } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { bootService } from '../support/app.js';
import { refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { advance, deferred, fakeClock, never, settle, times, track } from '../support/time.js';

@Injectable()
@Dependency('hooks', { partitionBy: (tenant) => tenant })
class Hooks {
  @Deadline({ attemptMs: 1e6 })
  @Retry({ attempts: 2 })
  @CircuitBreaker({ minCalls: 2 })
  @Bulkhead({ limit: 1, queue: 0, reclaimAfterMs: 1e7 })
  async send(_tenant: unknown, work: () => unknown = () => 'sent') {
    return work();
  }
}

const fail = () => Promise.reject(refused());

async function setUp(partitions = {}) {
  const booted = await bootService(Hooks, { dependencies: { hooks: { partitions, critical: true } } });
  fakeClock();
  const health = () => booted.app.get(CircuitHealthIndicator).check().circuits;
  return { ...booted, hooks: booted.registry.get('hooks'), health };
}

describe('partitionBy', () => {
  it('gives each key its own breaker, bulkhead and budget', async () => {
    const { service, hooks, events, health } = await setUp();
    await settle(service.send('broken', fail));
    track(service.send('stuck', never));
    expect((await settle(service.send('broken'))).error.code).toBe('CIRCUIT_OPEN');
    await expect(service.send('stuck')).rejects.toMatchObject({ code: 'BULKHEAD_FULL' });
    expect(await service.send(7)).toBe('sent');
    expect([hooks.partition('broken')!.budget.tokens, hooks.partition('7')!.budget.tokens]).toEqual([19, 20.1]);
    expect(hooks.snapshot().partitions).toEqual({ keys: 3, open: 1, halfOpen: 0, active: 1, queued: 0 });
    expect(events).toContainEqual({
      type: 'state-change',
      dependency: 'hooks',
      partition: 'broken',
      from: 'closed',
      to: 'open',
    });
    expect(health()).toMatchObject({ status: 'degraded', open: [] });
  });

  it('evicts the longest idle key, and never one with a call in flight', async () => {
    const { service, hooks } = await setUp({ max: 3 });
    track(service.send('busy', never));
    for (const key of ['a', 'b', 'a', 'c']) await service.send(key);
    expect(['busy', 'a', 'b', 'c'].filter((key) => hooks.partition(key))).toEqual(['busy', 'a', 'c']);
  });

  it('forgets idle keys, but not one whose work outlived its caller', async () => {
    const { service, hooks } = await setUp();
    const work = deferred();
    await service.send('idle');
    track(service.send('stuck', () => work.promise));
    await advance(5e6);
    expect(hooks.snapshot().partitions).toMatchObject({ keys: 1, active: 1 });
    work.resolve();
    await advance(600_000);
    expect(hooks.snapshot().partitions).toMatchObject({ keys: 0, active: 0 });
  });

  it('uses the shared state for a nullish key, and when every key is busy', async () => {
    const { service, hooks } = await setUp({ max: 1 });
    track(service.send('busy', never));
    await service.send(undefined);
    await service.send('overflow');
    expect(hooks.snapshot()).toMatchObject({ breaker: { calls: 2 }, partitions: { keys: 1 } });
  });

  it('keeps long keys apart, and refuses a key that is an object', async () => {
    const { service, hooks } = await setUp();
    const long = 'x'.repeat(10_000);
    await settle(service.send(`${long}1`, fail));
    expect(await service.send(`${long}2`)).toBe('sent');
    expect(hooks.partition(`${long}1`)!.breaker.state).toBe('open');
    await expect(service.send({ id: 1 })).rejects.toThrow(/Hooks\.send: partitionBy gave .*Return a string/);
  });

  it('reaches every key with forceOpen, reset and configure', async () => {
    const { service, hooks, registry } = await setUp();
    await settle(service.send('broken', fail));
    hooks.breaker.forceOpen();
    await expect(service.send('new')).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
    hooks.breaker.reset();
    expect(await service.send('broken')).toBe('sent');
    registry.configure('hooks', { bulkhead: { limit: 4 } });
    expect(hooks.partition('broken')!.bulkhead.limit).toBe(4);
  });

  it('keeps health and the log small with 100,000 failing keys', { tags: 'slow' }, async () => {
    const { service, registry, health } = await setUp();
    registry.configure('hooks', { retry: { attempts: 1 }, breaker: { minCalls: 1 } });
    const error = refused();
    for (let i = 0; i < 100_000; i++)
      await service.send(`line\n${i}`, () => Promise.reject(error)).catch(() => undefined);
    expect(health().dependencies.hooks!.partitions).toMatchObject({ keys: 10_000, open: 10_000 });
    expect(JSON.stringify(health()).length).toBeLessThan(500);
    expect(ourLogs()).toEqual(
      times(10, (i) => expect.stringContaining(`Circuit "hooks" for key "line\\n${i}" is open.`)),
    );

    await advance(60_000);
    await settle(service.send('last', fail));
    expect(ourLogs().at(-1)).toContain('99990 earlier changes were not logged');
  });
});
