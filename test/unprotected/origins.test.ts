import { channel } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { get, request } from 'node:http';
import { connect, createServer } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { credentials, loadPackageDefinition, Server, ServerCredentials } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { Controller, Get, Injectable } from '@nestjs/common';
import axios from 'axios';
import {
  breakwaterFetch,
  Cached,
  currentCall,
  Deadline,
  DependencyRegistry,
  detached,
  Retry,
  withCallContext,
} from 'nestjs-breakwater';
import { breakwaterGrpc } from 'nestjs-breakwater/grpc';
import { describe, expect, it } from 'vitest';
import { boot, bootService, compile, PLATFORMS, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { collectGarbage } from '../support/memory.js';
import { until } from '../support/redis.js';
import { answer, startServer } from '../support/server.js';
import { deferred } from '../support/time.js';
import { countsOf, expectCounted } from './support.js';

const read = async (url: string, init?: RequestInit) => (await fetch(url, init)).text();
const upstream = async () => (await startServer(answer(200))).url;

describe('each client’s requests count once, by their origin alone', () => {
  it.each<[string, (url: string) => unknown]>([
    ['fetch', (url) => read(`${url}/users/7?token=secret`)],
    ['breakwaterFetch', async (url) => (await breakwaterFetch(`${url}/pay`, { method: 'POST' })).text()],
    ['node:http', (url) => new Promise((done) => get(`${url}/a`, (response) => response.resume().on('end', done)))],
    ['axios', (url) => axios.post(`${url.replace('//', '//ann:secret@')}/a`, {}, { proxy: false })],
  ])('%s', async (_, send) => {
    const url = await upstream();
    await expectCounted(
      'origin',
      () => url,
      () => () => send(url),
    );
  });

  it('node:http, where Node tells of its creation', async () => {
    const url = await upstream();
    const created = channel('http.client.request.created');
    const send = () =>
      new Promise((done) => {
        const made = request(url, (response) => response.resume().on('end', done));
        // From version 22, Node has done so itself.
        if (parseInt(process.versions.node) < 22) created.publish({ request: made });
        made.end();
      });
    await expectCounted(
      'origin',
      () => url,
      () => send,
    );
  });

  it('node:http2', async () => {
    const server = createServer((_request, response) => response.end()).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const session = connect(url);
    afterTest(() => (session.destroy(), server.close()));
    await expectCounted(
      'origin',
      () => url,
      () => () => once(session.request({ ':path': '/a?b' }).resume(), 'close'),
    );
  });

  it.each([
    ['gRPC', []],
    ['gRPC with its interceptor', [breakwaterGrpc]],
  ])('%s', async (_, interceptors) => {
    const proto = loadSync(fileURLToPath(new URL('../services/probe.proto', import.meta.url)));
    const { Probe } = loadPackageDefinition(proto).probe as any;
    const server = new Server();
    server.addService(Probe.service, { run: (_call: unknown, reply: any) => reply(null, {}) });
    const port = await promisify(server.bindAsync.bind(server))('127.0.0.1:0', ServerCredentials.createInsecure());
    const client = new Probe(`127.0.0.1:${port}`, credentials.createInsecure(), { interceptors });
    afterTest(() => (client.close(), server.forceShutdown()));
    await expectCounted(
      'origin',
      () => `http://127.0.0.1:${port}`,
      () => () => promisify(client.run.bind(client))({}),
    );
  });
});

describe('what counts as a deadline', () => {
  describe.each(['enforce', 'observe', 'off'] as const)('in %s mode', (mode) => {
    it.each([
      [{ ms: 9000 }, undefined],
      [{ attemptMs: 9000 }, undefined],
      [{ firstMs: 9000 }, undefined],
      [{ idleMs: 9000 }, [0, 1]],
      [{ minMs: 5 }, [0, 1]],
    ])('%o on a Promise', async (deadline, counts) => {
      const [url, { registry }] = [await upstream(), await boot({}, { defaults: { mode } })];
      await registry.execute('dep', () => read(url), { deadline });
      expect(countsOf(registry)[url]).toEqual(counts);
    });

    it('idleMs on a stream', async () => {
      const [url, { registry }] = [await upstream(), await boot({}, { defaults: { mode } })];
      async function* stream() {
        yield await read(url);
      }
      for (const policies of [{ deadline: { idleMs: 9000 } }, { retry: true }])
        for await (const text of registry.execute('dep', stream, policies)) expect(text).toBe('body');
      expect(countsOf(registry)).toEqual({ [url]: [0, 1] });
    });

    it('that of a call around it', async () => {
      const [url, { registry }] = [await upstream(), await boot({}, { defaults: { mode } })];
      const inner = () => registry.execute('inner', () => read(url), { retry: true });
      await registry.execute('outer', inner, { deadline: 9000 });
      await inner();
      expect(countsOf(registry)).toEqual({ [url]: [0, 1] });
    });
  });

  it('not one that is switched off', async () => {
    const [url, { registry }] = [await upstream(), await boot({})];
    const call = () => registry.execute('dep', () => read(url), { deadline: 9000 });
    await call();
    registry.configure('dep', { deadline: false });
    await call();
    expect(countsOf(registry)).toEqual({ [url]: [0, 1] });
  });

  it('a context’s timeout, which is no protected call by itself', async () => {
    const [url, { registry }] = [await upstream(), await boot({})];
    await withCallContext({ timeoutMs: 9000 }, async () => {
      await registry.execute('dep', () => read(url), { retry: true });
      await read(url);
    });
    expect(countsOf(registry)).toEqual({ [url]: [1, 0] });
  });

  it('not a caller’s header', async () => {
    const url = await upstream();
    @Controller()
    class Routes {
      @Get() @Retry() async find() {
        await read(url);
        return currentCall()!.remainingMs < Infinity;
      }
    }
    const served = await serve({ controllers: [Routes] }, { inbound: { trustDeadline: true } });
    const { registry } = await boot({});
    const ask = async () => (await breakwaterFetch(served.url)).text();
    expect(await registry.execute('dep', ask, { deadline: 9000 })).toBe('true');
    expect(countsOf(served.registry)).toEqual({ [url]: [0, 1] });
  });

  it('that of a cached method, whose loads are detached', async () => {
    const { url, hits } = await startServer(answer(200));
    @Injectable()
    class Prices {
      @Cached({ ttlMs: 200, key: () => 'all' }) @Deadline(9000) async list() {
        return read(url);
      }
    }
    const { service, registry } = await bootService(Prices);
    await until(async () => (await service.list(), expect(hits.length).toBeGreaterThan(1)));
    expect(countsOf(registry)).toEqual({});
  });

  it('not that of a call which the work has left', async () => {
    const [url, { registry }] = [await upstream(), await boot({})];
    await registry.execute('dep', () => detached(() => read(url)), { deadline: 9000 });
    expect(countsOf(registry)).toEqual({ [url]: [1, 0] });
  });
});

describe('the list', () => {
  it('leaves out ignored requests and telemetry', async () => {
    const url = await upstream();
    const options = { ignoreRequests: '/token', dependencies: { dep: { ignoreRequests: '/keys' } } };
    const [{ registry }, other] = [await boot({}, options), await boot({})];
    await read(`${url}/token`);
    await read(`${url}/loki/api/v1/push`, { method: 'POST' });
    await registry.execute('dep', () => Promise.all([read(`${url}/keys`), read(`${url}/token`)]), { retry: true });
    expect([countsOf(registry), countsOf(other.registry)]).toEqual([{}, { [url]: [1, 0] }]);
  });

  it('has the most called first, and sums up the origins beyond 200', async () => {
    const [url, { registry }] = [await upstream(), await boot({})];
    const send = (n: number) => axios.get(url, { headers: { host: `hook-${n}.test` }, proxy: false });
    for (let n = 0; n < 203; n++) await send(n);
    await send(7);
    const { unprotected } = registry.describe();
    expect(unprotected).toHaveLength(201);
    expect(unprotected.slice(0, 2)).toEqual([
      { kind: 'origin', target: '(others)', outside: 3, noDeadline: 0 },
      { kind: 'origin', target: 'http://hook-7.test', outside: 2, noDeadline: 0 },
    ]);
  });
});

describe('several applications', () => {
  it.each(PLATFORMS)('keep their handlers’ calls apart, and leave out a test’s requests, on %s', async (platform) => {
    const [url, late] = [await upstream(), deferred<void>()];
    let leftOver: Promise<unknown> | undefined;
    @Controller()
    class Routes {
      @Get() find() {
        leftOver = late.promise.then(() => read(url));
        return read(url);
      }
    }
    const [served, other] = [await serve({ controllers: [Routes] }, {}, platform), await boot({})];
    await read(served.url);
    late.resolve();
    await leftOver;
    expect([countsOf(served.registry), countsOf(other.registry)]).toEqual([{ [url]: [2, 0] }, {}]);
  });

  it('leave out a request to a server that listens only for it, as with supertest', async () => {
    const app = await (await compile({})).createNestApplication().init();
    afterTest(() => app.close());
    const server = app.getHttpServer();
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const { status } = await axios.get(`http://127.0.0.1:${server.address().port}`, {
      validateStatus: null,
      proxy: false,
    });
    await once(server.close(), 'close');
    expect([status, countsOf(app.get(DependencyRegistry))]).toEqual([404, {}]);
  });

  it('count a protected call from one to another', async () => {
    const [served, { registry }] = [await serve({}), await boot({})];
    await registry.execute('dep', () => read(served.url), { retry: true });
    expect([countsOf(served.registry), countsOf(registry)]).toEqual([{}, { [served.url]: [0, 1] }]);
  });

  it('each count a call with no context, until they close', async () => {
    const [url, first, second] = [await upstream(), await boot({}), await boot({})];
    const late = deferred<void>();
    let leftOver: Promise<unknown> | undefined;
    await first.registry.execute('dep', async () => void (leftOver = late.promise.then(() => read(url))), {
      retry: true,
    });
    await read(url);
    await first.app.close();
    late.resolve();
    await Promise.all([read(url), leftOver]);
    expect([countsOf(first.registry), countsOf(second.registry)]).toEqual([{ [url]: [1, 0] }, { [url]: [2, 0] }]);
  });

  it.each([true, false])('are not kept alive (closed: %s)', async (closes) => {
    const start = async () => {
      const app = await compile({});
      if (closes) await app.close();
      // The runtime holds the signal, through its listener for the shutdown.
      return new WeakRef(app.get(DependencyRegistry).shutdown);
    };
    const held = await start();
    // Nest keeps the last application that it made.
    await boot({});
    await collectGarbage();
    expect(held.deref()).toBeUndefined();
  });
});
