import { Injectable, Module } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import {
  type BreakwaterFeatureOptions,
  BreakwaterModule,
  type BreakwaterOptions,
  Bulkhead,
  currentCall,
  Deadline,
  Dependency,
  DependencyRegistry,
  Retry,
  withCallContext,
} from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { boot, bootService } from '../support/app.js';
import { ourLogs, recordingLogger } from '../support/logs.js';
import { subject } from '../support/subject.js';
import { fakeClock, sleep, times } from '../support/time.js';

const timeLeft = () => currentCall()!.remainingMs;

@Injectable()
@Dependency('payments')
class Payments {
  @Deadline()
  @Bulkhead({ limit: 7 })
  async timeLeft() {
    return timeLeft();
  }
}

function feature(...imports: any[]) {
  @Module({ imports, providers: [Payments] })
  class Feature {}
  return Feature;
}

const forPayments = (payments: object) => BreakwaterModule.forFeature({ dependencies: { payments } });

async function settingsOf(imports: any[], options?: BreakwaterOptions) {
  const { app, registry } = await boot({ imports }, options);
  fakeClock();
  const { bulkhead, mode, off } = registry.snapshot().payments!;
  return { ms: await app.get(Payments).timeLeft(), limit: bulkhead.limit, mode, off };
}

describe('forFeature', () => {
  const own = { deadline: '2s', bulkhead: { limit: 3 } };

  it('overrules the defaults and the decorators', async () => {
    const settings = await settingsOf([feature(forPayments(own))], { defaults: { deadline: 9000 } });
    expect(settings).toMatchObject({ ms: 2000, limit: 3 });
  });

  it('gives way to the root, option by option', async () => {
    const settings = await settingsOf([feature(forPayments(own))], { dependencies: { payments: { deadline: 500 } } });
    expect(settings).toMatchObject({ ms: 500, limit: 3 });
  });

  it('may be async, and supply the time of a bare @Deadline()', async () => {
    @Module({ providers: [{ provide: 'TIME', useValue: '750ms' }], exports: ['TIME'] })
    class Config {}
    const useFactory = (deadline: string) => sleep(20).then(() => ({ dependencies: { payments: { deadline } } }));
    const options = BreakwaterModule.forFeatureAsync({ imports: [Config], inject: ['TIME'], useFactory });
    expect(await settingsOf([feature(options)])).toMatchObject({ ms: 750 });
  });

  it('takes a class', async () => {
    class Options {
      createBreakwaterOptions = (): BreakwaterFeatureOptions => ({ dependencies: { payments: own } });
    }
    expect(await settingsOf([feature(BreakwaterModule.forFeatureAsync({ useClass: Options }))])).toMatchObject({
      ms: 2000,
    });
  });

  it('works in a module that is loaded later', async () => {
    const { app } = await boot({});
    const loaded = await app.get(LazyModuleLoader).load(() => feature(forPayments(own)));
    fakeClock();
    expect(await loaded.get(Payments).timeLeft()).toBe(2000);
  });

  it('joins two features that agree, and rejects two that do not', async () => {
    const both = (other: object) => settingsOf([feature(forPayments(own)), forPayments(other)]);
    await expect(both({ deadline: 1 })).rejects.toThrow(/forFeature, dependency "payments": another forFeature gives/);
    expect(await both({ deadline: 2000, mode: 'observe' })).toMatchObject({ limit: 3, mode: 'observe' });
  });

  it.each([
    ['off', 'enforce', 'off'],
    ['observe', 'enforce', 'observe'],
    ['enforce', 'observe', 'observe'],
    [undefined, 'off', 'off'],
  ])('with the default mode %s and its own %s, is %s', async (root, mode, expected) => {
    const settings = await settingsOf([feature(forPayments({ ...own, mode }))], { defaults: { mode: root } });
    expect(settings.mode).toBe(expected);
  });

  it('cannot switch on a policy that the root has switched off', async () => {
    const settings = await settingsOf([feature(forPayments({ ...own, retry: false }))], {
      defaults: { deadline: false },
    });
    expect(settings).toMatchObject({ ms: Infinity, off: ['deadline', 'retry'] });
  });

  it('says where an option of the root belongs, and that a root is needed', async () => {
    await expect(boot({ imports: [BreakwaterModule.forFeature({ defaults: {} } as any)] })).rejects.toThrow(
      /set it in forRoot/,
    );
    const alone = Test.createTestingModule({ imports: [forPayments(own)] }).setLogger(recordingLogger);
    await expect(alone.compile()).rejects.toThrow(/add BreakwaterModule\.forRoot\(\)/);
  });
});

describe('times', () => {
  it.each([
    ['2s', 2000],
    ['250ms', 250],
    ['1.5 S', 1500],
    [' 1m ', 60_000],
    ['2 hours', 7.2e6],
    ['300', 300],
    ['1e3', 1000],
  ])('reads %j as %d ms', async (deadline, ms) => {
    const { call } = await subject('promise', { deadline });
    expect(await call(timeLeft)).toBe(ms);
    expect(withCallContext({ timeoutMs: deadline }, timeLeft)).toBe(ms);
  });

  it.each(['2 secs ago', '-1s', '0s', '1y', 's', '1m30s'])('rejects %j', async (deadline) => {
    await expect(subject('promise', { deadline })).rejects.toThrow(
      /must be milliseconds, above 0 .* or a time such as '2s'/,
    );
  });

  it('are not taken for counts', async () => {
    await expect(subject('promise', { retry: { attempts: '2s' } })).rejects.toThrow(/must be a whole number/);
  });
});

describe('an empty string', () => {
  it.each(['', '  '])('%j is not given, wherever it is', async (blank: any) => {
    const payments = { deadline: blank, mode: blank, critical: blank, breaker: blank, bulkhead: { limit: blank } };
    const options = {
      defaults: { deadline: { ms: 100, attemptMs: blank } },
      health: { path: blank },
      dependencies: { payments },
    };
    expect(await settingsOf([feature()], options)).toEqual({ ms: 100, limit: 7, mode: 'enforce', off: undefined });
  });

  it('is still no idempotency key, and hides no unknown option', async () => {
    expect(() => withCallContext({ idempotencyKey: '' }, () => 1)).toThrow(/the idempotency key is ''/);
    await expect(boot({}, { defaults: { brekaer: '' } as any })).rejects.toThrow(/unknown option "defaults.brekaer"/);
  });
});

describe('configuration that does nothing', () => {
  @Injectable()
  class Client {
    @Retry('payments')
    async pay() {
      return 1;
    }
  }
  const warningsOf = async (options: BreakwaterOptions) => (await bootService(Client, options), ourLogs());

  it('names a dependency that no method uses, with the nearest name', async () => {
    expect(await warningsOf({ dependencies: { paymnets: {}, zookeeper: {} } })).toEqual([
      expect.stringMatching(
        /^Dependency "paymnets" is configured, but no method names it\..* Did you mean "payments"\?$/,
      ),
      expect.stringMatching(/^Dependency "zookeeper" .* unless registry\.execute [^?]*$/),
    ]);
  });

  it('names an option whose decorator is missing', async () => {
    expect(
      await warningsOf({
        defaults: { bulkhead: { limit: 1 } },
        dependencies: { payments: { deadline: 100, hedge: true, critical: true } },
      }),
    ).toEqual([
      expect.stringContaining('The defaults have "bulkhead", but no method with @Bulkhead'),
      expect.stringContaining('Dependency "payments" has "deadline", but no method with @Deadline'),
      expect.stringContaining('Dependency "payments" has "hedge", but no method with @Hedge'),
      expect.stringContaining('Dependency "payments" has "critical", but no method with @CircuitBreaker'),
    ]);
  });

  it('names limits on partitions where nothing makes any', async () => {
    const partitions = { max: 10 };
    expect(await warningsOf({ defaults: { partitions }, dependencies: { payments: { partitions } } })).toEqual([
      expect.stringContaining('The defaults have "partitions", but no partitionBy'),
      expect.stringContaining('Dependency "payments" has "partitions", but no partitionBy'),
    ]);
  });

  it.each<[string, BreakwaterOptions]>([
    ['the defaults', { defaults: { partitionBy: String }, dependencies: { payments: { partitions: { max: 10 } } } }],
    ['the dependency', { defaults: { partitions: { max: 10 } }, dependencies: { payments: { partitionBy: String } } }],
  ])('says nothing of partitions that %s make', async (_, options) => {
    expect(await warningsOf(options)).toEqual([]);
  });

  it('says nothing of partitions that a class makes', async () => {
    @Injectable()
    @Dependency('payments', { partitionBy: String })
    class Tenants extends Client {}
    await bootService(Tenants, { dependencies: { payments: { partitions: { max: 10 } } } });
    expect(ourLogs()).toEqual([]);
  });

  it('names a feature’s too', async () => {
    await boot({ imports: [BreakwaterModule.forFeature({ dependencies: { Payments: {} } })], providers: [Client] });
    expect(ourLogs()).toEqual([expect.stringContaining('Did you mean "payments"?')]);
  });

  it('says nothing of options that are used or switched off, or of a dependency that has been executed', async () => {
    const warm = {
      provide: 'WARM',
      inject: [DependencyRegistry],
      useFactory: (registry: DependencyRegistry) => registry.execute('cache', async () => 1),
    };
    await boot(
      { providers: [Client, warm] },
      { dependencies: { cache: {}, payments: { retry: { attempts: 2 }, breaker: false, budget: { ratio: 1 } } } },
    );
    expect(ourLogs()).toEqual([]);
  });

  it('stops at 50 lines', async () => {
    const warnings = await warningsOf({ dependencies: Object.fromEntries(times(80, (n) => [`host-${n}`, {}])) });
    expect([warnings.length, warnings.at(-1)]).toEqual([51, '30 more options seem to do nothing.']);
  });
});
