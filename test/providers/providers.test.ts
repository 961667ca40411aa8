import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import {
  type CanActivate,
  Controller,
  Get,
  Inject,
  Injectable,
  Module,
  Query,
  Scope,
  SetMetadata,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { LazyModuleLoader, REQUEST } from '@nestjs/core';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import {
  BreakwaterModule,
  CircuitBreaker,
  currentCall,
  Dependency,
  DependencyRegistry,
  Fallback,
  ResilienceInterceptor,
  Retry,
} from 'nestjs-breakwater';
import { firstValueFrom, Observable, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { boot, bootService, compile, PLATFORMS, serve } from '../support/app.js';
import { refused } from '../support/errors.js';
import { recordingLogger } from '../support/logs.js';
import { deferred, sleep } from '../support/time.js';

/** Succeeds only if it is retried. */
function secondTry() {
  if (currentCall()!.attempt === 1) throw refused();
  return 'retried';
}

@Injectable()
@Dependency('dep')
class Client {
  @Retry({ delayMs: 0 })
  @CircuitBreaker()
  async get() {
    return secondTry();
  }
}

describe('the decorators work on', () => {
  it.each([
    ['useClass', { useClass: Client }],
    ['useFactory', { useFactory: async () => new Client() }],
    ['useValue', { useValue: new Client() }],
    ['transient', { useClass: Client, scope: Scope.TRANSIENT }],
    ['subclass', { useClass: class extends Client {} }],
  ])('a %s provider, started or only compiled', async (_, provider) => {
    const providers = [{ provide: 'client', ...provider }];
    const { app, registry } = await boot({ providers });
    expect(Object.keys(registry.snapshot())).toEqual(['dep']);
    expect(await (await app.resolve('client')).get()).toBe('retried');
    await app.close();

    const compiled = await compile({ providers });
    expect(await (await compiled.resolve('client')).get()).toBe('retried');
    expect(compiled.get(DependencyRegistry).get('dep').snapshot().breaker.calls).toBe(2);
    await compiled.close();
  });

  it.each([
    ['class', Client],
    ['factory', { provide: Client, useFactory: () => new Client() }],
  ])('a lazily loaded %s provider', async (_, provider) => {
    @Module({ providers: [provider] })
    class LazyModule {}
    const { app } = await boot({});
    expect(await (await app.get(LazyModuleLoader).load(() => LazyModule)).get(Client).get()).toBe('retried');
  });

  it('a request-scoped provider, whose instances share the breaker', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class PerRequest {
      constructor(@Inject(REQUEST) private readonly request: any) {}

      @CircuitBreaker('dep')
      async who() {
        return this.request.query.user;
      }
    }
    @Controller()
    class Routes {
      constructor(private readonly client: PerRequest) {}

      @Get()
      who() {
        return this.client.who();
      }
    }
    const { url, registry } = await serve({ controllers: [Routes], providers: [PerRequest] });
    const ask = async (user: string) => (await fetch(`${url}?user=${user}`)).text();
    expect(await Promise.all([ask('a'), ask('b')])).toEqual(['a', 'b']);
    expect(registry.get('dep').snapshot().breaker.calls).toBe(2);
  });

  it('an instance given to registry.attach', async () => {
    const { registry } = await boot({});
    expect(await registry.attach(new Client()).get()).toBe('retried');
  });

  it('a subclass that names another dependency and calls super', async () => {
    @Injectable()
    @Dependency('special')
    class Special extends Client {
      override async get() {
        return `${await super.get()}!`;
      }
    }
    const { app, registry } = await boot({ providers: [Client, Special] });
    expect(await app.get(Special).get()).toBe('retried!');
    expect([registry.get('special'), registry.get('dep')].map((d) => d.snapshot().breaker.calls)).toEqual([2, 0]);
  });
});

describe.each(PLATFORMS)('beside other decorators on %s', (platform) => {
  it('keeps the route, its guard and its parameters, and applies the chain once', async () => {
    let runs = 0;
    class OnlyFriends implements CanActivate {
      canActivate = (context: any) => context.switchToHttp().getRequest().query.name === 'friend';
    }
    @Controller()
    class Routes {
      @Retry({ delayMs: 0 })
      @Get('above')
      @UseGuards(OnlyFriends)
      async above(@Query('name') name: string) {
        return `${name} ${secondTry()}`;
      }

      @Get('below')
      @UseInterceptors(ResilienceInterceptor)
      @Retry({ delayMs: 0 })
      below(): Observable<string> {
        runs++;
        throw refused();
      }
    }
    const { url } = await serve({ controllers: [Routes] }, {}, platform);
    expect(await (await fetch(`${url}/above?name=friend`)).text()).toBe('friend retried');
    expect((await fetch(`${url}/above?name=foe`)).status).toBe(403);
    expect((await fetch(`${url}/below`)).status).toBe(500);
    expect(runs).toBe(3);
  });
});

describe('the wrapper', () => {
  it('keeps a @Cron job', async () => {
    const results: string[] = [];
    @Injectable()
    class Jobs {
      @Retry({ delayMs: 0 })
      @Cron('0 0 1 1 *', { name: 'yearly' })
      async run() {
        results.push(secondTry());
      }
    }
    const { app } = await boot({ imports: [ScheduleModule.forRoot()], providers: [Jobs] });
    await app.get(SchedulerRegistry).getCronJob('yearly').fireOnTick();
    await expect.poll(() => results).toEqual(['retried']);
  });

  it('keeps this, the arguments, defaults, the name and metadata', async () => {
    @Injectable()
    class Service {
      readonly #secret = 'mine';

      @Retry()
      @SetMetadata('tag', 'kept')
      async echo(first: string, second = 'default', ...rest: unknown[]) {
        return [this.#secret, first, second, rest];
      }
    }
    const { service } = await bootService(Service);
    expect(await service.echo('a')).toEqual(['mine', 'a', 'default', []]);
    expect([service.echo.name, service.echo.length, Reflect.getMetadata('tag', service.echo)]).toEqual([
      'echo',
      1,
      'kept',
    ]);
  });

  it('puts all the policies outside a wrapper that is written between two of them', async () => {
    const steps: string[] = [];
    const Transactional: MethodDecorator = (_target, _key, descriptor: any) => {
      const inner = descriptor.value;
      descriptor.value = function () {
        steps.push('begin');
        return inner.call(this);
      };
    };
    @Injectable()
    class Service {
      @Retry({ delayMs: 0 })
      @Transactional
      @CircuitBreaker('db')
      async save() {
        steps.push('body');
        return secondTry();
      }
    }
    const { service, registry } = await bootService(Service);
    expect(await service.save()).toBe('retried');
    expect([steps, registry.get('db').snapshot().breaker.calls]).toEqual([['begin', 'body', 'begin', 'body'], 2]);
  });

  it.each([
    ['at once', (next: () => void) => queueMicrotask(next)],
    ['from a timer', setImmediate],
  ])('lets go of earlier calls when a method starts its next %s', async (_, schedule) => {
    setFlagsFromString('--expose-gc');
    const pages: WeakRef<object>[] = [];
    const alive = deferred<number>();
    @Injectable()
    class Poller {
      @Retry()
      async poll(page: object) {
        if (pages.push(new WeakRef(page)) < 200) return void schedule(() => this.poll({}));
        await sleep(1);
        runInNewContext('gc')();
        alive.resolve(pages.filter((kept) => kept.deref()).length);
      }
    }
    await (await bootService(Poller)).service.poll({});
    expect(await alive.promise).toBeLessThan(10);
  });

  it('calls a fallback method with this, the error and the arguments', async () => {
    @Injectable()
    class Service {
      readonly cache = 'cached';

      @Fallback('fromCache')
      async find(_id: number): Promise<unknown> {
        throw refused();
      }

      fromCache(error: Error, id: number) {
        return [this.cache, error.message, id];
      }
    }
    expect(await (await bootService(Service)).service.find(7)).toEqual(['cached', 'refused', 7]);
  });

  it('fails the call of an instance that no application owns, in the method’s own way', async () => {
    class Orphan {
      @Retry()
      stream(): Observable<number> {
        return of(1);
      }

      @Retry()
      bare() {
        return Promise.resolve(1);
      }
    }
    const remedy = /registry\.attach.*nestjs-breakwater\/testing\/setup.*withPolicies/;
    await expect(new Client().get()).rejects.toThrow(remedy);
    await expect(Client.prototype.get.call(undefined)).rejects.toThrow(remedy);
    await expect(firstValueFrom(new Orphan().stream())).rejects.toThrow(remedy);
    await expect(Promise.resolve(new Orphan().bare())).rejects.toThrow(remedy);
  });
});

describe('state', () => {
  it('is separate for unrelated classes with the same name and method', async () => {
    const make = () => {
      @Injectable()
      class Twin {
        @CircuitBreaker()
        async get() {
          return 'ok';
        }
      }
      return Twin;
    };
    const [First, Second] = [make(), make()];
    const { app, registry } = await boot({ providers: [First, Second] });
    expect(Object.keys(registry.snapshot())).toEqual(['Twin.get', 'Twin.get#2']);
    registry.get('Twin.get').breaker.forceOpen();
    await expect(app.get(First).get()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
    expect(await app.get(Second).get()).toBe('ok');
  });

  it('is separate for two applications in one process', async () => {
    const [one, other] = [await bootService(Client), await bootService(Client)];
    one.registry.get('dep').breaker.forceOpen();
    await expect(one.service.get()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
    expect(await other.service.get()).toBe('retried');
  });

  it('is shared by a dependency’s methods and execute', async () => {
    const { registry, service } = await bootService(Client);
    await service.get();
    await registry.execute('dep', async () => 1, { breaker: true });
    expect(registry.get('dep').snapshot().breaker.calls).toBe(3);
  });
});

describe('the module', () => {
  it('names itself when it is missing', async () => {
    const compiling = Test.createTestingModule({ providers: [Client] })
      .setLogger(recordingLogger)
      .compile();
    await expect(compiling).rejects.toThrow(/BreakwaterModule\.forRoot\(\)/);
  });

  @Module({ providers: [{ provide: 'LIMIT', useValue: '7' }], exports: ['LIMIT'] })
  class Config {}
  const options = (limit: string) => ({ defaults: { bulkhead: { limit } } });
  class Factory {
    createBreakwaterOptions = () => options('7');
  }

  it.each([
    ['useFactory', { imports: [Config], inject: ['LIMIT'], useFactory: async (limit: string) => options(limit) }],
    ['useClass', { useClass: Factory }],
  ])('takes its options from %s', async (_, source) => {
    const imports = [BreakwaterModule.forRootAsync(source)];
    const app = await Test.createTestingModule({ imports, providers: [Client] }).compile();
    expect(app.get(DependencyRegistry).get('dep').bulkhead.limit).toBe(7);
    await app.close();
  });
});
