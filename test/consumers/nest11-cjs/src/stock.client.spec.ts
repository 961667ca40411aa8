/// <reference types="jest" />
import { Test } from '@nestjs/testing';
import { BreakwaterModule, CircuitOpenError } from 'nestjs-breakwater';
import { injectFault, registryOf, withPolicies } from 'nestjs-breakwater/testing';
import { lastValueFrom } from 'rxjs';
import { StockClient } from './stock.client';
import { startUpstream } from './upstream';

afterEach(() => jest.useRealTimers());

it('retries in a testing module that is only compiled', async () => {
  const module = await Test.createTestingModule({
    imports: [BreakwaterModule.forRoot()],
    providers: [StockClient],
  }).compile();
  const { url, requests } = await startUpstream(2);
  await expect(module.get(StockClient).barePromise(url)).resolves.toBe('in stock');
  expect(requests).toHaveLength(3);
});

it('runs the plain body of an instance that no application owns, thanks to setupFiles', async () => {
  const module = await Test.createTestingModule({ providers: [StockClient] }).compile();
  for (const stock of [new StockClient(), module.get(StockClient)]) {
    const { url, requests } = await startUpstream(1);
    await expect(stock.promise(url)).rejects.toThrow();
    expect(requests).toHaveLength(1);
    await expect(lastValueFrom(stock.bareObservable(url))).resolves.toBe('in stock');
  }
});

it('retries and refuses under withPolicies', async () => {
  const stock = withPolicies(new StockClient(), { skipBackoff: true });
  const { url, requests } = await startUpstream(2);
  await expect(lastValueFrom(stock.bareObservable(url))).resolves.toBe('in stock');
  registryOf(stock).get('stock').breaker.forceOpen();
  await expect(stock.promise(url)).rejects.toBeInstanceOf(CircuitOpenError);
  expect(requests).toHaveLength(3);
});

// Jest runs tests in a realm of their own, where the errors of Node's fetch fail `instanceof Error`.
it('knows a refused connection from Node’s own fetch', async () => {
  const registry = registryOf(withPolicies(new StockClient(), { skipBackoff: true }));
  const { url, close } = await startUpstream(0);
  await close();
  const post = jest.fn(() => fetch(url, { method: 'POST' }));
  await expect(registry.execute('stock', post, { retry: true })).rejects.toThrow('fetch failed');
  expect(post).toHaveBeenCalledTimes(3);
});

it('runs backoffs and deadlines on Jest’s fake timers', async () => {
  jest.useFakeTimers();
  const retry = { delayMs: 20_000, jitter: 'none' } as const;
  const stock = withPolicies(new StockClient(), { defaults: { retry } });
  const registry = registryOf(stock);
  const refusal = injectFault(registry, 'stock');
  const failure = stock.promise('never requested').catch((error: unknown) => error);
  await jest.advanceTimersByTimeAsync(19_000);
  expect(refusal.hits).toBe(1);
  injectFault(registry, 'stock', { latencyMs: 120_000 });
  await jest.advanceTimersByTimeAsync(41_000);
  expect(await failure).toMatchObject({ code: 'DEADLINE_EXCEEDED' });
});
