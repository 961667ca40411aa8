import { AsyncLocalStorage } from 'node:async_hooks';
import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { Body, Controller, Get, Injectable, Post, Query, Sse, UseGuards } from '@nestjs/common';
import { type BreakwaterOptions, breakwaterFetch, Priority } from 'nestjs-breakwater';
import { BreakwaterOtelModule } from 'nestjs-breakwater/otel';
import { NEVER, startWith } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { startPrometheus } from '../otel/prometheus.js';
import { boot, type Platform, PLATFORMS, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { ourLogs } from '../support/logs.js';
import { answer, startServer } from '../support/server.js';
import { deferred, sleep, times } from '../support/time.js';

/** Holds the event loop as work would, and leaves the CPU to other tests. */
const block = (ms: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

/** Ten seconds of work, which is too much to be a burst that will clear. */
const FLOOD = 400;
const WORK_MS = 25;

async function shop(platform: Platform, inbound: BreakwaterOptions['inbound'] = {}, imports = []) {
  const seen = { guarded: 0, started: [] as string[] };
  const tenant = new AsyncLocalStorage<string>();
  const dependency = deferred();

  @Injectable()
  class Guard {
    canActivate() {
      return Boolean(++seen.guarded);
    }
  }

  @Controller()
  @UseGuards(Guard)
  class Shop {
    @Post('browse')
    async browse(@Body() _body: unknown, @Query() { id, ms = WORK_MS, awaits }: any) {
      seen.started.push(id);
      if (awaits) await sleep(2);
      block(Number(ms));
      return tenant.getStore() ?? 'ok';
    }

    @Post('checkout/:id')
    @Priority('critical')
    checkout() {
      return 'paid';
    }

    @Post('report')
    @Priority('background')
    report() {
      block(WORK_MS);
    }

    @Post('echo')
    echo(@Body() body: unknown) {
      block(5);
      return body;
    }

    @Post('slow')
    slow() {
      return dependency.promise;
    }

    @Sse('feed')
    feed() {
      return NEVER.pipe(startWith({ data: 'hello' }));
    }

    @Get('nothing')
    nothing() {}
  }

  const served = await serve(
    { controllers: [Shop], imports },
    { inbound: { shed: true, ...inbound }, health: { path: '/health' } },
    platform,
    (app) => {
      app.enableCors();
      app.use((req, _res, next) => (req.headers['x-raw'] && req.on('data', () => undefined), next()));
      app.use((req, _res, next) => (req.headers.tenant ? tenant.run(req.headers.tenant, next) : next()));
    },
  );
  const agent = new Agent({ keepAlive: true, maxFreeSockets: 1000 });
  afterTest(() => agent.destroy());
  const send = (path: string, { method = 'POST', headers = {}, body = '{}', signal = undefined } = {}) =>
    new Promise<any>((resolve) => {
      const all = { 'content-type': 'application/json', ...headers };
      request(served.url + path, { method, agent, headers: all, signal }, async (response) =>
        resolve({ status: response.statusCode, headers: response.headers, body: await text(response) }),
      )
        .on('error', (error) => resolve({ error }))
        .end(method === 'POST' ? body : undefined);
    });
  await Promise.all(times(FLOOD + 20, () => send('/nothing', { method: 'GET' })));
  seen.guarded = 0;
  const flood = (path = '/browse', options = {}) => Promise.all(times(FLOOD, () => send(path, options)));
  const eventsOf = (type: string) => served.events.filter((event) => event.type === type) as any[];
  return { ...served, seen, send, flood, eventsOf, dependency };
}

const withStatus = (replies: any[], status: number) => replies.filter((reply) => reply.status === status);

describe.each(PLATFORMS)('a flood of requests on %s', (platform) => {
  it('is shed before any guard, while critical requests and health checks are served', async () => {
    const { send, flood, seen, eventsOf } = await shop(platform);
    const browsing = flood();
    await expect.poll(() => seen.started.length).toBeGreaterThan(3);
    const urgent = await Promise.all([send('/checkout/7'), send('/health/live', { method: 'GET' })]);
    expect(urgent.map(({ status }) => status)).toEqual([201, 200]);
    expect(seen.started.length).toBeLessThan(FLOOD / 4);

    const shed = withStatus(await browsing, 503);
    expect(shed.length).toBeGreaterThan(FLOOD / 2);
    expect(seen.guarded).toBe(FLOOD - shed.length + 1);
    expect(JSON.parse(shed[0].body)).toEqual({
      statusCode: 503,
      code: 'OVERLOADED',
      message: 'The service is overloaded',
    });
    expect(shed[0].headers).toMatchObject({ 'x-overloaded': 'true', 'access-control-allow-origin': '*' });
    expect(new Set(shed.map(({ headers }) => headers['retry-after']))).toEqual(new Set(['1', '2', '3']));
    expect(eventsOf('shed')).toEqual(
      shed.map(() => ({ type: 'shed', dependency: '(inbound)', priority: 'normal', reason: 'overloaded' })),
    );

    await expect
      .poll(() => eventsOf('overload').map(({ state }) => state), { timeout: 9000 })
      .toEqual(['started', 'ended']);
    expect(ourLogs()).toEqual([
      expect.stringContaining('the lowest priorities are shed'),
      expect.stringContaining(`0 critical, ${shed.length} normal and 0 background requests were shed`),
    ]);
    expect((await send('/browse')).status).toBe(201);
  });

  it('is shed before its bodies are parsed, and the lowest priority first', async () => {
    const { send, flood } = await shop(platform);
    const reports = flood('/report');
    await sleep(100);
    const [malformed, ...normal] = await Promise.all([
      send('/report', { body: '{' }),
      ...times(10, () => send('/browse')),
    ]);
    expect(malformed.status).toBe(503);
    expect(withStatus(normal, 201)).toHaveLength(10);
    expect(withStatus(await reports, 503).length).toBeGreaterThan(FLOOD / 2);
  });

  it('starts no request whose client has left or whose deadline has passed, and keeps each one’s context', async () => {
    const { send, seen, eventsOf } = await shop(platform, { trustDeadline: true });
    const burst = Promise.all(times(30, (id) => send('/browse', { headers: { tenant: `tenant ${id}` } })));
    await expect.poll(() => seen.started.length, { interval: 1 }).toBeGreaterThan(0);
    const late = send('/browse?id=late', { headers: { 'x-request-timeout-ms': '20' } });
    await send('/browse?id=left', { signal: AbortSignal.timeout(100) });
    expect((await burst).map(({ body }) => body)).toEqual(times(30, (id) => `tenant ${id}`));
    expect((await late).status).toBe(503);
    await send('/browse?id=last');
    expect(seen.started.filter(Boolean)).toEqual(['last']);
    expect(eventsOf('shed').map(({ reason }) => reason)).toEqual(['deadline']);
    expect(eventsOf('overload')).toEqual([]);
  });
});

describe('the shedder', () => {
  it('sheds work that follows an await', async () => {
    const { send, eventsOf } = await shop('fastify');
    const replies = [];
    const startedAt = performance.now();
    while (eventsOf('shed').length === 0 && replies.length < 1000) {
      while (replies.length * (WORK_MS / 3) < performance.now() - startedAt) replies.push(send('/browse?awaits=1'));
      await sleep(1);
    }
    expect(withStatus(await Promise.all(replies), 503)).not.toEqual([]);
  });

  it('keeps the body of a queued request that an earlier middleware listens to', async () => {
    const { send } = await shop('express');
    const replies = await Promise.all(times(30, () => send('/echo', { headers: { 'x-raw': '1' }, body: '{"a":1}' })));
    expect(new Set(replies.map(({ body }) => body))).toEqual(new Set(['{"a":1}']));
  });

  it('asks for a priority at the same point, whether or not the request is queued', async () => {
    const bodies = new Set();
    const { send } = await shop('express', { priority: ({ body }: any) => void bodies.add(body) });
    await Promise.all(times(30, () => send('/echo')));
    await send('/echo');
    expect([...bodies]).toEqual([undefined]);
  });

  it('sheds nothing behind a slow dependency, beside open streams', async () => {
    const { url, send, flood, dependency, eventsOf } = await shop('fastify');
    const feeds = await Promise.all(times(50, () => fetch(`${url}/feed`)));
    const waiting = flood('/slow');
    await sleep(1500);
    expect((await send('/browse')).status).toBe(201);
    dependency.resolve('done');
    expect(withStatus(await waiting, 201)).toHaveLength(FLOOD);
    expect(eventsOf('shed')).toEqual([]);
    await Promise.all(feeds.map(({ body }) => body.cancel()));
  });

  it('only reports in observe mode, in its events, log and metrics', async () => {
    const { meterProvider, scrape } = await startPrometheus();
    const { send, eventsOf } = await shop('express', { shed: 'observe' }, [
      BreakwaterOtelModule.forRoot({ meterProvider }),
    ]);
    const statuses = new Set();
    const keepAsking = async () => {
      for (let count = 0; count < 20 && eventsOf('shed').length === 0; count++)
        statuses.add((await send('/browse?ms=10')).status);
    };
    await Promise.all(times(60, keepAsking));
    expect(statuses).toEqual(new Set([201]));
    expect(eventsOf('shed')[0]).toMatchObject({ observed: true, priority: 'normal' });
    expect(ourLogs()[0]).toContain('would be shed');
    const inbound = (await scrape()).samples.filter(({ name }) => name.startsWith('inbound'));
    expect(inbound.map(({ name, labels }) => `${name} ${labels.mode}`).sort()).toEqual([
      'inbound_overloaded observe',
      'inbound_queued observe',
      'inbound_shed_total observe',
    ]);
  });

  it('fails the boot for an unknown mode', async () => {
    await expect(boot({}, { inbound: { shed: 'sometimes' } })).rejects.toThrow(`must be true, false or 'observe'`);
  });
});

describe('a caller of a service that sheds', () => {
  const shed = answer(503, { 'retry-after-ms': '1', 'x-overloaded': 'true' });

  it('sends a write again, since nothing was done', async () => {
    const { url, hits } = await startServer(shed, answer(201));
    const { registry } = await boot({});
    const response = await registry.execute('next', async () => breakwaterFetch(url, { method: 'POST' }), {
      retry: true,
    });
    expect([response.status, hits.length]).toEqual([201, 2]);
  });

  it('keeps its circuit closed for higher priorities, retries within its budget, and tells its own caller', async () => {
    const next = await startServer(shed);

    @Controller()
    class Middle {
      @Get()
      get() {
        const ask = async () => {
          if (!(await breakwaterFetch(next.url)).ok) throw new Error('It failed');
        };
        return middle.registry.execute('next', ask, { retry: true, breaker: { minCalls: 5 } });
      }
    }

    const middle = await serve({ controllers: [Middle] });
    for (let count = 0; count < 60; count++) {
      const { status, headers } = await fetch(middle.url);
      expect([status, headers.get('x-overloaded')]).toEqual([500, 'true']);
    }
    expect(middle.registry.get('next').breaker.state).toBe('closed');
    expect(next.hits.length).toBeLessThan(100);
  });
});
