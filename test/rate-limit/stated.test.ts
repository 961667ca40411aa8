import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { Metadata } from '@grpc/grpc-js';
import { Octokit } from '@octokit/core';
import axios from 'axios';
import { gaxios } from 'google-auth-library';
import got from 'got';
import { breakwaterAxios, breakwaterFetch } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { answer, type Reply, startServer } from '../support/server.js';
import { liveSubject, subject } from '../support/subject.js';
import { errorOf, settle } from '../support/time.js';

const json = (status: number, body: unknown, headers = {}) =>
  answer(status, { 'content-type': 'application/json', ...headers }, JSON.stringify(body));

const DATE = 'Sat, 02 Jan 2027 00:00:00 GMT';
const spent = { date: DATE, 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': `${Date.parse(DATE) / 1000 + 90}` };
const SECONDARY = { message: 'You have exceeded a secondary rate limit. Please wait a few minutes.' };
const google = (reason: string) => ({
  error: { code: 403, message: 'No', errors: [{ domain: 'usageLimits', reason }] },
});
const RETRY_INFO = { '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: '37.5s' };

const CLIENTS: Record<string, (url: string) => Promise<unknown>> = {
  breakwaterFetch: (url) => breakwaterFetch(url, { method: 'POST' }),
  'fetch, whose body the method quotes': async (url) =>
    Promise.reject(new Error(await (await fetch(url, { method: 'POST' })).text())),
  axios: (url) => axios.post(url, {}, { proxy: false }),
  breakwaterAxios: (url) => breakwaterAxios(axios.create({ proxy: false })).post(url),
  got: (url) => got.post(url),
  Octokit: (baseUrl) => new Octokit({ baseUrl }).request('POST /issues'),
  gaxios: (url) => gaxios.request({ url, method: 'POST', noProxy: ['127.0.0.1'] }),
};

/** The wait before the first retry, or `undefined` if none is planned. The wait is not sat out. */
async function waitAfter(reply: Reply, send: (url: string) => Promise<unknown>, options = {}) {
  const { url } = await startServer(reply);
  const retry = { delayMs: 0, maxElapsedMs: 600_000, attempts: 2 };
  const { call, registry } = await liveSubject('promise', { retry }, options);
  return new Promise((resolve) => {
    registry.events.subscribe((event) => event.type === 'retry' && resolve(event.delayMs));
    void Promise.allSettled([call(() => send(url))]).then(() => resolve(undefined));
  });
}

describe.each(Object.entries(CLIENTS))('a rate limit that a server states, through %s', (_, send) => {
  it.each<[string, Reply, number | undefined]>([
    ['GitHub’s 403 for a spent quota', json(403, {}, spent), 90_000],
    ['its 429', json(429, {}, spent), 90_000],
    ['its secondary limit', json(403, SECONDARY), 60_000],
    ['that limit with a time', json(403, SECONDARY, { 'retry-after': '5' }), 5000],
    [
      'its 403 for a lack of rights',
      json(403, { message: 'No' }, { ...spent, 'x-ratelimit-remaining': '9' }),
      undefined,
    ],
    ['a 403 that quotes a user’s words', json(403, { message: `No "${SECONDARY.message}"` }), undefined],
    ['Google’s 403 for a rate', json(403, google('userRateLimitExceeded')), 0],
    ['its 403 for a lack of rights', json(403, google('forbidden')), undefined],
    ['Gemini’s 429', json(429, { error: { code: 429, message: 'No', details: [RETRY_INFO] } }), 37_500],
    ['Azure’s 429', json(429, {}, { 'X-MS-Retry-After-Ms': '1234' }), 1234],
  ])('%s', async (_, reply, waitMs) => expect(await waitAfter(reply, send)).toBe(waitMs));
});

describe('the body of a 429', () => {
  const endless: Reply = (response) => response.writeHead(429, { 'content-type': 'application/json' }).write('{');

  it('is still the caller’s to read', async () => {
    const { url } = await startServer(json(429, { details: [RETRY_INFO], padding: 'x'.repeat(200_000) }));
    const response = await (await liveSubject('promise', { deadline: 5000 })).call(() => breakwaterFetch(url));
    expect((await response.json()).padding).toHaveLength(200_000);
  });

  it('is not waited for, and its socket is freed by a retry', async () => {
    const server = await startServer(endless, answer(200));
    const response = await (await liveSubject('promise', { retry: true })).call(() => breakwaterFetch(server.url));
    expect(response.status).toBe(200);
    await expect.poll(() => server.hits[0]!.closed).toBe(true);
  });
});

it.each([
  [['None', 'ThrottlingError'], 0],
  [['ProvisionedThroughputExceeded'], 0],
  [['ThrottlingError', 'ConditionalCheckFailed'], undefined],
])('a DynamoDB transaction that is cancelled for %j is retried after %s', async (codes, waitMs) => {
  const message = `Transaction cancelled, please refer cancellation reasons for specific reasons [${codes.join(', ')}]`;
  const reply = json(400, { __type: 'com.amazonaws#TransactionCanceledException', message });
  const credentials = { accessKeyId: 'id', secretAccessKey: 'secret' };
  const send = (endpoint: string) =>
    new DynamoDB({ endpoint, region: 'local', credentials, maxAttempts: 1 }).transactWriteItems({ TransactItems: [] });
  expect(await waitAfter(reply, send)).toBe(waitMs);
});

it.each([
  ['08ac021080cab5ee01', 300_500],
  ['10c0843d', 1],
  ['08ffffffffffffffffff01', 0],
])('gRPC’s RetryInfo with the duration %s asks for %i ms', async (duration, waitMs) => {
  const field = (tag: number, bytes: Buffer) => Buffer.concat([Buffer.from([tag, bytes.length]), bytes]);
  const any = [field(0x0a, Buffer.from(RETRY_INFO['@type'])), field(0x12, field(0x0a, Buffer.from(duration, 'hex')))];
  const metadata = new Metadata();
  metadata.set('grpc-status-details-bin', field(0x1a, Buffer.concat(any)));
  const status = Object.assign(new Error(), { code: 8, details: 'quota', metadata });
  expect(await waitAfter(answer(200), () => Promise.reject(status))).toBe(waitMs);
});

it.each([
  [2500, 2500],
  ['2500', 2500],
  [NaN, 0],
  [-1, 0],
])('a classifier that gives a wait of %s delays the retry by %i', async (retryAfterMs: any, waitMs) => {
  const said = () => ({ kind: 'busy', retryAfterMs });
  const read = (url: string) => fetch(url).then((response) => response.json());
  const dependencies = (dep: object) => ({ dependencies: { dep } });
  expect(await waitAfter(json(200, {}), read, dependencies({ classifyResult: said }))).toBe(waitMs);
  expect(await waitAfter(json(400, {}), CLIENTS.axios!, dependencies({ classify: said }))).toBe(waitMs);
});

describe('@RateLimit', () => {
  it('pauses for the wait of a classifier', async () => {
    const options = { dependencies: { dep: { classify: () => ({ kind: 'busy' as const, retryAfterMs: 9000 }) } } };
    const { call } = await subject('promise', { rateLimit: true, deadline: 1000 }, options);
    await settle(call(() => Promise.reject(new Error())));
    expect((await settle(call(() => 'ok'))).error).toMatchObject({ code: 'RATE_LIMITED', retryAfterMs: 9000 });
  });

  it('sends nothing more into GitHub’s secondary limit', async () => {
    const server = await startServer(json(403, SECONDARY));
    const { call } = await liveSubject('promise', { rateLimit: true, deadline: 5000 });
    for (let i = 0; i < 20; i++) await errorOf(call(() => CLIENTS.Octokit!(server.url)));
    expect(server.hits).toHaveLength(1);
  });

  const bucket = { ...spent, 'x-ratelimit-limit': '5', 'x-ratelimit-bucket': 'abc' };

  it.each([
    ['is spent', answer(200, bucket), 2],
    ['refuses', answer(429, { ...bucket, 'retry-after': '60' }), 2],
    ['is the global one', answer(429, { ...bucket, 'retry-after': '60', 'x-ratelimit-global': 'true' }), 1],
  ])('lets another route through when a bucket of Discord’s %s: %i', async (_, reply, hits) => {
    const server = await startServer(reply, answer(200));
    const { call } = await liveSubject('promise', { rateLimit: true, deadline: 5000 });
    for (const path of ['/channels/1', '/guilds/2']) await Promise.allSettled([call(() => fetch(server.url + path))]);
    expect(server.hits).toHaveLength(hits);
  });

  it('keeps to that bucket in the partition of its route', async () => {
    const server = await startServer(answer(200, bucket), answer(200));
    const { registry } = await liveSubject('execute', {});
    const options = (path: string) => ({ rateLimit: true, deadline: 5000, partitionBy: () => path });
    for (const path of ['/a', '/a', '/b'])
      await Promise.allSettled([registry.execute('dep', () => fetch(server.url + path), options(path))]);
    expect(server.hits.map(({ path }) => path)).toEqual(['/a', '/b']);
  });
});
