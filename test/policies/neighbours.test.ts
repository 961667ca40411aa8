import { CircuitOpenError } from 'nestjs-breakwater';
import { lastValueFrom, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { refused } from '../support/errors.js';
import { subject } from '../support/subject.js';
import { advance, never, settle, sleep, times, track } from '../support/time.js';

const fail = () => Promise.reject(refused());

describe('a call nested in a call to another dependency', () => {
  it('takes a slot of its own, and gives it back', async () => {
    const { call, dep, registry } = await subject('promise', { bulkhead: true });
    const active = () => [dep.bulkhead.active, registry.get('other').bulkhead.active];
    expect(await call(() => registry.execute('other', async () => active(), { bulkhead: true }))).toEqual([1, 1]);
    expect(active()).toEqual([0, 0]);
  });

  it('is counted by its own breaker, and is no part of the outer probe', async () => {
    const { call, dep, registry } = await subject('promise', { breaker: { minCalls: 1 } });
    const nested = () => registry.execute('other', fail, { breaker: { minCalls: 1, openMs: 60_000 } });
    await settle(call(nested));
    expect([dep.breaker.state, registry.get('other').breaker.state]).toEqual(['open', 'open']);
    await advance(5000);
    expect((await settle(call(nested))).error).toMatchObject({ dependency: 'other' });
  });
});

describe('a call nested in a call to the same dependency', () => {
  it('is counted, and is refused once the circuit opens, if the outer call is no probe', async () => {
    const { call, dep } = await subject('promise', { breaker: { minCalls: 2 } });
    const { error } = await settle(call(() => Promise.allSettled([call(fail), call(fail)]).then(() => call(never))));
    expect([error instanceof CircuitOpenError, dep.breaker.state]).toEqual([true, 'open']);
  });

  it('is refused if the outer probe’s trial is over', async () => {
    const { call, dep } = await subject('promise', { breaker: { minCalls: 1 } });
    await settle(call(fail));
    await advance(5000);
    expect((await settle(call(() => (dep.breaker.forceOpen(), call(() => 'ran'))))).error).toBeInstanceOf(
      CircuitOpenError,
    );
  });
});

describe('the breaker', () => {
  it('counts a stream once, and times each attempt from its own start', async () => {
    const { call, dep, registry } = await subject('promise', { breaker: { slowCallMs: 100 } });
    await advance(1000);
    await lastValueFrom(registry.execute('dep', () => of(1, 2, 3), { breaker: true }));
    await settle(call(() => sleep(10)));
    expect(dep.snapshot().breaker).toMatchObject({ calls: 2, failures: 0 });
  });

  it.each([[{ windowMs: 500 }], [{ windowCalls: 20 }], [{ minCalls: 5 }]])(
    'starts a new window after %o',
    async (breaker) => {
      const { call, dep, registry } = await subject('promise', { breaker: true });
      await settle(call(fail));
      registry.configure('dep', { breaker });
      expect(dep.snapshot().breaker.calls).toBe(0);
    },
  );

  it('takes a burn rate, and lets a higher layer swap windowCalls for windowMs and back', async () => {
    const options = { defaults: { breaker: { windowMs: 1, failureRate: 1 } } };
    const { call, dep } = await subject('promise', { breaker: { slo: 0.9, burnRate: '5', windowCalls: 10 } }, options);
    for (const work of [...times(5, () => () => 'ok'), ...times(4, () => fail)]) await settle(call(work));
    expect(dep.breaker.state).toBe('closed');
    await settle(call(fail));
    expect(dep.breaker.state).toBe('open');
  });
});

describe('the budget under a new configuration', () => {
  it.each([
    ['full', 0, 50, 50],
    ['in use', 1, 50, 18],
    ['in use', 1, 5, 5],
  ])('%s (%#)', async (_, failures, capacity, tokens) => {
    const { call, dep, registry } = await subject(
      'promise',
      { retry: true },
      { defaults: { budget: { refillPerSecond: 0 } } },
    );
    if (failures) await settle(call(fail));
    registry.configure('dep', { budget: { capacity } });
    expect(dep.budget.tokens).toBe(tokens);
  });

  it('is unlimited while off, and refills only for the time that has passed', async () => {
    const { call, dep, registry, eventsOf } = await subject(
      'promise',
      { retry: { attempts: 50 } },
      { defaults: { budget: false } },
    );
    await settle(call(fail));
    expect(eventsOf('retry')).toHaveLength(49);

    await advance(100_000);
    registry.configure('dep', { budget: true });
    await settle(call(fail));
    expect([eventsOf('retry').length, dep.budget.tokens]).toEqual([69, expect.closeTo(0)]);
  });

  it('needs ten outcomes before the failure rate stops a retry', async () => {
    const { call, eventsOf } = await subject(
      'promise',
      { retry: { attempts: 50 } },
      { defaults: { budget: { maxFailureRate: 0.5 } } },
    );
    await settle(call(fail));
    expect(eventsOf('retry-withheld')).toMatchObject([{ reason: 'failure-rate', attempt: 10 }]);
  });
});

describe('options', () => {
  it.each([
    [{ breaker: { slo: 0 } }, /"breaker\.slo" is 0/],
    [{ breaker: { slo: 1 } }, /"breaker\.slo" is 1/],
    [{ breaker: { burnRate: 0 } }, /"breaker\.burnRate" is 0, but must be a number above 0/],
    [{ budget: { ratio: -1 } }, /"budget\.ratio" is -1, but must be a number, 0 or more/],
  ])('%j is rejected', async (options, message) => {
    const { registry } = await subject('promise', { retry: true });
    expect(() => registry.configure('dep', options)).toThrow(message);
  });

  it.each([
    ['full', 25],
    ['half', 50],
  ] as const)('take a deadline as text, and %s jitter by name', async (jitter, delayMs) => {
    const { call, eventsOf } = await subject('promise', { deadline: '60', retry: { jitter, backoff: 'exponential' } });
    vi.mocked(Math.random).mockReturnValue(0.5);
    track(call(fail));
    await advance(60);
    expect(eventsOf('retry').map((event) => event.delayMs)).toEqual([delayMs]);
  });
});
