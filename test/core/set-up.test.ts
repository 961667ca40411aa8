import { Injectable, Module } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import * as first from 'nestjs-breakwater';
import { BreakwaterModule, Bulkhead, Retry } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { boot, bootService } from '../support/app.js';
import { httpError } from '../support/errors.js';
import { answer, startServer } from '../support/server.js';
import { errorOf, never } from '../support/time.js';

describe.each(['forRootAsync', 'forFeatureAsync'] as const)('%s', (method) => {
  it.each([null, undefined, { mode: 'observe' }, () => ({})])('says what it needs in place of %o', (options) => {
    expect(() => BreakwaterModule[method](options as any)).toThrow(
      new RegExp(`${method}: .* must be an object with useFactory, useClass or useExisting`),
    );
  });
});

describe('forRoot in a feature module too', () => {
  const remedy = /imported more than once.*Keep the one in the root module/;

  it.each([
    ['with the same options', () => BreakwaterModule.forRoot()],
    ['with others', () => BreakwaterModule.forRoot({ dependencies: { payments: {} } })],
    ['as forRootAsync', () => BreakwaterModule.forRootAsync({ useFactory: () => ({}) })],
  ])('fails the boot %s', async (_, again) => {
    @Module({ imports: [again()] })
    class Feature {}
    await expect(boot({ imports: [Feature] })).rejects.toThrow(remedy);
  });

  it('fails a lazy load', async () => {
    @Module({ imports: [BreakwaterModule.forRoot()] })
    class Feature {}
    await expect((await boot({})).app.get(LazyModuleLoader).load(() => Feature)).rejects.toThrow(remedy);
  });
});

it.each([
  ['an empty object', () => ({})],
  ['a mock of every method', () => new Proxy({}, { get: (_, name) => (name === 'then' ? undefined : vi.fn()) })],
  [
    'a mock that returns itself',
    (): any =>
      ((mock: any) => (mock = new Proxy({}, { get: (_, name) => (name === 'then' ? undefined : mock) })))(undefined),
  ],
])('useMocker without the module, giving %s, leaves an instance with no owner', async (_, mocker) => {
  @Injectable()
  class Client {
    @Retry()
    async get() {
      return 'ran';
    }
  }
  const module = await Test.createTestingModule({ providers: [Client] })
    .useMocker(mocker)
    .compile();
  await expect(module.get(Client).get()).rejects.toThrow(/no application owns this instance/);
});

describe('functions that read alike but close over different values', () => {
  it('as the isFailure of two executes, each judge their own calls', async () => {
    const { registry } = await boot({});
    const on = (status: number) => (error: any) => error.response.status === status;
    const failuresAfter = async (judged: number, thrown: number) => {
      await errorOf(
        registry.execute('dep', () => Promise.reject(httpError(thrown)), { breaker: { isFailure: on(judged) } }),
      );
      return registry.get('dep').snapshot().breaker.failures;
    };
    expect([await failuresAfter(500, 502), await failuresAfter(502, 502), await failuresAfter(502, 500)]).toEqual([
      0, 1, 1,
    ]);
  });

  it('as two partitionBy of one method, fail the boot', async () => {
    const by = (field: string) => (order: any) => order[field];
    @Injectable()
    class Client {
      @Retry({ partitionBy: by('tenant') })
      @Bulkhead({ partitionBy: by('region') })
      async send() {}
    }
    await expect(bootService(Client)).rejects.toThrow(/two "partitionBy".*Keep one/);
  });
});

describe('a second copy of the library in the process', () => {
  async function setUp() {
    vi.resetModules();
    const second = await import('nestjs-breakwater');
    expect(second.Retry).not.toBe(first.Retry);
    @Injectable()
    @second.Dependency('bank')
    class LibraryClient {
      @second.Retry({ delayMs: 0 })
      @second.CircuitBreaker()
      async run(work: () => unknown) {
        return work();
      }
    }
    return { second, ...(await bootService(LibraryClient)) };
  }

  it.each(['first', 'second'])('does not repeat a POST that the %s copy sent', async (sender) => {
    const { second, service, registry } = await setUp();
    const [bank, sick] = [await startServer(answer(201)), await startServer(answer(503))];
    const { breakwaterFetch } = sender === 'first' ? first : second;
    await service.run(() => breakwaterFetch(bank.url, { method: 'POST' }).then(() => breakwaterFetch(sick.url)));
    expect([bank.hits.length, Object.keys(registry.snapshot())]).toEqual([1, ['bank']]);
  });

  it('shares contexts, cancellation and the meaning of errors', async () => {
    const { second, service, registry } = await setUp();
    expect(await service.run(() => second.currentCall()?.attempt)).toBe(1);
    expect((await errorOf(second.withCallContext({ timeoutMs: 1 }, () => service.run(never)))).code).toBe(
      'DEADLINE_EXCEEDED',
    );
    await errorOf(service.run(() => Promise.reject(new second.CircuitOpenError('other'))));
    expect(registry.get('bank').snapshot().breaker).toMatchObject({ calls: 1, failures: 0 });
  });
});
