import { Controller, Get, Injectable, Param, Post, VersioningType } from '@nestjs/common';
import {
  type BreakwaterOptions,
  breakwaterFetch,
  currentCall,
  outboundHeaders,
  Priority,
  withCallContext,
} from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { boot, type Platform, PLATFORMS, serve } from '../support/app.js';
import { logs } from '../support/logs.js';
import { answer, startServer } from '../support/server.js';
import { subject } from '../support/subject.js';
import { advance, settle, sleep, track } from '../support/time.js';

const priority = () => withCallContext({}, () => currentCall().priority);

async function routes(platform: Platform, inbound: BreakwaterOptions['inbound'] = {}) {
  class Base {
    @Get('inherited')
    inherited() {
      return priority();
    }
  }

  @Controller('orders')
  @Priority('critical')
  class Orders extends Base {
    @Get('export')
    @Priority('background')
    export() {
      return priority();
    }

    @Get(':id')
    find(@Param('id') _id: string) {
      return priority();
    }
  }

  @Controller('items')
  class Items extends Base {
    @Get('new')
    form() {
      return priority();
    }

    @Priority('background')
    @Get(':id')
    find() {
      return priority();
    }

    @Post(':id')
    save() {
      return priority();
    }
  }

  const { url } = await serve({ controllers: [Orders, Items] }, { inbound }, platform, (app) =>
    app.setGlobalPrefix('api').enableVersioning({ type: VersioningType.URI, defaultVersion: '1' }),
  );
  return async (path: string, init?: RequestInit) => (await fetch(`${url}/api/v1${path}`, init)).text();
}

const claiming = (level: string, more = {}) => ({ headers: { 'x-request-priority': level, ...more } });

describe.each(PLATFORMS)('a request’s priority on %s', (platform) => {
  it.each([false, true])('is that of its route, or else of its controller, with shed: %s', async (shed) => {
    const ask = await routes(platform, { shed });
    expect(await ask('/orders/7?page=2')).toBe('critical');
    expect(await ask('/orders/export')).toBe('background');
    expect(await ask('/items/7')).toBe('background');
    expect(await ask('/items/new')).toBe('normal');
    expect(await ask('/items/7', { method: 'POST' })).toBe('normal');
    expect(await ask('/items/%E0%A4%A')).toContain('400');
  });

  it('is not shared by two heirs of one route', async () => {
    class Base {
      @Get()
      get() {
        return priority();
      }
    }
    @Controller('one')
    @Priority('critical')
    class One extends Base {}
    @Controller('other')
    class Other extends Base {}

    const { url } = await serve({ controllers: [One, Other] }, {}, platform);
    const ask = async (path) => (await fetch(`${url}/${path}`)).text();
    expect([await ask('one'), await ask('other')]).toEqual(['critical', 'normal']);
  });

  it('comes from a header only if the caller is trusted', async () => {
    const ask = await routes(platform, { trustDeadline: ({ headers }) => headers.token === 'ours' });
    expect(await ask('/items/new', claiming('critical'))).toBe('normal');
    expect(await ask('/items/new', claiming('Critical', { token: 'ours' }))).toBe('critical');
    expect(await ask('/orders/7', claiming('background', { token: 'ours' }))).toBe('background');
    expect(await ask('/orders/7', claiming('urgent', { token: 'ours' }))).toBe('critical');
  });

  it('is the application’s to choose, once for each request', async () => {
    let asked = 0;
    const ask = await routes(platform, {
      shed: true,
      trustDeadline: true,
      priority: ({ headers }) => (asked++, headers.plan),
    });
    expect(await ask('/items/7', claiming('background', { plan: 'critical' }))).toBe('critical');
    expect(await ask('/items/7')).toBe('background');
    expect(await ask('/items/7', { headers: { plan: 'gold' } })).toBe('background');
    expect(asked).toBe(3);
    expect(logs.filter(({ level }) => level === 'error')).toMatchObject([
      { message: expect.stringContaining('inbound.priority') },
    ]);
  });
});

describe('@Priority', () => {
  it('names a level that does not exist', () => {
    expect(() => Priority('high' as never)(class Orders {})).toThrow(
      "Orders @Priority: 'high' is not one of critical, normal, background.",
    );
  });

  it('fails the boot on a method that is no route', async () => {
    @Injectable()
    class Reports {
      @Priority('background')
      async build() {}
    }
    await expect(boot({ providers: [Reports] })).rejects.toThrow(/Reports.build: .* withCallContext\(\{ priority \}\)/);
  });
});

describe('a context’s priority', () => {
  it('is inherited, and is background for work that waits', () => {
    expect(withCallContext({ priority: 'critical' }, priority)).toBe('critical');
    expect(withCallContext({ priority: 'critical' }, () => withCallContext({ wait: true }, priority))).toBe(
      'background',
    );
    expect(withCallContext({ wait: true, priority: 'normal' }, priority)).toBe('normal');
    expect(() => withCallContext({ priority: 'high' as never }, priority)).toThrow(
      'one of critical, normal, background',
    );
  });

  it('goes to the next service, unless it is normal', async () => {
    const { url, hits } = await startServer(answer(200));
    await withCallContext({ priority: 'critical' }, () => breakwaterFetch(url));
    await withCallContext({ priority: 'normal' }, () => breakwaterFetch(url));
    expect(hits.map(({ headers }) => headers['x-request-priority'])).toEqual(['critical', undefined]);
    expect(withCallContext({ wait: true }, outboundHeaders)).toEqual({ 'x-request-priority': 'background' });
  });
});

describe.each([
  ['bulkhead', { bulkhead: { limit: 1, queue: 3 } }, 'BULKHEAD_FULL'],
  ['rate limit', { rateLimit: { limit: 1, windowMs: 100, queue: 3 } }, 'RATE_LIMITED'],
])('the queue of a %s', (_name, policies, code) => {
  async function line(...names: string[]) {
    const { call } = await subject('promise', policies);
    const started = [];
    const calls = names.map((name) =>
      withCallContext({ priority: name.split(' ')[0] as never }, () => call(() => (started.push(name), sleep(100)))),
    );
    const results = calls.map(track);
    await settle(Promise.allSettled(calls));
    return { started, refused: names.filter((_, index) => results[index].error?.code === code) };
  }

  it('goes by priority', async () => {
    expect(await line('normal 1', 'background', 'normal 2', 'critical')).toEqual({
      started: ['normal 1', 'critical', 'normal 2', 'background'],
      refused: [],
    });
  });

  it('drops its lowest when it is full, and never one as high as the newcomer', async () => {
    const { refused } = await line('normal 1', 'background 1', 'background 2', 'normal 2', 'critical', 'background 3');
    expect(refused).toEqual(['background 2', 'background 3']);
  });
});

it('lets a critical call past a rate limit’s queue that is longer than its deadline', async () => {
  const { call } = await subject('promise', { rateLimit: { limit: 1, windowMs: 100 } });
  for (let count = 0; count < 50; count++) track(call(async () => 'queued'));
  await advance();
  const urgent = withCallContext({ priority: 'critical', timeoutMs: 300 }, () => call(async () => 'served'));
  expect((await settle(urgent)).value).toBe('served');
});
