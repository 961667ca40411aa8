import { Injectable } from '@nestjs/common';
import { CircuitBreaker, Deadline, Dependency, Retry } from 'nestjs-breakwater';
import { injectFault, registryOf, skipBackoff, withPolicies } from 'nestjs-breakwater/testing';
import { lastValueFrom, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { bootService } from '../support/app.js';
import { httpError, refused } from '../support/errors.js';
import { advance, callTimers, fakeClock, track } from '../support/time.js';

@Injectable()
@Dependency('catalog')
class Catalog {
  load = vi.fn(async () => 'item');

  @Deadline({ attemptMs: 100 })
  @Retry({ delayMs: 5000, jitter: 'none' })
  @CircuitBreaker()
  async find() {
    return this.load();
  }

  @Retry()
  stream() {
    return of('item');
  }
}

describe('nestjs-breakwater/testing', () => {
  it('withPolicies protects a plain instance, with its own state and options', async () => {
    fakeClock();
    const catalog = withPolicies(new Catalog(), {
      skipBackoff: true,
      dependencies: { catalog: { retry: { attempts: 5 } } },
    });
    catalog.load.mockRejectedValue(refused());
    await expect(catalog.find()).rejects.toThrow('refused');
    expect(catalog.load).toHaveBeenCalledTimes(5);
    expect(registryOf(catalog).get('catalog').snapshot().breaker.failures).toBe(5);
    expect(registryOf(withPolicies(new Catalog())).get('catalog').snapshot().breaker.failures).toBe(0);
  });

  it('says what is wrong with its input', () => {
    expect(() => withPolicies(new Catalog(), { skip: true } as never)).toThrow(/withPolicies: unknown option "skip"/);
    expect(() => registryOf(new Catalog())).toThrow(/did not come from withPolicies/);
    expect(() => injectFault(registryOf(withPolicies(new Catalog())), 'catalogue')).toThrow(/use one of "catalog"/);
  });

  it('injects failures inside the policies of a Nest app', async () => {
    const { service, registry } = await bootService(Catalog);
    fakeClock();
    skipBackoff(registry);
    const blip = injectFault(registry, 'catalog', { times: 2 });
    expect(await service.find()).toBe('item');
    expect([blip.hits, service.load.mock.calls.length]).toEqual([2, 1]);

    const error = httpError(404);
    const missing = injectFault(registry, 'catalog', { error });
    await expect(lastValueFrom(service.stream())).rejects.toBe(error);
    missing.remove();
    expect(await lastValueFrom(service.stream())).toBe('item');
  });

  it.each([
    [99, 'resolved', 1],
    [5000, 'rejected', 0],
  ])('injects %d ms of latency', async (latencyMs, state, runs) => {
    fakeClock();
    const catalog = withPolicies(new Catalog());
    injectFault(registryOf(catalog), 'catalog', { latencyMs });
    const result = track(catalog.find());
    await advance(98);
    expect(result.state).toBe('pending');
    await advance(2);
    expect([result.state, catalog.load.mock.calls.length, callTimers(registryOf(catalog))]).toEqual([state, runs, 0]);
  });
});
