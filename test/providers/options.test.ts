import { Injectable } from '@nestjs/common';
import { Bulkhead, CircuitBreaker, Deadline, Dependency, Fallback, Retry } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { boot, bootService } from '../support/app.js';
import { refused } from '../support/errors.js';
import { errorOf } from '../support/time.js';

const any = (value: unknown): any => value;

function serviceWith(first: any[], second: any[] = []) {
  const apply =
    (decorators: any[]): MethodDecorator =>
    (...args) =>
      decorators.forEach((decorator) => decorator(...args));
  @Injectable()
  class Payments {
    @apply(first)
    async charge(work?: () => unknown) {
      return work?.();
    }

    @apply(second)
    async refund() {}
  }
  return Payments;
}

describe('a mistake on a decorator fails the boot, with its place and remedy', () => {
  it.each([
    [[Retry(any({ atempts: 3 }))], /Payments\.charge @Retry: unknown option "atempts"\. Use one of: attempts, backoff/],
    [[Retry({ attempts: 0 })], /Payments\.charge @Retry: "attempts" is 0, but must be a whole number from 1/],
    [[Retry({ attempts: 2.5 })], /"attempts" is 2\.5/],
    [[Retry({ attempts: 'three' })], /"attempts" is 'three', but must be a whole number/],
    [[Retry({ attempts: NaN })], /"attempts" is NaN/],
    [[Retry({ attempts: any(null) })], /"attempts" is null/],
    [[Retry({ delayMs: -1 })], /"delayMs" is -1, but must be milliseconds/],
    [[Retry({ backoff: any('linear') })], /"backoff" is 'linear', but must be 'exponential', 'constant'/],
    [[Retry({ jitter: any(true) })], /"jitter" is true, but must be 'full', 'half' or 'none'/],
    [[Retry({ when: any('always') })], /"when" is 'always', but must be a function/],
    [[Retry({ idempotent: any('sure') })], /"idempotent" is 'sure', but must be true or false/],
    [[Retry({ idempotencyKey: any('order-1') })], /"idempotencyKey" is 'order-1', but must be true, or a function/],
    [[Retry(any(3))], /@Retry: the argument is 3, but must be an object of options/],
    [[Retry('')], /must be a dependency name/],
    [[Retry(), Retry()], /Payments\.charge: has @Retry twice/],
    [[CircuitBreaker({ failureRate: 50 })], /"failureRate" is 50, but must be a fraction.*0\.5 is 50%/],
    [[CircuitBreaker({ slo: 99.9 })], /"slo" is 99\.9.*0\.999 is 99\.9%/],
    [[CircuitBreaker({ slo: 0.5 })], /Payments\.charge: .*failure rate of 5.*Lower "burnRate"/],
    [[CircuitBreaker({ slo: 0.99, failureRate: 0.5 })], /both "failureRate" and "slo"\. Keep one/],
    [[CircuitBreaker({ windowMs: 1, windowCalls: 1 })], /both "windowMs" and "windowCalls"/],
    [[Bulkhead({ limit: Infinity })], /@Bulkhead: "limit" is Infinity/],
    [[any(Deadline)('catalog', { ms: 1 })], /@Deadline: it takes no name/],
    [[Deadline(0)], /@Deadline: "ms" is 0/],
    [[Deadline(2 ** 31)], /"ms" is 2147483648/],
    [[Deadline()], /Payments\.charge: the deadline has no time/],
    [[Deadline({ ms: 100, minMs: 100 })], /"minMs" \(100\) is not below "ms"/],
    [[Fallback('missing')], /@Fallback: "missing" is not a method of Payments/],
    [[Retry('a'), Bulkhead('b')], /Payments\.charge: names the dependencies "b" and "a".*Use one name/],
    [[Retry({ partitionBy: (a) => a }), Bulkhead({ partitionBy: (_, b) => b })], /two "partitionBy"/],
  ])('case %#', async (decorators, message) => {
    expect((await errorOf(bootService(serviceWith(decorators)))).message).toMatch(message);
  });

  it('two methods that disagree about a shared policy', async () => {
    const Service = serviceWith([Bulkhead('pay', { limit: 5 })], [Bulkhead('pay', { limit: 6 })]);
    await expect(bootService(Service)).rejects.toThrow(
      /Payments\.refund: sets the bulkhead's "limit" to 6, but Payments\.charge sets it to 5.*Set it once/,
    );
  });

  it('two predicates that read alike but close over different values', async () => {
    const isStatus = (status: number) => (error: any) => error.status === status;
    const Service = serviceWith(
      [CircuitBreaker('pay', { isFailure: isStatus(500) })],
      [CircuitBreaker('pay', { isFailure: isStatus(404) })],
    );
    await expect(bootService(Service)).rejects.toThrow(/sets the breaker's "isFailure"/);
  });

  it('a bad @Dependency', async () => {
    const Service = serviceWith([Retry()]);
    Dependency(any(undefined))(Service);
    await expect(bootService(Service)).rejects.toThrow(/Payments @Dependency: .*must be a dependency name/);
  });

  it('a static method, at once', () => {
    expect(() => {
      class Util {
        @Retry()
        static async run() {}
      }
      return Util;
    }).toThrow(/Util\.run: @Retry works on instance methods only/);
  });
});

describe('a mistake in forRoot fails the boot', () => {
  it.each([
    [{ default: {} }, /unknown option "default"\. Use one of: defaults, dependencies/],
    [{ defaults: { retry: { idempotent: true } } }, /"defaults\.retry\.idempotent".*set it on that method/],
    [{ dependencies: { pay: { retry: { idempotencyKey: true } } } }, /"dependencies\.pay\.retry\.idempotencyKey"/],
    [{ dependencies: { pay: { bulkhead: { limit: '-1' } } } }, /"dependencies\.pay\.bulkhead\.limit" is -1/],
    [{ defaults: { budget: { capacity: 0 } } }, /budget: false turns the budget off/],
    [{ defaults: { breaker: { slo: 0.1 } } }, /Lower "burnRate"/],
    [
      { inbound: { trustDeadline: 'maybe' } },
      /"inbound\.trustDeadline" is 'maybe', but must be true, false or a function/,
    ],
    [{ health: { path: '/a b' } }, /"health\.path"/],
  ])('%j', async (options, message) => {
    await expect(boot({}, any(options))).rejects.toThrow(message);
  });
});

describe('precedence', () => {
  it('is built-in, defaults, decorator, dependencies, option by option', async () => {
    const Service = serviceWith(
      [Retry('pay', { attempts: 4, delayMs: 0 }), Bulkhead({ limit: 5 })],
      [Bulkhead('other')],
    );
    const { service, registry } = await bootService(Service, {
      defaults: { retry: { attempts: 2 }, bulkhead: { limit: '9' }, budget: { capacity: 7 } },
      dependencies: {
        pay: { retry: { attempts: ' 6 ' }, bulkhead: { limit: undefined }, budget: false, critical: 'true' },
      },
    });
    const work = vi.fn(() => Promise.reject(refused()));
    await errorOf(service.charge(work));
    expect(work).toHaveBeenCalledTimes(6);
    expect(registry.snapshot()).toMatchObject({
      pay: { bulkhead: { limit: 5 }, budget: { tokens: Infinity }, critical: true },
      other: { bulkhead: { limit: 9 }, budget: { tokens: 7 }, critical: false },
    });
  });

  it('lets a higher layer swap a threshold for its alternative', async () => {
    const Service = serviceWith([CircuitBreaker('pay', { slo: 0.999 })]);
    const { service, registry } = await bootService(Service, {
      dependencies: { pay: { breaker: { failureRate: 1, minCalls: 1 } } },
    });
    await errorOf(service.charge(() => Promise.reject(refused())));
    expect(registry.get('pay').breaker.state).toBe('open');
  });

  it('gives a method no policy that it is not decorated with', async () => {
    const { service } = await bootService(serviceWith([Bulkhead()]), {
      defaults: { retry: { attempts: 5 }, deadline: 1 },
    });
    const work = vi.fn(() => new Promise((_, reject) => setTimeout(reject, 10, refused())));
    expect((await errorOf(service.charge(work))).code).toBe('ECONNREFUSED');
    expect(work).toHaveBeenCalledTimes(1);
  });

  it('merges options that methods agree on, or that only one gives', async () => {
    const Service = serviceWith([Bulkhead('pay', { limit: 5 })], [Bulkhead('pay', { limit: '5', queue: 0 })]);
    expect((await bootService(Service)).registry.get('pay').bulkhead.limit).toBe(5);
  });
});
