import { BadRequestException, Body, Controller, Post } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { CircuitBreaker, Deadline, Idempotent } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { boot, PLATFORMS, serve } from '../support/app.js';
import { until } from '../support/redis.js';
import { deferred } from '../support/time.js';
import { post, postWhenFree } from './support.js';

function copyMetadata(from: any, to: any) {
  for (const key of Reflect.getMetadataKeys(from)) Reflect.defineMetadata(key, Reflect.getMetadata(key, from), to);
  return to;
}

const wrapping =
  (around: (call: () => any) => unknown, carry = copyMetadata): any =>
  (_prototype: object, _key: string, descriptor: PropertyDescriptor) => {
    const inner = descriptor.value;
    descriptor.value = carry(inner, function (this: unknown, ...args: unknown[]) {
      return around(() => inner.apply(this, args));
    });
  };

const Bare = wrapping(
  (call) => call(),
  (_from, to) => to,
);

/** As async-lock does, it runs each waiter in the async context of the holder before it. */
function lock() {
  const waiting: (() => void)[] = [];
  const around = (call: () => any) =>
    new Promise((resolve, reject) => {
      const run = () =>
        void (async () => call())()
          .then(resolve, reject)
          .then(() => (waiting.shift(), waiting[0]?.()));
      if (waiting.push(run) === 1) run();
    });
  return { waiting, around, Lock: wrapping(around) };
}

function ordersWith(decorators: any[], work: (body: any) => unknown = () => undefined) {
  const runs: unknown[] = [];
  const positive = {
    transform(body: any) {
      if (body.amount < 0) throw new BadRequestException();
      return body;
    },
  };
  @Controller()
  class Orders {
    async create(@Body(positive) body: any) {
      runs.push(body.amount);
      return work(body);
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Orders.prototype, 'create');
  Object.defineProperty(
    Orders.prototype,
    'create',
    Reflect.decorate(decorators, Orders.prototype, 'create', descriptor),
  );
  return { Orders, runs };
}

describe('a wrapper that copies no metadata', () => {
  const HIDDEN = /@Idempotent on Orders.create: .*a wrapper without its metadata.*Write @Idempotent above/;

  it('fails the boot from above @Idempotent, with or without the module', async () => {
    const controllers = [ordersWith([Post(), Bare, Idempotent({ required: true })]).Orders];
    await expect(boot({ controllers })).rejects.toThrow(HIDDEN);
    await expect(Test.createTestingModule({ controllers }).compile()).rejects.toThrow(/add BreakwaterModule.forRoot/);
  });

  it('fails the boot from the constructor', async () => {
    @Controller()
    class Bound extends ordersWith([Post(), Idempotent()]).Orders {
      constructor() {
        super();
        const { create } = this;
        this.create = (body) => create.call(this, body);
      }
    }
    await expect(boot({ controllers: [Bound] })).rejects.toThrow(HIDDEN);
  });

  it('works from below', async () => {
    const { url } = await serve({ controllers: [ordersWith([Post(), Idempotent(), Bare]).Orders] });
    expect([(await post(url)).replayed, (await post(url)).replayed]).toEqual([false, true]);
  });
});

describe.each(PLATFORMS)('another decorator’s wrapper, on %s', (platform) => {
  type Order = (held: ReturnType<typeof lock>) => any[];
  const ORDERS: [string, Order][] = [
    ['above @Idempotent', ({ Lock }) => [Post(), Lock, Idempotent(), CircuitBreaker('bank')]],
    ['above everything', ({ Lock }) => [Lock, Post(), CircuitBreaker('bank'), Idempotent()]],
    ['beneath a policy', ({ Lock }) => [Post(), CircuitBreaker('bank'), Lock, Idempotent()]],
    ['beneath everything', ({ Lock }) => [Post(), Idempotent(), CircuitBreaker('bank'), Lock]],
    [
      'that inherits the metadata',
      ({ around }) => [
        wrapping(around, (from, to) => Object.setPrototypeOf(to, from)),
        Post(),
        Idempotent(),
        CircuitBreaker('bank'),
      ],
    ],
  ];

  async function checkRunsOnce(Orders: any, runs: unknown[], held: ReturnType<typeof lock>, open: () => void) {
    const { url } = await serve({ controllers: [Orders] }, {}, platform);
    const send = (amount: number) => post(url, { key: `${amount}`, body: { amount } });
    const firsts = Promise.all([1, 2, 3].map(send));
    await until(() => expect(held.waiting).toHaveLength(3));
    open();
    await firsts;
    for (const amount of [1, 2, 3]) expect(await send(amount)).toMatchObject({ status: 500, replayed: true });
    expect(runs.toSorted()).toEqual([1, 2, 3]);
  }

  function failingBehindLock(order: Order) {
    const [held, gate] = [lock(), deferred()];
    const failLate = () => gate.promise.then(() => Promise.reject(new Error('after the write')));
    return { held, gate, ...ordersWith(order(held), failLate) };
  }

  it.each<[string, Order]>([...ORDERS, ['with no policy', ({ Lock }) => [Post(), Lock, Idempotent()]]])(
    'a lock %s does not free the key of a handler that wrote and threw',
    async (_, order) => {
      const { Orders, runs, held, gate } = failingBehindLock(order);
      await checkRunsOnce(Orders, runs, held, gate.resolve);
    },
  );

  it('nor does a lock that the constructor adds', async () => {
    const { Orders, runs, held, gate } = failingBehindLock(() => [Post(), Idempotent()]);
    @Controller()
    class Locked extends Orders {
      constructor() {
        super();
        const { create } = this;
        this.create = copyMetadata(create, (body: any) => held.around(() => create.call(this, body)));
      }
    }
    await checkRunsOnce(Locked, runs, held, gate.resolve);
  });

  it.each(ORDERS)('a lock %s leaves the key free when a pipe or the circuit refuses', async (_, order) => {
    const { Orders, runs } = ordersWith(order(lock()));
    const { url, registry } = await serve({ controllers: [Orders] }, {}, platform);
    expect((await post(url, { body: { amount: -1 } })).status).toBe(400);
    registry.get('bank').breaker.forceOpen();
    expect((await post(url)).json.code).toBe('CIRCUIT_OPEN');
    registry.get('bank').breaker.reset();
    expect(await post(url)).toMatchObject({ status: 201, replayed: false });
    expect(runs).toEqual([5]);
  });

  it('holds the key of a request whose deadline passed as it waited for a lock', async () => {
    const [held, gate] = [lock(), deferred()];
    const { Orders, runs } = ordersWith([Post(), Deadline(50), held.Lock, Idempotent()], (body) => body);
    const { url } = await serve({ controllers: [Orders] }, {}, platform);
    void held.around(() => gate.promise);
    expect((await post(url)).status).toBe(504);
    expect((await post(url)).status).toBe(409);
    gate.resolve();
    expect(await postWhenFree(url)).toMatchObject({ replayed: true, json: { amount: 5 } });
    expect(runs).toEqual([5]);
  });

  it('does not ask releaseWhen about a deadline beneath a wrapper, whose handler may still be running', async () => {
    const decorators = [Post(), lock().Lock, Idempotent({ releaseWhen: () => true }), Deadline(20)];
    const { Orders, runs } = ordersWith(decorators, () => deferred().promise);
    const { url } = await serve({ controllers: [Orders] }, {}, platform);
    await post(url);
    expect(await post(url)).toMatchObject({ status: 504, replayed: true });
    expect(runs).toEqual([5]);
  });
});

it('a key is freed when a policy beneath a wrapper refuses its request, even with no driver watched', async () => {
  const { Orders, runs } = ordersWith([Post(), wrapping((call) => call()), Idempotent(), CircuitBreaker('bank')]);
  const { url, registry } = await serve({ controllers: [Orders] }, { drivers: false });
  registry.get('bank').breaker.forceOpen();
  expect((await post(url)).status).toBe(503);
  registry.get('bank').breaker.reset();
  expect(await postWhenFree(url)).toMatchObject({ status: 201, replayed: false });
  expect(runs).toEqual([5]);
});

it('a key is kept if a wrapper that the constructor added fails, since that may have done anything', async () => {
  let entries = 0;
  @Controller()
  class Audited extends ordersWith([Post(), Idempotent()]).Orders {
    constructor() {
      super();
      this.create = copyMetadata(this.create, async () => {
        entries++;
        throw new BadRequestException();
      });
    }
  }
  const { url } = await serve({ controllers: [Audited] });
  await post(url);
  expect(await postWhenFree(url)).toMatchObject({ status: 400, replayed: true });
  expect(entries).toBe(1);
});

it('the method can still be replaced after the boot, as a spy or a tracer does', async () => {
  const { Orders } = ordersWith([Post(), Idempotent()]);
  await boot({ controllers: [Orders] });
  const descriptor = Object.getOwnPropertyDescriptor(Orders.prototype, 'create');
  expect(descriptor).toMatchObject({ writable: true, configurable: true });
});
