import { once } from 'node:events';
import { createServer } from 'node:http2';
import { Readable } from 'node:stream';
import { KinesisClient, PutRecordCommand } from '@aws-sdk/client-kinesis';
import { Controller, Injectable, Post, RequestTimeoutException, UseInterceptors } from '@nestjs/common';
import {
  breakwaterFetch,
  BreakwaterConfigError,
  currentCall,
  Dependency,
  markWrite,
  Retry,
  withCallContext,
} from 'nestjs-breakwater';
import { catchError, defer, from, lastValueFrom, mergeMap, throwError, timeout } from 'rxjs';
import Stripe from 'stripe';
import { describe, expect, it, vi } from 'vitest';
import { boot, bootService, serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { connectionReset, refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { answer, hang, type Hit, startServer } from '../support/server.js';
import { liveSubject, STYLES } from '../support/subject.js';
import { deferred, errorOf, never, sleep } from '../support/time.js';

const POST = { method: 'POST', body: 'payload' };
const KEYED = { idempotencyKey: () => 'order-1' };
const retrying = (retry = {}, others = {}, options = {}) =>
  liveSubject('promise', { retry: { delayMs: 0, ...retry }, ...others }, options);
const keysOf = ({ hits }: { hits: Hit[] }) => hits.map(({ headers }) => headers['idempotency-key']);
const withKey = <T>(send: (key: string) => T) => currentCall()!.sendWithKey(send);

describe('only the retrying method’s own declaration permits a repeat', () => {
  it('an inherited key is sent, and permits nothing', async () => {
    const server = await startServer(answer(503));
    const { call, registry } = await retrying();
    const post = () => call(() => breakwaterFetch(server.url, POST));
    await withCallContext({ idempotencyKey: 'job' }, post);
    await registry.execute('outer', post, { retry: { ...KEYED, attempts: 1 } });
    expect(keysOf(server)).toEqual([expect.any(String), expect.any(String)]);
    expect(ourLogs()).toEqual([expect.stringContaining("only idempotencyKey on this method's own @Retry")]);
  });

  it.each([
    [{}, 1],
    [KEYED, 3],
  ])('nor does the key of a nested call, or a header: under %j there are %i', async (retry, hits) => {
    const [bank, sick] = [await startServer(answer(201)), await startServer(answer(503))];
    const { call, registry } = await retrying(retry);
    const nested = () => registry.execute('bank', () => breakwaterFetch(bank.url, POST), { retry: KEYED });
    await call(() => nested().then(() => breakwaterFetch(sick.url)));
    await call(() => breakwaterFetch(sick.url, { ...POST, headers: { 'idempotency-key': 'mine' } }));
    expect([bank.hits.length, sick.hits.length]).toEqual([hits, hits * 2]);
  });

  it('a key that is read, and not sent, permits nothing', async () => {
    const server = await startServer(answer(503));
    const { call } = await retrying(KEYED);
    await call(() => (String(currentCall()!.idempotencyKey), fetch(server.url, POST)));
    expect(server.hits).toHaveLength(1);
  });

  it('a payload in doubt gets no second key from a context that each attempt makes up', async () => {
    const server = await startServer(answer(503));
    const { call } = await retrying(KEYED);
    await call(() => withCallContext({ idempotencyKey: crypto.randomUUID() }, () => breakwaterFetch(server.url, POST)));
    expect([server.hits.length, ourLogs()]).toEqual([1, [expect.stringContaining('changed between attempts')]]);
  });

  it('the advice says that the receiver must honour a key, and names no path', async () => {
    const { url } = await startServer(answer(500));
    await (await retrying()).call(() => fetch(`${url}/hooks/secret`, POST));
    expect(ourLogs()).toEqual([expect.stringMatching(`write \\(POST ${url}\\).*Set idempotencyKey.*receiver honours`)]);
  });
});

describe('a 408', () => {
  it('from Nest’s timeout interceptor leaves a charge in doubt', async () => {
    const charge = vi.fn(never);
    const timeLimit = {
      intercept: (_: unknown, next: any) =>
        next.handle().pipe(
          timeout(10),
          catchError(() => throwError(() => new RequestTimeoutException())),
        ),
    };
    @Controller()
    class Bank {
      @Post() @UseInterceptors(timeLimit) charge() {
        return charge();
      }
    }
    const { url } = await serve({ controllers: [Bank] });
    const { call } = await retrying({}, { fallback: () => 'backup' });
    expect([(await call(() => breakwaterFetch(url, POST))).status, charge.mock.calls.length]).toEqual([408, 1]);
  });

  it('of a read is retried', async () => {
    const { url } = await startServer(answer(408), answer(200));
    expect((await (await retrying()).call(() => fetch(url))).status).toBe(200);
  });

  it('that a minified method throws is not retried', async () => {
    const work = vi.fn(() => Promise.reject(Object.assign(new RequestTimeoutException(), { name: 'e' })));
    await errorOf((await retrying()).call(work));
    expect(work).toHaveBeenCalledTimes(1);
  });
});

describe.each(STYLES)('sendWithKey (%s)', (style) => {
  const setUp = (others = {}) => liveSubject(style, { retry: { ...KEYED, delayMs: 0 }, ...others });

  it('lets a key in the payload make a write safe to repeat', async () => {
    const server = await startServer(answer(503), answer(201));
    const response = await (await setUp()).call(() => withKey((body) => fetch(server.url, { ...POST, body })));
    expect([response.status, server.hits.map(({ body }) => body)]).toEqual([201, ['order-1', 'order-1']]);
  });

  it('covers a client that nothing sees, and keeps the fallback back', async () => {
    const send = vi.fn(() => Promise.reject(connectionReset()));
    await errorOf((await setUp({ fallback: () => 'backup' })).call(() => withKey(send)));
    expect(send.mock.calls).toEqual([['order-1'], ['order-1'], ['order-1']]);
  });

  it('covers no failure and no write after its callback', async () => {
    const server = await startServer(answer(503));
    const { call } = await setUp();
    const send = vi.fn();
    await errorOf(call(() => withKey(send).then(() => Promise.reject(connectionReset()))));
    await call(() => withKey(send).then(() => fetch(server.url, POST)));
    expect([send.mock.calls.length, server.hits.length]).toEqual([2, 1]);
  });

  it('retries an SDK that hangs, and the body that timed out takes no further step', async () => {
    const first = deferred();
    const json = answer(200, {}, '{"id":"ch_1"}');
    const server = await startServer((...args) => first.promise.then(() => json(...args)), json);
    const stripe = new Stripe('key', { host: '127.0.0.1', port: new URL(server.url).port, protocol: 'http' });
    const [answers, recorded] = [[] as Promise<unknown>[], [] as string[]];
    const charge = (idempotencyKey: string) => {
      const answered = stripe.charges.create({}, { idempotencyKey });
      answers.push(answered);
      return answered;
    };
    const { call } = await setUp({ deadline: { attemptMs: 400 } });
    await call(() => withKey(charge).then(({ id }) => recorded.push(id)));
    first.resolve();
    await Promise.all(answers).then(() => sleep(5));
    expect([keysOf(server), recorded]).toEqual([['order-1', 'order-1'], ['ch_1']]);
  });
});

describe('sendWithKey', () => {
  it('covers each subscription to an Observable, and not what follows it', async () => {
    const [bank, mail] = [await startServer(answer(503), answer(201)), await startServer(answer(503))];
    const { call } = await retrying(KEYED);
    const post = (url: string) => fetch(url, POST).then(({ ok }) => ok || Promise.reject(new Error('no')));
    const work = () =>
      currentCall()!
        .sendWithKey(() => defer(() => post(bank.url)))
        .pipe(mergeMap(() => post(mail.url)));
    await errorOf(call(() => lastValueFrom(work())));
    expect([bank.hits.length, mail.hits.length]).toEqual([2, 1]);
  });

  it('covers an Observable whose work has started already', async () => {
    const server = await startServer(answer(503), answer(201));
    const send = (body: string) => from(sleep(5).then(() => fetch(server.url, { ...POST, body })));
    const response = await (await retrying(KEYED)).call(() => lastValueFrom(currentCall()!.sendWithKey(send)));
    expect([response.status, server.hits.length]).toEqual([201, 2]);
  });

  it('lets a body that is not retried finish its work', async () => {
    const [sent, next] = [deferred(), vi.fn()];
    const { call } = await retrying({ ...KEYED, attempts: 1 }, { deadline: 10 });
    await errorOf(call(() => withKey(() => sent.promise).then(next)));
    sent.resolve();
    await expect.poll(() => next.mock.calls.length).toBe(1);
  });

  it('lets the fallback answer a send that was turned away', async () => {
    const { call } = await retrying(KEYED, { fallback: () => 'backup' });
    expect(await call(() => withKey(() => Promise.reject(refused())))).toBe('backup');
  });

  it('says what to do if there is no key', async () => {
    const send = vi.fn();
    const error = await errorOf((await retrying()).call(() => withKey(send)));
    expect([error instanceof BreakwaterConfigError, send.mock.calls]).toEqual([true, []]);
    expect(error.message).toMatch(/^Client\.promise: .*Set idempotencyKey/);
  });
});

describe('markWrite', () => {
  it.each([
    [{}, 1],
    [KEYED, 1],
    [{ idempotent: true }, 3],
  ])('under %j lets the method run %i times', async (retry, runs) => {
    const work = vi.fn(() => (markWrite(), Promise.reject(refused())));
    await errorOf((await retrying(retry)).call(work));
    expect(work).toHaveBeenCalledTimes(runs);
  });

  it('keeps the fallback back, is named in the log as text, and does nothing outside a call', async () => {
    const { call } = await retrying({}, { fallback: () => 'backup' });
    markWrite();
    await errorOf(call(() => (markWrite('mail\nforged'), Promise.reject(refused()))));
    expect(ourLogs()).toEqual([
      expect.stringContaining('was not retried: a write (markWrite mail\\nforged)'),
      expect.stringContaining('did not fall back: it made a write (markWrite mail\\nforged)'),
    ]);
  });
});

describe('a write that does not look like one', () => {
  it.each([
    [{}, 1],
    [{ drivers: false }, 3],
  ])('over HTTP/2, with %j, is made %i times', async (options, records) => {
    let count = 0;
    const server = createServer((request, response) => request.resume().on('end', () => (count++, response.end('{}'))));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const kinesis = new KinesisClient({
      endpoint: `http://127.0.0.1:${(server.address() as any).port}`,
      region: 'local',
      credentials: { accessKeyId: 'id', secretAccessKey: 'secret' },
    });
    afterTest(() => (kinesis.destroy(), server.close()));
    const sick = await startServer(answer(503));
    const put = new PutRecordCommand({ StreamName: 'orders', PartitionKey: 'a', Data: Buffer.from('a') });
    await (await retrying({}, {}, options)).call(() => kinesis.send(put).then(() => fetch(sick.url)));
    expect(count).toBe(records);
  });

  it.each([
    ['PUT', 1],
    ['put /blobs?comp=appendblock', 1],
    [/comp=appendblock/, 1],
    [({ method }: any) => method === 'PUT', 1],
    [['DELETE', 'PUT /blob', 'PUT /blobs?comp=block', 'PUT http://127.0.0.1:1'], 3],
  ])('a PUT that appends, with writeRequests %s, is sent %i times', async (writeRequests, hits) => {
    for (const send of [fetch, breakwaterFetch]) {
      const server = await startServer(answer(500));
      const { call } = await retrying(KEYED, {}, { dependencies: { dep: { writeRequests } } });
      await call(() => send(`${server.url}/blobs/log?comp=appendblock`, { ...POST, method: 'PUT' }));
      expect(keysOf(server)).toEqual(Array(hits).fill(undefined));
    }
  });

  it.each(['', 'auth.example.com/token', 'POST http://', 7])('the pattern %j fails the boot', async (pattern) => {
    const error = await errorOf(boot({}, { ignoreRequests: [pattern as string] }));
    expect(error.message).toMatch(/"ignoreRequests.*must be a verb, a URL or both/);
  });
});

describe('the keys of a job', () => {
  type Branch = (tools: { post: () => Promise<unknown>; run: any }, failed: Promise<unknown>) => Promise<unknown>;
  const BRANCHES: Record<string, Branch> = {
    'by itself': ({ post }, failed) => failed.then(post),
    'in a call that it then makes': ({ post, run }, failed) => failed.then(() => run(post)),
    'in a call that was running': ({ post, run }, failed) => run(() => failed.then(post)),
    'in a context of its own': ({ post }, failed) => failed.then(() => withCallContext({ timeoutMs: 9000 }, post)),
  };

  describe.each(['the job', 'a call in it', 'a keyed method'])(
    'go to a branch that outlives a failure of %s',
    (where) => {
      it.each(Object.entries(BRANCHES))('and writes %s', async (_, branch) => {
        const server = await startServer(answer(201));
        const { registry } = await boot({});
        const run = (work: any) => registry.execute('bank', async () => work());
        const tools = { run, post: () => breakwaterFetch(server.url, POST) };
        const job = (work: any) => withCallContext({ idempotencyKey: 'job', timeoutMs: 9000 }, work);
        const deliver = (work: () => Promise<unknown>) =>
          where === 'a keyed method'
            ? registry.execute('shop', async () => work(), { retry: KEYED })
            : job(where === 'the job' ? work : () => registry.execute('shop', async () => work()));
        const failed = deferred();
        let late!: Promise<unknown>;

        await errorOf(
          deliver(() => Promise.all([Promise.reject(new TypeError()), (late = branch(tools, failed.promise))])),
        );
        failed.resolve();
        await late;
        await deliver(() => branch(tools, failed.promise));
        expect(keysOf(server)).toEqual([expect.any(String), keysOf(server)[0]]);
      });
    },
  );

  it('are all that such a branch keeps: it has neither the job’s deadline nor its cancellation', async () => {
    const server = await startServer(hang, answer(201));
    await boot({});
    const failed = deferred();
    let late!: Promise<Response>;
    const work = () => {
      late = failed.promise.then(() => breakwaterFetch(server.url, POST));
      return breakwaterFetch(server.url);
    };
    await errorOf(withCallContext({ idempotencyKey: 'job', timeoutMs: 200 }, work));
    failed.resolve();
    expect([(await late).status, server.hits[1]!.headers['x-request-timeout-ms']]).toEqual([201, undefined]);
  });

  it('are not shared by a stream that follows a 401', async () => {
    const server = await startServer(answer(401), answer(201));
    const upload = (text: string) =>
      breakwaterFetch(server.url, { method: 'POST', body: Readable.from([text]) as any, duplex: 'half' });
    await withCallContext({ idempotencyKey: 'job' }, () => upload('a').then(() => upload('b')));
    expect(new Set(keysOf(server)).size).toBe(2);
  });

  it('need a dependency name, which the boot asks for, and the name that it offers keeps them', async () => {
    const server = await startServer(answer(201));
    const classWith = (decorator: ClassDecorator) => {
      @Injectable()
      @decorator
      class Payments {
        @Retry(KEYED) async charge() {
          return breakwaterFetch(server.url, POST);
        }
      }
      return Payments;
    };
    for (const decorator of [() => undefined, Dependency('Payments.charge')])
      await (await bootService(classWith(decorator))).service.charge();
    expect(ourLogs()).toEqual([expect.stringMatching(/no dependency name.*@Retry\("Payments\.charge"/)]);
    expect(keysOf(server)).toEqual([expect.any(String), keysOf(server)[0]]);
  });
});

it('code that is left over from a last attempt cannot send another payload under a key of the first', async () => {
  const [server, failed] = [await startServer(answer(503)), deferred()];
  const post = (body: string) => breakwaterFetch(server.url, { method: 'POST', body });
  let late!: Promise<unknown>;
  const work = () =>
    currentCall()!.attempt === 1
      ? post('a')
      : ((late = failed.promise.then(() => post('b'))), Promise.reject(refused()));
  await errorOf((await retrying({ ...KEYED, attempts: 2 })).call(work));
  failed.resolve();
  expect([(await errorOf(late)).message, server.hits.length]).toEqual([
    expect.stringContaining('different payload'),
    1,
  ]);
});
