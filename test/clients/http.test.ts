import { breakwaterFetch, currentCall } from 'nestjs-breakwater';
import Stripe from 'stripe';
import { describe, expect, it, vi } from 'vitest';
import { ourLogs } from '../support/logs.js';
import { kindOf } from '../support/outcomes.js';
import { answer, deadUrl, hang, type Reply, reset, startServer } from '../support/server.js';
import { liveSubject } from '../support/subject.js';
import { errorOf } from '../support/time.js';
import { anthropic, CLIENTS, dynamo, elasticsearch, openai, PROMPT, s3, sqs, stripe } from './http-clients.js';

const json = (status: number, body: object = { error: { message: 'no' } }, headers = {}) =>
  answer(
    status,
    { 'content-type': 'application/json', 'x-elastic-product': 'Elasticsearch', ...headers },
    JSON.stringify(body),
  );
const retrying = (retry = {}, others = {}) =>
  liveSubject('promise', { retry: { delayMs: 0, ...retry }, breaker: true, ...others });
const keysOf = ({ hits }: { hits: any[] }) => hits.map(({ headers }) => headers['idempotency-key']);

async function attemptsOf(send: (url: string) => unknown, url: string, others = {}) {
  const { call, dep } = await retrying({}, others);
  const work = vi.fn(() => send(url));
  await errorOf(call(work));
  return [work.mock.calls.length, dep.snapshot().breaker.failures];
}

describe.each(Object.entries(CLIENTS))('%s with no adapter', (_, { read, write }) => {
  it.each([
    ['503', json(503), [1, 1]],
    ['500 that invites a retry', json(500, undefined, { 'x-should-retry': 'true' }), [1, 1]],
    ['a reset', reset, [1, 1]],
    ['429', json(429), [3, 0]],
    ['503 with Retry-After', json(503, undefined, { 'retry-after': '0' }), [3, 3]],
    ['400', json(400), [1, 0]],
  ])('a write that gets %s makes [attempts, failures] of %#', async (_, reply, expected) => {
    expect(await attemptsOf(write, (await startServer(reply)).url)).toEqual(expected);
  });

  it('retries a write that could not connect', async () => {
    expect(await attemptsOf(write, await deadUrl())).toEqual([3, 3]);
  });

  it('does not repeat a write that succeeded before a read was refused', async () => {
    const [server, dead] = [await startServer(json(200, { data: {} })), await deadUrl()];
    await attemptsOf(
      (url) =>
        write(url)
          .catch(() => undefined)
          .then(() => fetch(dead)),
      server.url,
    );
    expect(server.hits).toHaveLength(1);
  });

  if (!read) return;
  it.each([
    ['500', json(500)],
    ['a reset', reset],
  ])('retries a read that gets %s', async (_, reply) => {
    expect(await attemptsOf(read, (await startServer(reply)).url)).toEqual([3, 3]);
  });

  it('counts a read that gets no answer, and does not run beside it', async () => {
    expect(await attemptsOf(read, (await startServer(hang)).url, { deadline: { attemptMs: 100 } })).toEqual([1, 1]);
  });
});

it.each(['fetch', 'axios', 'got', 'ky', 'ofetch', 'superagent', 'Octokit'])(
  '%s does not repeat a write that was redirected to a busy service',
  async (name) => {
    const server = await startServer(answer(303, { location: (await startServer(json(429))).url }));
    await attemptsOf(CLIENTS[name]!.write, server.url);
    expect(server.hits).toHaveLength(1);
  },
);

describe('Stripe’s own random key', () => {
  it('does not make its resend after a reset, which gets 429, safe to repeat', async () => {
    const server = await startServer(reset, json(429));
    await attemptsOf(CLIENTS.Stripe!.write, server.url);
    expect([server.hits.length, new Set(keysOf(server)).size]).toEqual([2, 1]);
  });

  it.each([
    ['a generated key', true],
    ['a key that it may contain by chance', () => 'retry'],
  ])('does not pass for %s that the body read and did not pass on', async (_, idempotencyKey) => {
    const server = await startServer(json(503));
    const { call } = await retrying({ idempotencyKey });
    await errorOf(
      call(() => currentCall()!.idempotencyKey && stripe(server.url, { maxNetworkRetries: 0 }).charges.create({})),
    );
    expect([server.hits.length, ourLogs()]).toEqual([1, [expect.stringContaining('key was not sent')]]);
  });

  it.each([
    ['read from the call', true, () => `${currentCall()!.idempotencyKey}:charge`],
    ['taken from the same argument', () => 'order-7', () => 'order-7'],
  ])('gives way to ours, %s', async (_, idempotencyKey, keyOf) => {
    const server = await startServer(json(503), json(200, {}));
    await (
      await retrying({ idempotencyKey })
    ).call(() => stripe(server.url).charges.create({}, { idempotencyKey: keyOf() }));
    expect([server.hits.length, new Set(keysOf(server)).size]).toEqual([2, 1]);
  });

  it('is stopped by the adapter before a second one is sent', async () => {
    const server = await startServer(json(503));
    const client = stripe(server.url, { httpClient: Stripe.createFetchHttpClient(breakwaterFetch) });
    await errorOf((await retrying()).call(() => client.charges.create({})));
    expect(server.hits).toHaveLength(1);
  });
});

it('sendWithKey vouches for a key in the payload of an SDK, and for no other write', async () => {
  const [queue, other] = [await startServer(json(500)), await startServer(json(200))];
  const send = () =>
    currentCall()!.sendWithKey((key) =>
      sqs(queue.url).sendMessage({ QueueUrl: queue.url, MessageBody: 'hi', MessageDeduplicationId: key }),
    );
  const { call } = await retrying({ idempotencyKey: true });
  await errorOf(call(send));
  await errorOf(call(() => send().finally(() => fetch(`${other.url}/audit`, { method: 'POST' }))));
  expect([queue.hits.length, other.hits.length]).toEqual([4, 1]);
});

describe('what a vendor’s answer means', () => {
  const awsError = (type: string, more = {}) => json(400, { __type: `com.amazonaws#${type}`, message: 'no', ...more });
  const putItem = (url: string) => dynamo(url).putItem({ TableName: 'table', Item: {} });
  const cancelled = (...codes: string[]) =>
    awsError('TransactionCanceledException', { message: `Transaction cancelled [${codes.join(', ')}]` });
  const xml = (code: string) =>
    answer(400, { 'content-type': 'application/xml' }, `<Error><Code>${code}</Code></Error>`);
  const {
    Stripe: { write: charge },
    OpenAI: { write: chat },
    Octokit: { write: github },
  } = CLIENTS as any;

  it.each<[string, string, Reply, (url: string) => unknown]>([
    ['DynamoDB throttles', 'busy', awsError('ProvisionedThroughputExceededException'), putItem],
    ['DynamoDB has a conflict', 'conflict', awsError('TransactionConflictException'), putItem],
    ['DynamoDB cancels for a conflict', 'conflict', cancelled('None', 'TransactionConflict'), putItem],
    [
      'DynamoDB cancels for a condition',
      'answered',
      cancelled('ConditionalCheckFailed', 'TransactionConflict'),
      putItem,
    ],
    [
      'S3 says RequestTimeout',
      'refused',
      xml('RequestTimeout'),
      (url) => s3(url).putObject({ Bucket: 'b', Key: 'k', Body: 'x' }),
    ],
    ['Stripe limits with 400', 'busy', json(400, { error: { code: 'rate_limit' } }), charge],
    ['Stripe invites a retry of 409', 'busy', json(409, undefined, { 'stripe-should-retry': 'true' }), charge],
    ['Stripe sends a page with 502', 'unknown', answer(502, {}, '<html>'), charge],
    ['a 429 invites a retry', 'busy', json(429, undefined, { 'x-should-retry': 'true' }), chat],
    ['Anthropic is overloaded', 'busy', json(529), CLIENTS.Anthropic!.write],
    ['GitHub limits with 403', 'busy', json(403, {}, { 'retry-after': '1' }), github],
    [
      'GraphQL sends errors with 200',
      'answered',
      json(200, { errors: [{ message: 'no' }] }),
      CLIENTS['graphql-request']!.write,
    ],
    ['OpenAI’s own timer runs out', 'unknown', hang, (url) => openai(url, { timeout: 50 }).models.list()],
  ])('%s: %s', async (_, kind, reply, send) => {
    const { url } = await startServer(reply);
    expect(await kindOf(() => send(url))).toBe(kind);
  });

  it('a write that is throttled with 400 is retried, since it was turned away', async () => {
    const { url } = await startServer(awsError('ThrottlingException'));
    expect(await attemptsOf(putItem, url)).toEqual([3, 0]);
  });

  it('a read that the SDK’s own timer ends is retried', async () => {
    const { url } = await startServer(hang);
    expect(await attemptsOf((at) => openai(at, { timeout: 100 }).models.list(), url)).toEqual([3, 3]);
  });

  it('a quota that is used up is not retried or counted, and the fallback answers', async () => {
    const server = await startServer(json(429, { error: { code: 'insufficient_quota' } }));
    const { call, dep } = await retrying({}, { fallback: () => 'backup' });
    expect([await call(() => chat(server.url)), server.hits.length, dep.snapshot().breaker.calls]).toEqual([
      'backup',
      1,
      0,
    ]);
  });

  it.each<[string, (url: string, signal: AbortSignal) => unknown]>([
    ['OpenAI', (url, signal) => openai(url).chat.completions.create(PROMPT, { signal })],
    ['Anthropic', (url, signal) => anthropic(url).messages.create(PROMPT, { signal })],
    ['Elasticsearch', (url, signal) => elasticsearch(url).info({}, { signal })],
  ])('a caller that aborts %s has left', async (_, send) => {
    const controller = new AbortController();
    const { url } = await startServer(() => controller.abort());
    expect(await kindOf(() => send(url, controller.signal))).toBe('cancelled');
  });
});
