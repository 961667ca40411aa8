import assert from 'node:assert/strict';
import { Script } from 'node:vm';
import { type CanActivate, type ExecutionContext, Injectable, Module, SetMetadata } from '@nestjs/common';
import { type AbstractHttpAdapter, NestFactory, Reflector } from '@nestjs/core';
import { BreakwaterDashboardModule } from 'nestjs-breakwater/dashboard';
import { ShopModule } from './shop.module.js';

@Injectable()
class RoleGuard implements CanActivate {
  constructor(private readonly reflector: Reflector) {}

  canActivate(context: ExecutionContext) {
    return context.switchToHttp().getRequest().headers['x-role'] === this.reflector.get('role', context.getHandler());
  }
}

@Module({
  imports: [
    ShopModule,
    BreakwaterDashboardModule.forRoot({ guards: [RoleGuard], decorators: [SetMetadata('role', 'admin')] }),
  ],
})
class WatchedShopModule {}

export async function dashboardIsServedBehindItsGuard(adapter: AbstractHttpAdapter) {
  const app = await NestFactory.create(WatchedShopModule, adapter, { logger: false, abortOnError: false });
  await app.setGlobalPrefix('api').listen(0, '127.0.0.1');
  const page = `${await app.getUrl()}/api/breakwater`;
  const get = (end: string, role = 'admin') => fetch(page + end, { headers: { 'x-role': role, connection: 'close' } });

  for (const end of ['', '/', '?part=script', '?part=data']) assert.equal((await get(end, 'guest')).status, 403);
  assert.match(await (await get('/')).text(), /<title>Breakwater/);
  const script = await (await get('?part=script')).text();
  assert.match(script, /fetch\(/);
  assert.doesNotThrow(() => new Script(script), 'the script is whole, with no import left in it');
  assert.equal((await (await get('?part=data')).json()).rows[0].name, 'stock');
  await app.close();
}
