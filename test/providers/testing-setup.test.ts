import 'nestjs-breakwater/testing/setup';
import { Controller, Inject, Injectable, Post, Scope } from '@nestjs/common';
import { Test, type TestingModuleBuilder } from '@nestjs/testing';
import {
  breakwaterFetch,
  currentCall,
  Deadline,
  Dependency,
  Fallback,
  Idempotent,
  Retry,
  BreakwaterModule,
} from 'nestjs-breakwater';
import { withPolicies } from 'nestjs-breakwater/testing';
import { defer, lastValueFrom, type Observable } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { boot, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { refused } from '../support/errors.js';
import { answer, startServer } from '../support/server.js';
import { fakeClock, settle, sleep } from '../support/time.js';

@Injectable()
@Dependency('catalog')
class Catalog {
  constructor(@Inject('load') private readonly load: () => any) {}

  @Fallback(() => 'spare')
  @Deadline(1000)
  @Retry({ delayMs: 0 })
  async promise() {
    return this.load();
  }

  @Retry()
  observable(): Observable<unknown> {
    return defer(async () => this.load());
  }

  @Retry()
  async *stream() {
    yield await this.load();
  }

  @Retry({ idempotencyKey: (order: any) => order.id })
  async keyed(_order?: object) {
    return this.load();
  }

  @Retry({ idempotencyKey: true })
  async generated() {
    return this.load();
  }
}

@Controller()
class Orders {
  created = 0;

  @Post()
  @Idempotent()
  @Retry()
  async create() {
    return ++this.created;
  }
}

const failing = () => vi.fn(() => Promise.reject(refused()));
const KINDS = {
  promise: (catalog: Catalog) => catalog.promise(),
  observable: (catalog: Catalog) => lastValueFrom(catalog.observable()),
  stream: async (catalog: Catalog) => (await catalog.stream().next()).value,
};
const withMocks = (builder: TestingModuleBuilder) =>
  builder.useMocker(() => ({ call: vi.fn(), interceptorOf: vi.fn() }));
const BUILDERS = Object.entries({
  'as it is': (builder: TestingModuleBuilder) => builder,
  'with useMocker': withMocks,
});

async function postTwice(url: string) {
  const post = async () => (await fetch(url, { method: 'POST', headers: { 'idempotency-key': 'k' } })).text();
  return [await post(), await post()];
}

describe('an instance made with new', () => {
  it.each(Object.entries(KINDS))('runs the body of a %s method once, and gives its error', async (_, call) => {
    const load = failing();
    await expect(call(new Catalog(load))).rejects.toThrow('refused');
    expect(load).toHaveBeenCalledTimes(1);
  });

  it.each(Object.entries(KINDS))('has a current call in a %s method', async (_, call) => {
    const view = () => {
      const { attempt, remainingMs, signal, idempotencyKey } = currentCall()!;
      return [attempt, remainingMs, signal.aborted, idempotencyKey];
    };
    expect(await call(new Catalog(view))).toEqual([1, Infinity, false, undefined]);
    expect(currentCall()).toBeUndefined();
  });

  it('has no deadline', async () => {
    fakeClock();
    expect((await settle(new Catalog(() => sleep(5000).then(() => 'late')).promise())).value).toBe('late');
  });

  it('has its key, or none if the arguments give none', async () => {
    const catalog = new Catalog(() => currentCall()!.idempotencyKey);
    expect(await catalog.keyed({ id: 7 })).toBe('7');
    expect([await catalog.keyed({}), await catalog.keyed()]).toEqual([undefined, undefined]);
    expect(await catalog.generated()).toMatch(/^[0-9a-f-]{36}$/);
  });

  it('sends through the adapters', async () => {
    const { url, hits } = await startServer(answer(503), answer(200));
    expect((await new Catalog(() => breakwaterFetch(url, { method: 'POST' })).keyed({ id: 7 })).status).toBe(503);
    expect((await new Catalog(() => currentCall()!.fetch(url)).promise()).status).toBe(200);
    expect(hits.map(({ headers }) => 'idempotency-key' in headers)).toEqual([true, false]);
  });

  it('runs an @Idempotent route', async () => {
    expect(await new Orders().create()).toBe(1);
  });
});

describe.each(BUILDERS)('a testing module without BreakwaterModule, %s', (_, prepare) => {
  it.each([Scope.DEFAULT, Scope.REQUEST, Scope.TRANSIENT])('runs plain bodies in scope %d', async (scope) => {
    const load = failing();
    const providers = [
      { provide: Catalog, useClass: Catalog, scope },
      { provide: 'load', useValue: load },
    ];
    const module = await prepare(Test.createTestingModule({ providers })).compile();
    await expect((await module.resolve(Catalog)).promise()).rejects.toThrow('refused');
    expect(load).toHaveBeenCalledTimes(1);
  });

  it('takes a feature module with settings of its own', async () => {
    const imports = [BreakwaterModule.forFeature({ dependencies: { catalog: { deadline: '1s' } } })];
    const providers = [Catalog, { provide: 'load', useValue: () => 'found' }];
    const module = await prepare(Test.createTestingModule({ imports, providers })).compile();
    expect(await module.get(Catalog).promise()).toBe('found');
  });

  it('runs an @Idempotent route for every request', async () => {
    const app = (await prepare(Test.createTestingModule({ controllers: [Orders] })).compile()).createNestApplication();
    await app.listen(0, '127.0.0.1');
    afterTest(() => app.close());
    expect(await postTwice(await app.getUrl())).toEqual(['1', '2']);
  });
});

describe('an instance that has an owner', () => {
  it('keeps its policies under withPolicies, by injection and from a factory', async () => {
    const load = failing();
    const made = { provide: 'made', useFactory: () => new Catalog(load) };
    const { app } = await boot({ providers: [Catalog, made, { provide: 'load', useValue: load }] });
    for (const catalog of [withPolicies(new Catalog(load)), app.get(Catalog), app.get('made')]) {
      load.mockClear();
      expect([await catalog.promise(), load.mock.calls.length]).toEqual(['spare', 3]);
    }
  });

  it('replays an @Idempotent route', async () => {
    expect(await postTwice((await serve({ controllers: [Orders] })).url)).toEqual(['1', '1']);
  });
});
