import axios from 'axios';
import { breakwaterAxios, breakwaterFetch } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { answer, hang, reset, startServer } from '../support/server.js';
import { liveSubject } from '../support/subject.js';
import { errorOf, times } from '../support/time.js';

describe('breakwaterFetch', () => {
  const init = { method: 'post', body: 'order', headers: { 'x-own': 'kept' } };

  it.each<[string, (url: string) => Parameters<typeof fetch>]>([
    ['a string', (url) => [url, init]],
    ['a URL', (url) => [new URL(url), init]],
    ['headers as pairs', (url) => [url, { ...init, headers: [['x-own', 'kept']] }]],
    ['a Request', (url) => [new Request(url, init)]],
    ['a Request and options', (url) => [new Request(url), init]],
    ['a Request as the options', (url) => [url, new Request('http://unused.test', init)]],
    [
      'a body that is not enumerable',
      (url) => [url, Object.defineProperty({ ...init }, 'body', { enumerable: false })],
    ],
    ['inherited options', (url) => [url, Object.create(init)]],
  ])('sends all of %s, with its own headers beside them', async (_, argumentsFor) => {
    const { url, hits } = await startServer(answer(200));
    const { call } = await liveSubject('promise', { deadline: 5000, retry: { idempotencyKey: true } });
    await call(() => breakwaterFetch(...argumentsFor(`${url}/orders`)));
    expect(hits).toMatchObject([{ method: 'POST', path: '/orders', body: 'order', headers: { 'x-own': 'kept' } }]);
    expect(hits[0]!.headers).toMatchObject({
      'idempotency-key': expect.any(String),
      'content-type': expect.stringContaining('text/plain'),
    });
    expect(init.headers).toEqual({ 'x-own': 'kept' });
  });

  it('leaves a shared Headers as it was', async () => {
    const { url } = await startServer(answer(200));
    const { call } = await liveSubject('promise', { deadline: 5000, retry: { idempotencyKey: true } });
    const headers = new Headers();
    await call(() => breakwaterFetch(url, { method: 'POST', headers }));
    expect([...headers]).toEqual([]);
  });

  it('takes a bad URL for a bug, and not for a failure of the dependency', async () => {
    const { call, dep, events } = await liveSubject('promise', { retry: true, breaker: true });
    expect(await errorOf(call(() => breakwaterFetch('no url', { method: 'POST' })))).toBeInstanceOf(TypeError);
    expect([dep.snapshot().breaker.failures, events]).toEqual([0, []]);
  });
});

describe('breakwaterAxios', () => {
  it.each([
    ['/v1', '/items'],
    ['/v1/', '/items'],
    ['/v1', 'items'],
  ])('retries a read of %s and %s', async (base, path) => {
    const { url, hits } = await startServer(reset, answer(200));
    const client = breakwaterAxios(axios.create({ baseURL: url + base }));
    const { call } = await liveSubject('promise', { retry: true });
    await call(() => client.get(path, { params: { page: 2 } }));
    expect(hits.map(({ path }) => path)).toEqual(times(2, () => '/v1/items?page=2'));
  });
});

it.each<[string, (url: string) => Promise<unknown>]>([
  ['fetch', (url) => breakwaterFetch(url)],
  ['axios', (url) => breakwaterAxios(axios.create()).get(url)],
])('aborts 20 requests of one attempt through %s, with no warning of a leak', async (_, get) => {
  const warn = vi.spyOn(process, 'emitWarning');
  const { url, hits } = await startServer(hang);
  const { call } = await liveSubject('promise', { deadline: 500 });
  await errorOf(call(() => Promise.all(times(20, () => get(url)))));
  await vi.waitFor(() => expect(hits.filter(({ closed }) => !closed)).toEqual([]));
  expect(hits.length).toBeGreaterThan(0);
  expect(warn).not.toHaveBeenCalled();
});
