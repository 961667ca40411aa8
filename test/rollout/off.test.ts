import { breakwaterFetch, CircuitHealthIndicator, currentCall, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { answer, startServer } from '../support/server.js';
import { liveSubject, STYLES, subject } from '../support/subject.js';
import { advance, errorOf, never, settle, sleep, times, track } from '../support/time.js';

const fail = () => Promise.reject(refused());
const ALL = {
  retry: true,
  breaker: { minCalls: 1 },
  bulkhead: { limit: 1, queue: 0 },
  rateLimit: { limit: 1, maxWaitMs: 0 },
  deadline: 10,
  fallback: () => 'fallback',
};

describe.each(STYLES)('mode off, as %s', (style) => {
  it('runs every call once, and says nothing', async () => {
    const { call, events } = await subject(style, ALL, { defaults: { mode: 'off' } });
    const work = vi.fn(() => sleep(100).then(fail));
    const results = times(5, () => track(call(work)));
    await advance(5000);
    expect(results.map(({ error }) => error.code)).toEqual(times(5, () => 'ECONNREFUSED'));
    expect(work).toHaveBeenCalledTimes(5);
    expect([events, ourLogs()]).toEqual([[], []]);
  });

  it('still ends with its caller’s deadline', async () => {
    const { call } = await subject(style, { retry: true }, { defaults: { mode: 'off' } });
    const { error } = await settle(withCallContext({ timeoutMs: 50 }, () => call(never)));
    expect(error.code).toBe('DEADLINE_EXCEEDED');
  });
});

describe('the kill switch', () => {
  it.each([{ mode: 'off' }, { mode: ' OFF ' }, { breaker: false }, { breaker: 'false' as const }])(
    '%j lets calls through an open circuit, which is closed when it is switched on again',
    async (off) => {
      const { call, registry, dep } = await subject('promise', { breaker: { minCalls: 1, openMs: 60_000 } });
      await errorOf(call(fail));
      registry.configure('dep', off);
      expect(await call(() => 1)).toBe(1);
      await errorOf(call(fail));
      registry.configure('dep', { mode: 'enforce', breaker: true });
      expect(dep.breaker.state).toBe('closed');
      await errorOf(call(fail));
      expect(dep.breaker.state).toBe('open');
    },
  );

  it.each([{ mode: 'off' }, { breaker: false }])(
    '%j overrules a forced circuit, and does not forget it',
    async (off) => {
      const { call, registry, dep, app } = await subject(
        'promise',
        { breaker: true },
        { defaults: { critical: true } },
      );
      const status = () => app.get(CircuitHealthIndicator).report().status;
      dep.breaker.forceOpen();
      registry.configure('dep', off);
      expect([await call(() => 1), status()]).toEqual([1, 'up']);
      registry.configure('dep', { mode: 'enforce', breaker: true });
      expect([(await errorOf(call(() => 1))).code, status()]).toEqual(['CIRCUIT_OPEN', 'down']);
    },
  );

  it.each([{ mode: 'off' }, { mode: 'observe' }, { retry: false }])(
    '%j keeps the idempotency keys, which a caller’s own repeat relies on',
    async (off) => {
      const { url, hits } = await startServer(answer(200));
      const { call, registry } = await liveSubject('promise', { retry: { idempotencyKey: () => 'order-1' } });
      const pay = () => call(() => breakwaterFetch(url, { method: 'POST' }).then(() => currentCall()!.idempotencyKey));
      await pay();
      registry.configure('dep', off);
      expect(await pay()).toBe('order-1');
      expect(hits[0]!.headers['idempotency-key']).toMatch(/^\w{64}$/);
      expect(hits[1]!.headers['idempotency-key']).toBe(hits[0]!.headers['idempotency-key']);
    },
  );

  it('leaves a call in flight its retries', async () => {
    const { call, registry } = await subject('promise', { retry: true });
    const work = vi.fn(() => sleep(10).then(fail));
    const result = call(work);
    registry.configure('dep', { mode: 'off' });
    await settle(result);
    expect(work).toHaveBeenCalledTimes(3);
  });

  it('does not hide a mistake until the switch to enforce', async () => {
    await expect(subject('promise', { deadline: true }, { defaults: { mode: 'off' } })).rejects.toThrow(/has no time/);
  });

  it('rejects a mode that does not exist', async () => {
    await expect(subject('promise', {}, { defaults: { mode: 'shadow' } })).rejects.toThrow(
      `"defaults.mode" is 'shadow', but must be 'enforce', 'observe' or 'off'`,
    );
  });
});

describe('one policy switched off', () => {
  it.each([
    ['retry', { retry: true }, 1, fail, 'retry'],
    ['deadline', { deadline: 10 }, 1, () => sleep(50), 'deadline'],
    ['bulkhead', { bulkhead: { limit: 1, queue: 0 } }, 2, () => sleep(50), 'refused'],
    ['rateLimit', { rateLimit: { limit: 1, maxWaitMs: 0 } }, 2, () => 1, 'refused'],
    ['hedge', { hedge: { idempotent: true, delayMs: 5 } }, 1, () => sleep(50), 'hedge'],
    ['fallback', { fallback: () => 1 }, 1, fail, 'fallback'],
  ])(
    '%s: false, in the defaults, overrules the decorator until the dependency says true',
    async (name, policies, calls, work, type) => {
      const { call, registry, eventsOf, dep } = await subject('promise', policies, { defaults: { [name]: false } });
      const run = () => (times(calls, () => track(call(work))), advance(5000));
      await run();
      expect([eventsOf(type), dep.snapshot().off]).toEqual([[], [name]]);
      registry.configure('dep', { [name]: true });
      await run();
      expect(eventsOf(type)).not.toEqual([]);
      expect(dep.snapshot().off).toBeUndefined();
    },
  );

  it.each([{ limit: '' }, { limit: 1 }])('is not switched on by one dependency’s %j', async (bulkhead) => {
    const { dep } = await subject(
      'promise',
      { bulkhead: true },
      { defaults: { bulkhead: 'off' as any }, dependencies: { dep: { bulkhead } } },
    );
    expect(dep.snapshot().off).toEqual(['bulkhead']);
  });

  it('says that it takes a flag', async () => {
    await expect(subject('promise', {}, { defaults: { breaker: 'maybe' as any } })).rejects.toThrow(
      `"defaults.breaker" is 'maybe', but must be an object of options, or true or false.`,
    );
  });

  it('leaves the others on, and keeps its own numbers for later', async () => {
    const options = { dependencies: { dep: { retry: { attempts: 5 } } } };
    const { call, registry } = await subject('promise', { retry: true, deadline: 1000 }, options);
    registry.configure('dep', { retry: false });
    expect((await settle(call(never))).error.code).toBe('DEADLINE_EXCEEDED');
    registry.configure('dep', { retry: true });
    const work = vi.fn(fail);
    await settle(call(work));
    expect(work).toHaveBeenCalledTimes(5);
  });
});
