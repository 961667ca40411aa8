import { Controller, Get, Injectable, SetMetadata } from '@nestjs/common';
import {
  BreakwaterModule,
  CircuitBreaker,
  currentCall,
  Deadline,
  definePolicy,
  Dependency,
  Fallback,
  Resilient,
  Retry,
  Unprotected,
  withCallContext,
} from 'nestjs-breakwater';
import { withPolicies } from 'nestjs-breakwater/testing';
import { defer, lastValueFrom, Observable, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { boot, bootService, serve } from '../support/app.js';
import { refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { subject } from '../support/subject.js';
import { advance, errorOf, fakeClock, never, settle, times, track } from '../support/time.js';

const FOUR = ['deadline', 'retry', 'breaker', 'bulkhead'];
const isProtected = () => currentCall() !== undefined;
const policiesOf = (registry) =>
  Object.fromEntries(registry.describe().methods.map(({ method, policies }) => [method, Object.keys(policies)]));

describe('@Resilient on a method', () => {
  it('is the four policies, with the options of execute', async () => {
    @Injectable()
    class Client {
      @Resilient('dep', {
        deadline: 1000,
        retry: { attempts: 2 },
        fallback: (error, work) => `${error.code} ${work.mock.calls.length}`,
      })
      async run(work: () => Promise<string>) {
        return work();
      }

      @Resilient('dep', { deadline: '1s', retry: false })
      @CircuitBreaker({ minCalls: 50 })
      async once() {}
    }
    const { service, registry } = await bootService(Client);
    fakeClock();
    expect((await settle(service.run(vi.fn(() => Promise.reject(refused()))))).value).toBe('ECONNREFUSED 2');
    expect((await settle(service.run(vi.fn(never)))).value).toBe('DEADLINE_EXCEEDED 1');
    expect(policiesOf(registry)).toEqual({
      'Client.run': ['fallback', ...FOUR],
      'Client.once': ['deadline', 'breaker', 'bulkhead'],
    });
  });

  it('fails the boot with no deadline, unless the configuration has one', async () => {
    @Injectable()
    class Client {
      @Resilient('dep')
      async run() {}
    }
    await expect(bootService(Client)).rejects.toThrow('Client.run: the deadline has no time');
    expect(policiesOf((await bootService(Client, { defaults: { deadline: 500 } })).registry)).toEqual({
      'Client.run': FOUR,
    });
  });

  it.each([
    [{ timeout: 5 }, 'Client @Resilient: unknown option "timeout"'],
    [{ deadline: 5, operation: 'x' }, 'unknown option "operation". Remove it, since a method has a name'],
    [{ deadline: 5, retries: 2 }, /Use one of: (?!.*operation)/],
    [{ deadline: false }, 'needs a deadline'],
  ])('names a mistake in %o', async (options, message) => {
    @Resilient(options as never)
    class Client {
      async run() {}
    }
    await expect(bootService(Client)).rejects.toThrow(message);
  });
});

describe('@Resilient on a class', () => {
  class Base {
    async inherited() {
      return isProtected();
    }
  }

  @Injectable()
  @Resilient('shop', { deadline: 1000, bulkhead: { limit: 1 } })
  class Shop extends Base {
    attempts = 0;
    inHook: boolean;
    readonly arrow = async () => isProtected();

    async onModuleInit() {
      this.inHook = isProtected();
    }

    async plain() {
      return isProtected();
    }

    @SetMetadata('any', 'decorator')
    observed(): Observable<boolean> {
      return defer(() => of(isProtected()));
    }

    async *streamed() {
      yield isProtected();
    }

    unknown(): Observable<boolean> {
      return of(isProtected());
    }

    @Unprotected()
    async left() {
      return isProtected();
    }

    @Deadline(50)
    @Retry({ attempts: 1 })
    async hasty() {
      return currentCall().remainingMs;
    }

    @Resilient({ breaker: false })
    async unbroken() {}

    async outer() {
      return this.inner();
    }

    async inner() {
      this.attempts++;
      throw refused();
    }
  }

  it('covers what is known to be asynchronous, and says what it skips', async () => {
    const { service } = await bootService(Shop);
    const covered = [
      service.plain(),
      service.inherited(),
      lastValueFrom(service.observed()),
      service
        .streamed()
        .next()
        .then(({ value }) => value),
    ];
    expect(await Promise.all(covered)).toEqual([true, true, true, true]);
    const skipped = [
      service.inHook,
      service.left(),
      service.arrow(),
      lastValueFrom(service.unknown()),
      new Base().inherited(),
    ];
    expect(await Promise.all(skipped)).toEqual(times(5, () => false));
    expect(ourLogs()).toEqual([
      '@Resilient on Shop covers plain, observed, streamed, hasty, unbroken, outer, inner, inherited. It skips onModuleInit (a lifecycle hook); ' +
        'left (@Unprotected); unknown (not known to be asynchronous: make it async, or give it a return type and a decorator); arrow (a property: make it a method).',
    ]);
  });

  it('gives way to a method’s own decorators, policy by policy', async () => {
    const { service, registry } = await bootService(Shop);
    expect(await service.hasty()).toBeLessThanOrEqual(50);
    expect(policiesOf(registry)).toMatchObject({
      'Shop.hasty': FOUR,
      'Shop.unbroken': ['deadline', 'retry', 'bulkhead'],
    });
    expect(Object.keys(registry.snapshot())).toEqual(['shop']);
  });

  it('takes one slot, and multiplies no attempts, when a method calls its sibling', async () => {
    const { service } = await bootService(Shop);
    fakeClock();
    expect([(await settle(service.outer())).error.code, service.attempts]).toEqual(['ECONNREFUSED', 3]);
  });

  it('reaches the methods of an heir, under the heir’s name', async () => {
    @Injectable()
    @Dependency('outlet')
    class Outlet extends Shop {
      async own() {
        return isProtected();
      }

      @Unprotected()
      override async plain() {
        return isProtected();
      }
    }
    const { service, registry } = await bootService(Outlet);
    expect([await service.own(), await service.plain(), await service.left()]).toEqual([true, false, false]);
    expect(Object.keys(registry.snapshot())).toEqual(['outlet']);
  });

  it('is one dependency, named after the class, if it gives no name', async () => {
    @Controller()
    @Resilient({ deadline: 1000 })
    class Routes {
      @Get()
      async first() {
        return { isProtected: isProtected() };
      }

      async second() {}
    }
    const { url, registry } = await serve({ controllers: [Routes] });
    expect(await (await fetch(url)).json()).toEqual({ isProtected: true });
    expect(Object.keys(registry.snapshot())).toEqual(['Routes']);
  });

  it('leaves a fallback free of its circuit, and lets a constructor call a method', async () => {
    @Injectable()
    @Resilient('dep', { deadline: 1000 })
    class Client {
      readonly ready = this.connect();

      async connect() {
        return 'connected';
      }

      @Fallback('backup')
      async read() {}

      async backup() {
        return 'backup';
      }
    }
    const { service, registry } = await bootService(Client);
    registry.get('dep').breaker.forceOpen();
    expect([await service.ready, await service.read()]).toEqual(['connected', 'backup']);
    expect(ourLogs().slice(0, 2)).toEqual([
      expect.stringContaining('Client.connect ran unprotected'),
      '@Resilient on Client covers connect, read. It skips backup (a fallback).',
    ]);
  });

  it('works on what a factory made, and in a unit test', async () => {
    const { app } = await boot({ providers: [{ provide: 'shop', useFactory: () => new Shop() }] });
    expect([await app.get('shop').plain(), await withPolicies(new Shop()).plain()]).toEqual([true, true]);
  });
});

describe('registry.describe()', () => {
  it('gives each effective option, and where it came from', async () => {
    const Signed = definePolicy({ name: 'Signed', order: 600, operator: () => (next) => next });

    @Injectable()
    @Dependency('dep')
    class Client {
      @Resilient({
        deadline: { ms: 1000 },
        retry: { when: () => true },
        custom: [Signed({ secret: 'hunter2', ttl: 5 })],
      })
      async read() {}

      @CircuitBreaker({ probes: 2 })
      async other() {}
    }
    const { registry } = await boot(
      {
        providers: [Client],
        imports: [BreakwaterModule.forFeature({ dependencies: { dep: { deadline: { attemptMs: 300 } } } })],
      },
      { defaults: { bulkhead: { queue: 7 } }, dependencies: { dep: { retry: { attempts: 5 } } } },
    );
    registry.configure('dep', { breaker: { openMs: 100 } });
    await registry.execute('jobs', async () => 1, { operation: 'sync', deadline: 5000 });
    const { methods } = registry.describe();
    expect(methods).toMatchObject([
      {
        method: 'Client.read',
        dependency: 'dep',
        mode: 'enforce',
        policies: {
          deadline: { ms: { value: 1000, from: 'decorator' }, attemptMs: { value: 300, from: 'forFeature' } },
          retry: { attempts: { value: 5, from: 'dependencies' }, when: { value: '[function]', from: 'decorator' } },
          breaker: {
            openMs: { value: 100, from: 'configure' },
            probes: { value: 2, from: 'another method' },
            minCalls: { value: 10, from: 'built-in' },
          },
          bulkhead: { queue: { value: 7, from: 'defaults' } },
          Signed: { secret: { value: '[hidden]' }, ttl: { value: 5 } },
        },
      },
      { method: 'Client.other' },
      { method: 'sync', dependency: 'jobs', policies: { deadline: { ms: { value: 5000 } } } },
    ]);
    expect(methods[0].policies.breaker).not.toHaveProperty('weighsEvidence');
    expect(JSON.parse(JSON.stringify(methods))).toEqual(methods);
  });
});

describe('the switches', () => {
  it('forceOpen() stops a method with no @CircuitBreaker, and one that is queued or can wait', async () => {
    const { call, dep } = await subject('promise', { bulkhead: { limit: 1 } });
    const work = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 100, 'served')));
    const [running, queued] = times(2, () => track(call(work)));
    dep.breaker.forceOpen();
    expect((await errorOf(call(work))).code).toBe('CIRCUIT_OPEN');
    const waiting = track(withCallContext({ wait: true }, () => call(work)));
    await advance(5000);
    expect([running.value, queued.error.code, waiting.state, work.mock.calls.length]).toEqual([
      'served',
      'CIRCUIT_OPEN',
      'pending',
      1,
    ]);
    dep.breaker.reset();
    await advance(1000);
    expect(waiting.value).toBe('served');
  });

  it.each([{ mode: 'observe' }, { mode: 'off' }, { breaker: false }])(
    'forceOpen() stops nothing with %o',
    async (defaults) => {
      const { call, dep } = await subject('promise', { deadline: 100 }, { defaults });
      dep.breaker.forceOpen();
      expect(await call(async () => 'served')).toBe('served');
    },
  );

  it('going from observe to enforce keeps the permits that were spent', async () => {
    const { call, registry } = await subject(
      'promise',
      { rateLimit: { limit: 5, windowMs: 60_000 } },
      { defaults: { mode: 'observe' } },
    );
    const work = vi.fn(async () => 1);
    await Promise.all(times(5, () => call(work)));
    registry.configure('dep', { mode: 'enforce' });
    await settle(Promise.allSettled(times(5, () => call(work))));
    expect(work).toHaveBeenCalledTimes(5);
  });
});
