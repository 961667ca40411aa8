import { Injectable } from '@nestjs/common';
import { CircuitBreaker, currentCall, Dependency, outboundHeaders, Retry, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { boot, bootService } from '../support/app.js';
import { refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { fakeClock, settle, sleep } from '../support/time.js';

const key = (url = 'http://bank/charges', method = 'POST') => outboundHeaders({ method, url })['idempotency-key']!;

@Injectable()
@Dependency('payments')
class Payments {
  @Retry({ idempotencyKey: (id) => id })
  async charge(_id: string, work: () => any = key) {
    return work();
  }

  @Retry({ idempotencyKey: (id) => id })
  async refund(_id: string) {
    return key();
  }

  @Retry({ idempotencyKey: true })
  async generated(work: () => any = key) {
    return work();
  }

  @CircuitBreaker()
  async plain(work: () => any = key) {
    return work();
  }

  @Retry('shop', { idempotencyKey: true })
  async outer(work: () => unknown) {
    return work();
  }

  @Retry('shop', { idempotent: true })
  async idempotentOuter(work: () => unknown) {
    return work();
  }
}

async function setUp() {
  const { service } = await bootService(Payments);
  fakeClock();
  return service;
}

/** What `work` gave on each attempt of an outer call that keeps failing. */
async function perAttempt(outer: (work: () => unknown) => Promise<unknown>, work: () => unknown) {
  const results: any[] = [];
  await settle(
    outer(async () => {
      results.push(await work());
      throw refused();
    }),
  );
  return results;
}

describe('the Idempotency-Key header', () => {
  // Receivers store these. A retry that spans a deploy must send the same value, so they may never change.
  it('is pinned', async () => {
    const service = await setUp();
    expect(await service.charge('order-1')).toBe('8537aba656cc8b8a3de85d0f0c656267798910748c22641c888b40fb4cfde347');
    expect(withCallContext({ idempotencyKey: 'job-1' }, key)).toBe(
      'e7df87b4464f260197a9ca5283d9829ed45887b0a1ae85ba67e37f8e9c995fd5',
    );
    expect(await withCallContext({ idempotencyKey: 'job-1' }, () => service.generated())).toBe(
      '27d3c8c4c960d0b337f16ff200539288bb50c6857515857e372f911f02854ca4',
    );
    expect(await service.charge('order-1', () => service.plain())).toBe(
      '13d31aa5d2e55eeeea6b64b7bcd1a2bde759431b75a5405777a9f694aa0c4104',
    );
  });

  it('differs by order, method, verb, path and occurrence, and not by host or query', async () => {
    const service = await setUp();
    const keys = [
      ...(await service.charge('a', () => [key(), key(), key('/other'), key(undefined, 'PATCH')])),
      await service.charge('b'),
      await service.refund('a'),
      await service.charge('a\r\nx-injected: é'),
    ];
    expect(new Set(keys).size).toBe(7);
    expect(keys).toEqual(keys.map(() => expect.stringMatching(/^[0-9a-f]{64}$/)));
    expect(await service.charge('a', () => key('https://replica/charges?at=now'))).toBe(keys[0]);
  });

  it('differs by the operation of an execute', async () => {
    const { registry } = await boot({});
    const run = (operation: string) =>
      registry.execute('bank', async () => key(), { operation, retry: { idempotencyKey: () => 'a' } });
    expect(await run('charge')).not.toBe(await run('refund'));
  });

  it('is absent without a key', async () => {
    expect(await (await setUp()).plain()).toBeUndefined();
  });

  it('is absent in beforeRetry, whose requests are no part of the operation', async () => {
    const { registry } = await boot({});
    fakeClock();
    const keys: unknown[] = [];
    const retry = { attempts: 2, idempotencyKey: () => 'a', beforeRetry: () => void keys.push(key()) };
    await settle(registry.execute('bank', () => Promise.reject(refused()), { retry }));
    expect(keys).toEqual([undefined]);
  });

  it('is absent in code that is left over from a job that succeeded', async () => {
    const service = await setUp();
    const job = async () => ({ leftover: sleep(10).then(() => service.plain()) });
    const { leftover } = await withCallContext({ idempotencyKey: 'job' }, job);
    expect(await settle(leftover)).toEqual({ state: 'resolved', value: undefined });
  });

  it('is there for 30 s in code that is left over from a job that failed', async () => {
    await setUp();
    let leftovers!: Promise<string[]>;
    const job = () => {
      leftovers = Promise.all([29_999, 30_000].map((ms) => sleep(ms).then(() => key())));
      return Promise.reject(refused());
    };
    await withCallContext({ idempotencyKey: 'job' }, job).catch(() => undefined);
    expect((await settle(leftovers)).value).toEqual([expect.any(String), undefined]);
  });

  it('differs for each nested call that inherits the key', async () => {
    const service = await setUp();
    const keys = await service.charge('a', async () => [key(), await service.plain(), await service.plain()]);
    expect(new Set(keys).size).toBe(3);
    expect(await service.charge('a', () => service.plain(() => currentCall()!.idempotencyKey))).toBe('a');
  });
});

describe('a generated key', () => {
  it('is new for each call', async () => {
    const service = await setUp();
    const run = () => service.outer(() => service.generated());
    expect(await run()).not.toBe(await run());
  });

  it('is the same on each attempt of an outer call, through any depth', async () => {
    const service = await setUp();
    const keys = await perAttempt(service.idempotentOuter.bind(service), () =>
      service.plain(() => service.generated()),
    );
    expect(keys).toEqual([expect.any(String), keys[0], keys[0]]);
  });

  it('counts as no key for an outer call that makes several, whose order a repeat may change', async () => {
    const service = await setUp();
    const twice = () => Promise.all([service.generated(), service.generated()]);
    expect(await perAttempt(service.outer.bind(service), () => service.generated())).toHaveLength(3);
    expect(await perAttempt(service.outer.bind(service), twice)).toHaveLength(1);
    expect(ourLogs()).toContainEqual(
      expect.stringContaining('a second call, with no key function, of Payments.generated'),
    );

    const [first, ...later] = await perAttempt(service.idempotentOuter.bind(service), twice);
    expect(first[0]).not.toBe(first[1]);
    expect(later).toEqual([first, first]);
  });

  it('lets an outer call be repeated that makes one call of each of two methods', async () => {
    const service = await setUp();
    const both = async () => [await service.generated(), await service.plain()];
    const [first, ...repeats] = await perAttempt((work) => service.outer(work), both);
    expect(repeats).toEqual([first, first]);
  });

  it('is the same on each delivery of a job that has a key', async () => {
    const service = await setUp();
    const deliver = (idempotencyKey: string, attempt: number) =>
      withCallContext({ idempotencyKey, attempt }, () => service.generated());
    expect(await deliver('job-1', 2)).toBe(await deliver('job-1', 1));
    expect(await deliver('job-2', 1)).not.toBe(await deliver('job-1', 1));
  });
});
