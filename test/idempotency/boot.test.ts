import { Controller, Injectable, Post, Scope } from '@nestjs/common';
import { ApplicationConfig } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { Idempotent, MemoryStore } from 'nestjs-breakwater';
import { RedisStore } from 'nestjs-breakwater/redis';
import { describe, expect, it } from 'vitest';
import { boot, serve } from '../support/app.js';
import { logs } from '../support/logs.js';
import { post } from './support.js';

function ordersWith(options?: any) {
  @Controller()
  class Orders {
    @Post()
    @Idempotent(options)
    create() {
      return 'created';
    }
  }
  return Orders;
}

describe('setting up @Idempotent', () => {
  it('fails the boot without the module, naming the route and the remedy', async () => {
    const booting = Test.createTestingModule({ controllers: [ordersWith()] }).compile();
    await expect(booting).rejects.toThrow(/@Idempotent on Orders.create.*add BreakwaterModule.forRoot\(\)/s);
  });

  it.each([
    [{ ttl: 5 }, /@Idempotent on Orders.create: unknown option "ttl". Use one of: required/],
    [{ ttlMs: 0 }, /@Idempotent on Orders.create: "ttlMs" is 0, but must be milliseconds/],
    [{ scope: 'user' }, /"scope" is 'user', but must be a function/],
  ])('fails the boot on %o', async (options, message) => {
    await expect(boot({ controllers: [ordersWith(options)] })).rejects.toThrow(message);
  });

  it('fails the boot on a method that is no HTTP route', async () => {
    @Injectable()
    class Billing {
      @Idempotent() async charge() {}
    }
    await expect(boot({ providers: [Billing] })).rejects.toThrow(/Billing.charge: it works on HTTP routes only/);
  });

  it('refuses a class, and a second use on one method', () => {
    const Orders = ordersWith();
    const descriptor = Object.getOwnPropertyDescriptor(Orders.prototype, 'create')!;
    expect(() => (Idempotent() as any)(Orders)).toThrow(/Orders: .*Put it on each route/);
    expect(() => Idempotent()(Orders.prototype, 'create', descriptor)).toThrow(/Orders.create: .*twice/);
  });

  it('refuses what is not a store, a client or an option of theirs', async () => {
    const client: any = { evalsha() {} };
    await expect(boot({}, { store: client })).rejects.toThrow(/"store" is .* must be a store, such as new RedisStore/);
    expect(() => new RedisStore('redis://localhost' as any)).toThrow(/must be a Redis or a Cluster from ioredis/);
    expect(() => new RedisStore(client, { prefix: 'a{}' })).toThrow(/RedisStore: "prefix" is 'a{}'/);
    expect(() => new MemoryStore({ maxRecords: 0 })).toThrow(/MemoryStore: "maxRecords" is 0/);
  });

  it('installs no global interceptor, and leaves the method callable', async () => {
    const Orders = ordersWith();
    const { app } = await boot({ controllers: [Orders] });
    expect(app.get(ApplicationConfig).getGlobalInterceptors()).toEqual([]);
    expect(new Orders().create()).toBe('created');
  });

  it('does not run a route that was copied to another class, and says to extend it', async () => {
    @Controller()
    class Copy {}
    Object.assign(Copy.prototype, { create: ordersWith().prototype.create });
    const { url } = await serve({ controllers: [Copy] });
    expect((await post(url)).status).toBe(500);
    expect(logs.map(({ message }) => message)).toContainEqual(
      expect.stringMatching(/Orders.create: .*copied.*Extend its class/),
    );
  });

  it('lets a subclass, and its heirs, replace the route with one that is not idempotent', async () => {
    class Plain extends ordersWith() {
      @Post()
      override create() {
        return 'plain';
      }
    }
    @Controller()
    class Heir extends Plain {}
    const { url } = await serve({ controllers: [Heir] });
    await post(url);
    expect(await post(url)).toMatchObject({ text: 'plain', replayed: false });
  });

  it('works on an inherited route of a request-scoped controller, apart in each application', async () => {
    @Controller({ scope: Scope.REQUEST })
    class Heir extends ordersWith() {}
    for (const { url } of [await serve({ controllers: [Heir] }), await serve({ controllers: [Heir] })]) {
      expect([(await post(url)).replayed, (await post(url)).replayed]).toEqual([false, true]);
    }
  });
});
