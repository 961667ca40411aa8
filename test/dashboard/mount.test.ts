import { Agent, get } from 'node:http';
import {
  type CanActivate,
  ClassSerializerInterceptor,
  type ExecutionContext,
  Inject,
  Injectable,
  type INestApplication,
  Module,
  Scope,
  SetMetadata,
  VersioningType,
} from '@nestjs/common';
import { APP_GUARD, Reflector, REQUEST } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { BreakwaterConfigError } from 'nestjs-breakwater';
import { BreakwaterDashboardModule, type BreakwaterDashboardOptions } from 'nestjs-breakwater/dashboard';
import { map, tap } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { boot, compile, PLATFORMS, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { logs } from '../support/logs.js';
import { deferred, sleep } from '../support/time.js';

const PARTS = {
  '': 'text/html',
  script: 'text/javascript',
  style: 'text/css',
  icon: 'image/svg',
  data: 'json',
  coverage: 'json',
};
const queryOf = (part: string) => (part ? `?part=${part}` : '');
const ADMIN = { headers: { 'x-user': 'admin' } };
const userOf = (context: ExecutionContext) => context.switchToHttp().getRequest().headers['x-user'];

@Module({ providers: [{ provide: 'ADMINS', useValue: ['admin'] }], exports: ['ADMINS'] })
class AuthModule {}

@Injectable()
class AdminGuard implements CanActivate {
  constructor(@Inject('ADMINS') private readonly admins: string[]) {}

  async canActivate(context: ExecutionContext) {
    return this.admins.includes(userOf(context));
  }
}

@Injectable({ scope: Scope.REQUEST })
class ScopedGuard implements CanActivate {
  constructor(@Inject(REQUEST) private readonly request: any) {}

  canActivate() {
    return this.request.headers['x-user'] === 'admin';
  }
}

@Injectable()
class RolesGuard implements CanActivate {
  constructor(@Inject(Reflector) private readonly reflector: Reflector) {}

  canActivate(context: ExecutionContext) {
    const role = this.reflector.get('role', context.getHandler());
    return !role || role === userOf(context);
  }
}

describe('the options', () => {
  it.each([
    [undefined, /no guard.+guards: \[YourGuard\], or public: true/],
    [{ guards: [] }, /no guard/],
    [{ public: false }, /no guard/],
    [{ public: 'false' }, /no guard/],
    [{ guards: [undefined] }, /"guards.0" is undefined, but must be a guard/],
    [{ guards: [AuthModule] }, /must be a guard/],
    [{ guards: [() => true] }, /must be a guard/],
    [{ guards: AdminGuard }, /an array of guards/],
    [{ guard: [AdminGuard] }, /unknown option "guard"/],
    ...[':id', 'a/*', 'a?b', '../a', 'a//b', 'http://a'].map((path) => [{ public: true, path }, /a path such as/]),
  ] as [any, RegExp][])('refuse %o', (options, message) => {
    expect(() => BreakwaterDashboardModule.forRoot(options)).toThrow(BreakwaterConfigError);
    expect(() => BreakwaterDashboardModule.forRoot(options)).toThrow(message);
  });

  it('cannot be skipped by importing the bare module', async () => {
    await expect(compile({ imports: [BreakwaterDashboardModule] })).rejects.toThrow(/import it as .+forRoot/);
  });

  it('do no harm to an application without HTTP', async () => {
    const { registry } = await boot({ imports: [BreakwaterDashboardModule.forRoot({ public: true })] });
    expect(await registry.execute('db', async () => 1)).toBe(1);
  });
});

describe.each(PLATFORMS)('on %s', (platform) => {
  const mount = (options: BreakwaterDashboardOptions, prepare?: (app: INestApplication) => unknown) =>
    serve({ imports: [BreakwaterDashboardModule.forRoot(options)] }, {}, platform, prepare);

  async function expectEveryPart(url: string, init?: RequestInit) {
    for (const [part, type] of Object.entries(PARTS)) {
      const response = await fetch(url + queryOf(part), init);
      expect([response.status, response.headers.get('cache-control')]).toEqual([200, 'no-store']);
      expect(response.headers.get('content-type')).toContain(type);
      const body = await response.text();
      if (part === '') expect(body).toMatch(/^<!doctype html>/);
      if (part === 'data') expect(JSON.parse(body)).toMatchObject({ health: 'up', rows: [] });
    }
  }

  it.each([
    ['a class that injects', { guards: [AdminGuard], imports: [AuthModule] }],
    ['an instance', { guards: [new AdminGuard(['admin'])] }],
    ['a request-scoped class', { guards: [ScopedGuard] }],
    ['one that reads a decorator', { guards: [RolesGuard], decorators: [SetMetadata('role', 'admin')] }],
    ['one beside public: true', { guards: [ScopedGuard], public: true }],
  ])('every part is behind the guard: %s', async (_, options) => {
    const { url, registry } = await mount({ path: '/admin/circuits/', ...options });
    for (const part of Object.keys(PARTS)) {
      expect((await fetch(`${url}/admin/circuits${queryOf(part)}`)).status).toBe(403);
    }
    expect(registry.table.runtime.traffic.hasListeners).toBe(false);
    await expectEveryPart(`${url}/admin/circuits`, ADMIN);
  });

  it('global guards run too', async () => {
    const providers = [{ provide: APP_GUARD, useValue: new AdminGuard(['admin']) }];
    const imports = [BreakwaterDashboardModule.forRoot({ public: true })];
    const { url } = await serve({ imports, providers }, {}, platform);
    expect((await fetch(`${url}/breakwater?part=data`)).status).toBe(403);
    await expectEveryPart(`${url}/breakwater`, ADMIN);
  });

  it('two mounts keep their own guards', async () => {
    const imports = [{ path: 'open', public: true }, { guards: [ScopedGuard] }].map(BreakwaterDashboardModule.forRoot);
    const { url } = await serve({ imports }, {}, platform);
    expect((await fetch(`${url}/breakwater`)).status).toBe(403);
    await expectEveryPart(`${url}/open`);
  });

  it.each([
    { type: VersioningType.URI, defaultVersion: '1' },
    { type: VersioningType.HEADER, header: 'x-version', defaultVersion: '1' },
  ] as const)('is under the global prefix and has no version, with %o', async (versioning) => {
    const { url } = await mount({ public: true }, (app) => app.setGlobalPrefix('api').enableVersioning(versioning));
    await expectEveryPart(`${url}/api/breakwater`);
  });

  it('answers with a trailing slash, and can be left out of the prefix', async () => {
    const { url } = await mount({ public: true }, (app) => app.setGlobalPrefix('api', { exclude: ['breakwater'] }));
    await expectEveryPart(`${url}/breakwater`);
    await expectEveryPart(`${url}/breakwater/`);
  });

  it('is not changed by interceptors that wrap, serialize or add a header, nor by a slow hook', async () => {
    const classToPlain = vi.fn();
    const { url } = await mount({ public: true }, (app) => {
      const transformerPackage = { classToPlain, plainToInstance: vi.fn() } as any;
      app.useGlobalInterceptors(
        { intercept: (_, next) => next.handle().pipe(map((data) => ({ data }))) },
        {
          intercept: (context, next) =>
            next.handle().pipe(tap(() => context.switchToHttp().getResponse().header('x-took', '1'))),
        },
        new ClassSerializerInterceptor(app.get(Reflector), { transformerPackage }),
      );
      if (platform === 'fastify')
        app
          .getHttpAdapter()
          .getInstance()
          .addHook('onSend', () => sleep(5));
    });
    await expectEveryPart(`${url}/breakwater`);
    expect(classToPlain).not.toHaveBeenCalled();
    expect(logs.filter(({ level }) => level === 'error')).toEqual([]);
  });

  it('only reads, and serves nothing but its parts', async () => {
    const { url } = await mount({ public: true });
    for (const method of ['POST', 'PUT', 'DELETE'])
      expect((await fetch(`${url}/breakwater`, { method })).status).toBe(404);
    for (const part of ['html', 'constructor', ''])
      expect((await fetch(`${url}/breakwater?part=${part}`)).status).toBe(404);
  });

  it('keeps the page’s query in its links, as text', async () => {
    const { url } = await mount({ public: true });
    const html = await (await fetch(`${url}/breakwater?${new URLSearchParams({ a: '"><b>$&', b: '1' })}`)).text();
    expect(html).toContain('src="?a=%22%3E%3Cb%3E%24%26&amp;b=1&amp;part=script"');
  });

  it('lets the application close while a poll is under way on a kept connection', async () => {
    const [arrived, admitted] = [deferred(), deferred<boolean>()];
    const guards = [{ canActivate: () => (arrived.resolve(), admitted.promise as Promise<boolean>) }];
    const module = await compile({ imports: [BreakwaterDashboardModule.forRoot({ guards })] });
    const app =
      platform === 'fastify' ? module.createNestApplication(new FastifyAdapter()) : module.createNestApplication();
    await app.listen(0, '127.0.0.1');
    const agent = new Agent({ keepAlive: true });
    afterTest(() => agent.destroy());
    const answered = deferred();
    get(`${await app.getUrl()}/breakwater?part=data`, { agent }, (reply) => answered.resolve(reply.resume().headers));
    await arrived.promise;

    const closing = app.close();
    await vi.waitFor(() => expect(app.getHttpServer().listening).toBe(false));
    admitted.resolve(true);
    expect(await answered.promise).toMatchObject({ connection: 'close' });
    await closing;
  });
});

it('leaves the trailing slash to a Fastify that already ignores it', async () => {
  const module = await compile({ imports: [BreakwaterDashboardModule.forRoot({ public: true })] });
  const app = module.createNestApplication(new FastifyAdapter({ routerOptions: { ignoreTrailingSlash: true } }));
  await app.listen(0, '127.0.0.1');
  afterTest(() => app.close());
  expect(await fetch(`${await app.getUrl()}/breakwater/`)).toMatchObject({ status: 200, redirected: false });
});
