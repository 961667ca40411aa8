import { Injectable } from '@nestjs/common';
import {
  breakwaterFetch,
  CircuitHealthIndicator,
  currentCall,
  Deadline,
  Failover,
  Fallback,
  withCallContext,
} from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { bootService } from '../support/app.js';
import { connectionReset, httpError, refused } from '../support/errors.js';
import { answer, hang, reset, startServer } from '../support/server.js';
import { liveSubject, type Style, STYLES, subject } from '../support/subject.js';
import { advance, errorOf, never, settle, sleep, times, track } from '../support/time.js';

const TARGETS = ['eu', 'us'];
const fails = (error: unknown) => () => Promise.reject(error);

/** Each target answers with its name, unless a test has given it something else to do. */
async function regions(policies: any = {}, style: Style = 'promise', options = undefined) {
  const built = await subject(
    style,
    { deadline: 1000, ...policies, failover: { targets: TARGETS, ...policies.failover } },
    options,
  );
  const does: Record<string, () => unknown> = {};
  const visits: string[] = [];
  const ask = () =>
    built.call(async () => {
      const { target } = currentCall();
      visits.push(target);
      await does[target]?.();
      return target;
    });
  return { ...built, does, visits, ask, health: () => built.app.get(CircuitHealthIndicator).report() };
}

describe.each(STYLES)('@Failover, as %s', (style) => {
  it('goes to the first target, and to the next when that fails', async () => {
    const { ask, does, eventsOf } = await regions({}, style);
    expect(await ask()).toBe('eu');
    const error = refused();
    does.eu = fails(error);
    expect(await ask()).toBe('us');
    expect(eventsOf('failover')).toMatchObject([{ from: 'eu', to: 'us', error }]);
  });
});

describe('a call', () => {
  it.each([
    ['is out of quota', httpError(429)],
    ['is out of credit', httpError(402)],
    ['has spent its quota', Object.assign(httpError(429), { code: 'insufficient_quota' })],
    [
      'has no balance',
      Object.assign(httpError(400), { error: { error: { message: 'Your credit balance is too low.' } } }),
    ],
    ['says not to retry', httpError(503, { 'retry-after': '60', 'x-should-retry': 'false' })],
  ])('moves on from a target that %s', async (_name, error) => {
    const { ask, does } = await regions();
    does.eu = fails(error);
    expect(await ask()).toBe('us');
  });

  it.each([httpError(404), new TypeError('x is not a function')])('stays where it got %s', async (error) => {
    const { ask, does, visits } = await regions({ failover: { idempotent: true } });
    does.eu = fails(error);
    expect([await errorOf(ask()), visits]).toEqual([error, ['eu']]);
  });

  it('lets `when` choose', async () => {
    const { ask, does } = await regions({
      failover: { when: ({ response }) => ({ 401: true, 402: false })[response?.status] },
    });
    const endings = [];
    for (const error of [httpError(401), httpError(402), refused()]) {
      does.eu = fails(error);
      endings.push(await ask().catch(({ message }) => message));
    }
    expect(endings).toEqual(['us', 'status 402', 'us']);
  });

  it('does not wait for one target’s quota or slots while another has them', async () => {
    const metered = await regions({ rateLimit: { limit: 1, windowMs: 500 } });
    expect([await metered.ask(), await metered.ask()]).toEqual(['eu', 'us']);

    const { ask, does } = await regions({ bulkhead: { limit: 1 } });
    does.eu = () => sleep(900);
    const calls = times(2, () => track(ask()));
    await advance(900);
    expect(calls.map(({ value }) => value)).toEqual(['eu', 'us']);
  });

  it('waits for a target’s quota after all if the other fails, and gives a slow one its time if the other is open', async () => {
    const { ask, does, dep, visits } = await regions({
      rateLimit: { limit: 1, windowMs: 500 },
      failover: { idempotent: true },
    });
    does.us = fails(refused());
    await ask();
    expect([(await settle(ask())).value, visits]).toEqual(['eu', ['eu', 'us', 'eu']]);

    await advance(500);
    dep.partition('us').breaker.forceOpen();
    does.eu = () => sleep(900);
    expect((await settle(ask())).value).toBe('eu');
  });

  it('names each failure when all fail, and tells no client of them', async () => {
    const { ask, does } = await regions({ failover: { targets: [...TARGETS, 'asia'], idempotent: true } });
    Object.assign(does, { eu: fails(refused()), us: fails(httpError(402)), asia: never });
    const { error } = await settle(ask());
    expect(performance.now()).toBe(1000);
    expect(error.stack).toContain('"eu" ECONNREFUSED, "us" 402, "asia" DEADLINE_EXCEEDED');
    expect(error.failures.map(({ target }) => target)).toEqual(['eu', 'us', 'asia']);
    expect([error.code, error.getStatus()]).toEqual(['ALL_TARGETS_FAILED', 503]);
    expect(JSON.stringify(error.getResponse())).not.toMatch(/"eu"|402/);
  });

  it('is retried from the first target, and then falls back', async () => {
    const { ask, does, visits } = await regions({ retry: true, fallback: ({ code }) => code });
    does.eu = does.us = fails(refused());
    expect((await settle(ask())).value).toBe('ALL_TARGETS_FAILED');
    expect(visits).toEqual(['eu', 'us', 'eu', 'us']);
  });

  it('sends its hedge to the next target', async () => {
    const { ask, does, visits } = await regions({ hedge: { idempotent: true, delayMs: 50 } });
    does.eu = never;
    const call = track(ask());
    await advance(50);
    expect([call.value, visits]).toEqual(['us', ['eu', 'us']]);
  });

  it('waits for either target, if it can wait', async () => {
    const { ask, dep } = await regions();
    for (const target of TARGETS) dep.partition(target).breaker.forceOpen();
    await advance(3_600_000);
    const call = track(withCallContext({ wait: true }, ask));
    await advance(5000);
    dep.partition('us').breaker.reset();
    await advance(1000);
    expect(call.value).toBe('us');
  });
});

describe('the deadline', () => {
  const IDEMPOTENT = { failover: { idempotent: true } };

  it('is shared, so a target that hangs leaves the others time', async () => {
    const { ask, does } = await regions(IDEMPOTENT);
    does.eu = never;
    expect([(await settle(ask())).value, performance.now()]).toEqual(['us', 500]);
  });

  it('is not shared for a call that could not go elsewhere', async () => {
    const { ask, does } = await regions();
    does.eu = () => sleep(900);
    expect((await settle(ask())).value).toBe('eu');
  });

  it('costs a method that needs most of it one call', async () => {
    const { ask, does } = await regions(IDEMPOTENT);
    does.eu = does.us = () => sleep(700);
    const endings = [];
    while (endings.length < 30) endings.push((await settle(ask())).value);
    expect(endings).toEqual([undefined, ...times(29, () => 'eu')]);
  });

  it('costs a method with a slow tail one call', async () => {
    const { ask, does } = await regions(IDEMPOTENT);
    const endings = [];
    does.eu = does.us = () => sleep(endings.length % 10 === 9 ? 700 : 10);
    while (endings.length < 2000) endings.push((await settle(ask())).value);
    expect(endings.filter((target) => target !== 'eu')).toHaveLength(1);
  });

  it('gives way to attemptMs', async () => {
    const { ask, does } = await regions({ ...IDEMPOTENT, deadline: { ms: 1000, attemptMs: 800 } });
    does.eu = never;
    expect([(await settle(ask())).value, performance.now()]).toEqual(['us', 800]);
  });
});

describe('a target that is down', () => {
  it.each([
    [0.2, 'dead'],
    [20, 'dead'],
    [500, 'dead'],
    [0.2, 'hung'],
    [100, 'hung'],
  ])('loses no call at %d a second when %s, and gets its traffic back', async (perSecond, fault) => {
    const { ask, does, visits, health } = await regions({ retry: { idempotent: true }, bulkhead: true });
    does.us = () => sleep(20);
    does.eu = fault === 'dead' ? fails(refused()) : never;
    const calls = [];
    while (calls.length < Math.max(100, 4 * perSecond)) {
      calls.push(track(ask()));
      await advance(1000 / perSecond);
    }
    await advance(1000);
    expect(calls.filter(({ value }) => value !== 'us')).toEqual([]);
    if (perSecond > 1) expect(visits.filter((target) => target === 'eu').length).toBeLessThan(calls.length / 3);
    expect(health().status).toBe('degraded');

    delete does.eu;
    await advance(6000);
    expect([(await settle(ask())).value, health().status]).toEqual(['eu', 'up']);
  });

  it('takes a critical dependency down only with all the others', async () => {
    const { ask, does, dep, health } = await regions({}, 'promise', { defaults: { critical: true } });
    await ask();
    dep.partition('eu').breaker.forceOpen();
    does.us = fails(refused());
    await errorOf(ask());
    expect(health()).toMatchObject({ status: 'degraded', open: [] });
    dep.partition('us').breaker.forceOpen();
    expect(health()).toMatchObject({ status: 'down', open: ['dep'] });
  });
});

describe('the targets', () => {
  it('can come from the configuration, and change', async () => {
    const { call, registry } = await subject(
      'promise',
      { failover: true },
      { dependencies: { dep: { failover: { targets: 'eu, us' } } } },
    );
    const target = () => call(async () => currentCall().target);
    expect(await target()).toBe('eu');
    registry.configure('dep', { failover: { targets: ['us'] } });
    expect(await target()).toBe('us');
    expect(() => registry.configure('dep', { failover: { targets: ['us', 'us'] } })).toThrow('different names');
  });

  it('are needed', async () => {
    await expect(subject('promise', { failover: true })).rejects.toThrow('Client.promise: @Failover has no "targets"');
  });

  it.each([{ mode: 'observe' }, { mode: 'off' }, { failover: false }])(
    'are only the first with %o',
    async (defaults) => {
      const { ask, does, visits, eventsOf } = await regions({}, 'promise', { defaults });
      does.eu = fails(refused());
      expect([(await errorOf(ask())).code, visits]).toEqual(['ECONNREFUSED', ['eu']]);
      await advance();
      expect(eventsOf('failover')).toMatchObject(defaults.mode === 'observe' ? [{ observed: true, to: 'us' }] : []);
    },
  );
});

describe('a request over a real socket', () => {
  async function send(method: string, first, policies: any = {}) {
    const servers = { eu: await startServer(...first), us: await startServer(answer(201)) };
    const { call } = await liveSubject('promise', {
      deadline: 2000,
      ...policies,
      failover: { targets: TARGETS, ...policies.failover },
    });
    const ending = await call(() => breakwaterFetch(servers[currentCall().target].url, { method })).then(
      ({ status }) => status,
      () => 'failed',
    );
    return [ending, servers.eu.hits.length, servers.us.hits.length];
  }

  it('moves if it is a read, or was turned away', async () => {
    expect(await send('GET', [reset])).toEqual([201, 1, 1]);
    expect(await send('GET', [answer(500)])).toEqual([201, 1, 1]);
    expect(await send('GET', [hang])).toEqual([201, 1, 1]);
    expect(await send('POST', [answer(402)])).toEqual([201, 1, 1]);
  });

  it('stays if it is a write in doubt, even with a key, unless the method is idempotent', async () => {
    expect(await send('POST', [reset])).toEqual(['failed', 1, 0]);
    expect(await send('PUT', [reset])).toEqual(['failed', 1, 0]);
    expect(await send('POST', [answer(500)])).toEqual([500, 1, 0]);
    expect(await send('POST', [reset, answer(200)], { retry: { idempotencyKey: true } })).toEqual([200, 2, 0]);
    expect(await send('POST', [reset], { failover: { idempotent: true } })).toEqual([201, 1, 1]);
  });
});

describe('the calls around and inside a failover', () => {
  it('do not repeat a write in doubt, which could then go to another target', async () => {
    const [eu, us] = [await startServer(reset), await startServer(answer(201))];
    const { call, registry, dep } = await liveSubject('promise', { failover: { targets: TARGETS } });
    const charge = () => call(() => breakwaterFetch({ eu, us }[currentCall().target].url, { method: 'POST' }));
    const checkout = () => charge().finally(() => dep.partition('eu').breaker.forceOpen());
    await errorOf(registry.execute('checkout', checkout, { retry: { idempotencyKey: true } }));
    expect([eu.hits.length, us.hits.length]).toEqual([1, 0]);
  });

  it('work for its target, and with that target’s circuit', async () => {
    const { call, registry, dep } = await subject('promise', { failover: { targets: TARGETS } });
    const request = async () => (currentCall().target === 'eu' ? fails(refused())() : currentCall().target);
    for (let count = 0; count < 100; count++)
      expect(await call(() => registry.execute('dep', request, { breaker: true }))).toBe('us');
    expect([dep.snapshot().breaker.calls, dep.partition('eu').breaker.state]).toEqual([0, 'open']);
  });
});

describe('a stream', () => {
  @Injectable()
  class Chat {
    @Deadline({ firstMs: 50 })
    @Failover({ targets: TARGETS, idempotent: true })
    async *words(atEu: (() => Promise<unknown>)[]) {
      const { target } = currentCall();
      for (const step of target === 'eu' ? atEu : []) yield await step();
      yield target;
    }
  }

  async function read(atEu) {
    const { service } = await bootService(Chat);
    const words = [];
    try {
      for await (const word of service.words(atEu)) words.push(word);
    } catch (error) {
      words.push(error.code);
    }
    return words;
  }

  it('moves only before its first value', async () => {
    expect(await read([never])).toEqual(['us']);
    expect(await read([async () => 'one', fails(connectionReset())])).toEqual(['one', 'ECONNRESET']);
  });
});

describe('fallbacks that lead back to their own method', () => {
  @Injectable()
  class Regions {
    runs = 0;

    @Fallback('us')
    async eu(..._args: unknown[]) {
      return this.fail();
    }

    @Fallback(async function (this: Regions, _error, id) {
      await sleep(1);
      return this.eu(id);
    })
    async us(..._args: unknown[]) {
      return this.fail();
    }

    @Fallback(function (this: Regions, _error, depth) {
      return this.parent(depth - 1);
    })
    async parent(depth: number) {
      return depth === 0 ? 'root' : this.fail();
    }

    private fail(): never {
      this.runs++;
      throw refused();
    }
  }

  it('end in an error', async () => {
    const { service } = await bootService(Regions);
    expect([(await errorOf(service.eu())).code, service.runs]).toEqual(['ECONNREFUSED', 3]);
    expect((await errorOf(service.eu(7))).code).toBe('ECONNREFUSED');
    expect((await errorOf(service.parent(Infinity))).code).toBe('ECONNREFUSED');
    expect((await errorOf(service.parent(-1))).code).toBe('ECONNREFUSED');
  });

  it('are not taken for those of other work', async () => {
    const { registry } = await bootService(Regions);
    const down = (fallback) => registry.execute('dep', fails(refused()), { fallback });
    expect(await down(() => down(() => 'default'))).toBe('default');
  });

  it('may go on with other arguments', async () => {
    const { service } = await bootService(Regions);
    expect(await Promise.all(times(20, () => service.parent(5)))).toEqual(times(20, () => 'root'));
  });
});
