import {
  Bulkhead,
  CircuitBreaker,
  Deadline,
  definePolicy,
  Fallback,
  Hedge,
  Idempotent,
  RateLimit,
  Retry,
} from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { boot } from '../support/app.js';
import { errorOf } from '../support/time.js';

const work = async () => 'done';

describe('a bad option of execute says what it must be', () => {
  it.each([
    [{ operation: 7 }, '"operation" is 7, but must be a name.'],
    [{ operation: 'x'.repeat(201) }, 'must be a name of at most 200 characters.'],
    [{ custom: 1 }, '"custom" is 1, but must be a list of decorators from definePolicy.'],
    [{ custom: [Retry()] }, 'must be a list of decorators from definePolicy.'],
    [{ retry: { backoff: 'linear' } }, "must be 'exponential', 'constant', 'fibonacci' or a function."],
    [{ retry: { jitter: 'some' } }, "must be 'full', 'half' or 'none'."],
    [{ retry: { idempotencyKey: 'id' } }, 'must be true, or a function of the method’s arguments.'],
    [{ breaker: { slo: 0 } }, 'must be a fraction above 0 and below 1'],
    [{ breaker: { slo: 1 } }, 'must be a fraction above 0 and below 1'],
    [{ breaker: { burnRate: 0 } }, 'must be a number above 0.'],
    [{ breaker: { slo: 0.8 } }, '"slo" 0.8 with "burnRate" 10 opens at a failure rate of 2, which is never'],
    [{ breaker: { windowMs: 1, windowCalls: 1 } }, 'the breaker has both "windowMs" and "windowCalls"'],
    [{ bulkhead: { limit: 1, minLimit: 1 } }, 'the bulkhead has both "limit", which is fixed, and "minLimit"'],
    [{ bulkhead: { minLimit: 3, maxLimit: 2 } }, '"minLimit" (3) is above "maxLimit" (2)'],
    [{ deadline: true }, 'the deadline has no time'],
    [{ deadline: { ms: 5, minMs: 5 } }, '"minMs" (5) is not below "ms" (5)'],
    [{ fallback: 'name' }, 'must be a function, or { handler, when }.'],
    [{ fallback: { handler: work, if: 1 } }, 'unknown option "fallback.if". Use one of: handler, when.'],
    [{ hedge: true }, 'a hedge runs the method twice at once'],
    [{ rateLimit: { cost: -1 } }, 'must be a number from 0 up'],
    [{ rateLimit: { ttl: 1 } }, 'unknown option "rateLimit.ttl". Use "windowMs".'],
  ])('case %#', async (options, message) => {
    const { registry } = await boot({});
    const error = await errorOf(registry.execute('dep', work, options as any));
    expect(error.message).toMatch(/^registry\.execute\("dep"\): /);
    expect(error.message).toContain(message);
  });

  it.each([
    [{ custom: { Curfew: 5 } }, 'is 5, but must be an object of options, or true or false.'],
    [{ fallback: { when: 1 } }, 'A fallback’s options go on its method.'],
  ])('and so does the default %j', async (defaults: any, message) => {
    await expect(boot({}, { defaults })).rejects.toThrow(message);
  });

  it.each([' ', 'x'.repeat(201), 7])('and so does the name %j', async (name: any) => {
    const { registry } = await boot({});
    await expect(registry.execute(name, work)).rejects.toThrow('a dependency name of 1 to 200 characters');
  });

  it.each([[-1], [Infinity], [' '], [null], [{ a: { b: 1 } }]])('and so does a cost of %j', async (cost: any) => {
    const { registry } = await boot({});
    const priced = registry.execute('dep', work, { rateLimit: { cost: () => cost } });
    await expect(priced).rejects.toThrow(
      /^execute: cost gave (\S+|' '|\{ a: \[Object\] \})\. Return a number from 0 up\.$/,
    );
  });
});

it.each([
  { breaker: { slo: 0.9 } },
  { bulkhead: { minLimit: 2, maxLimit: 2 } },
  { bulkhead: { minLimit: 20_000 } },
  { deadline: { minMs: 5 } },
  { rateLimit: { cost: 0 } },
  ...[0, 2n, ' 2 '].map((cost) => ({ rateLimit: { limit: 2, cost: () => cost } })),
  ...['exponential', 'constant', 'fibonacci'].map((backoff) => ({ retry: { backoff, jitter: 'half' } })),
  { retry: { jitter: 'full' } },
])('options at the edge of what is allowed are taken, case %#', async (options) => {
  const { registry } = await boot({});
  expect(await registry.execute('x'.repeat(200), work, options as any)).toBe('done');
});

describe('a bad option of forRoot says what it must be', () => {
  it.each([
    [{ defaults: { budget: { ratio: -1 } } }, 'must be a number, 0 or more.'],
    [{ defaults: { budget: { capacity: 0.5 } } }, 'must be a number, 1 or more'],
    [{ defaults: { hedge: { idempotent: true } } }, 'set it on that method’s @Hedge'],
    [{ defaults: { retry: { transaction: true } } }, 'set it on that method’s @Retry'],
    [{ defaults: { mode: 1 } }, "must be 'enforce', 'observe' or 'off'."],
    [{ defaults: { grpcReads: 'Look' } }, 'must be a list of method names, or a RegExp.'],
    [{ defaults: { bulkhead: { minLimit: 3, maxLimit: 2 } } }, 'The defaults: "minLimit"'],
    [{ dependencies: { a: { bulkhead: { minLimit: 3, maxLimit: 2 } } } }, 'Dependency "a": "minLimit"'],
    [{ dependencies: 1 }, 'must be an object keyed by dependency name.'],
    [{ inbound: { trustDeadline: 1 } }, 'must be true, false or a function of the request.'],
  ])('case %#', async (options, message) => {
    await expect(async () => boot({}, options as any)).rejects.toThrow(message);
  });

  it('and an unknown name says that none is declared', async () => {
    const { registry } = await boot({});
    expect(() => registry.get('a')).toThrow('Unknown dependency "a": none is declared.');
  });
});

describe('a decorator in the wrong place names itself', () => {
  class Shop {
    pay() {}
  }
  const descriptor = Object.getOwnPropertyDescriptor(Shop.prototype, 'pay');
  const DECORATORS: Record<string, any> = {
    Bulkhead: Bulkhead(),
    CircuitBreaker: CircuitBreaker(),
    Deadline: Deadline(),
    Fallback: Fallback('spare'),
    Hedge: Hedge(),
    RateLimit: RateLimit(),
    Retry: Retry(),
    Idempotent: Idempotent(),
  };

  it.each(Object.entries(DECORATORS))('@%s', (name, decorator) => {
    const member = name === 'Idempotent' ? '' : '.pay';
    expect(() => decorator(Shop)).toThrow(`Shop: @${name} works on`);
    expect(() => decorator(Shop, 'pay', descriptor)).toThrow(`Shop${member}: @${name} works on`);
    expect(() => decorator(Shop.prototype, 'pay')).toThrow(`Shop${member}: @${name} works on`);
  });
});

it.each([
  [{ name: 7 }, 'must be a name.'],
  [{ name: '1st' }, 'must be a name of up to 64 letters and digits.'],
  [{ name: 'my policy' }, 'must be a name of up to 64 letters and digits.'],
  [{ order: 'first' }, 'must be a number.'],
  [{ extra: 1 }, 'unknown option "extra". Use one of: name, order,'],
])('definePolicy refuses %j', (fields, message) => {
  expect(() => definePolicy({ name: 'mine', order: 1, operator: () => (next) => next, ...(fields as object) })).toThrow(
    message,
  );
});

it('a policy that is switched off is listed, and a rule beside it is not', async () => {
  const { registry } = await boot({}, { dependencies: { dep: { deadline: false, classify: () => undefined } } });
  expect(registry.snapshot().dep?.off).toEqual(['deadline']);
});
