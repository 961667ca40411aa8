import http from 'node:http';
import { text } from 'node:stream/consumers';
import { HttpService } from '@nestjs/axios';
import axios from 'axios';
import got from 'got';
import { lastValueFrom } from 'rxjs';
import { Agent, fetch as undiciFetch } from 'undici';
import { describe, expect, it } from 'vitest';
import { classify } from '../../lib/classify/classify.js';
import { answer, cutBody, deadUrl, freePort, hang, hangUp, reset, startServer } from '../support/server.js';
import { errorOf } from '../support/time.js';

interface Options {
  method?: 'GET' | 'POST';
  signal?: AbortSignal;
  lookup?: any;
}

const CLIENTS: Record<string, (url: string, options?: Options) => Promise<unknown>> = {
  async fetch(url, { lookup, ...init } = {}) {
    const response = lookup
      ? await undiciFetch(url, { dispatcher: new Agent({ connect: { lookup } }) })
      : await fetch(url, init);
    if (!response.ok) throw response;
    return response.text();
  },
  'node:http': (url, options) =>
    new Promise((resolve, reject) => {
      const request = http.request(url, { ...options, agent: false }, (response) =>
        response.statusCode! >= 400 ? reject(response.resume()) : resolve(text(response)),
      );
      request.on('error', reject).end();
    }),
  axios: (url, options) => axios.request({ url, proxy: false, ...options }),
  HttpService: (url, options) =>
    lastValueFrom(new HttpService(axios.create({ proxy: false })).request({ url, ...options })),
  got: (url, { lookup, ...options } = {}) =>
    got(url, { retry: { limit: 0 }, ...options, ...(lookup && { dnsLookup: lookup }) }),
};

describe.each(Object.entries(CLIENTS))('what %s really throws', (_, request) => {
  const outcomeOf = async (...args: Parameters<typeof request>) => classify(await errorOf(request(...args)));

  it('a refused connection', async () => {
    expect((await outcomeOf(await deadUrl())).kind).toBe('refused');
  });

  it('a host with two addresses that both refuse', async () => {
    const addresses = ['127.0.0.1', '127.0.0.2'].map((address) => ({ address, family: 4 }));
    const lookup = (_host: string, _options: unknown, done: any) => setImmediate(done, null, addresses);
    expect((await outcomeOf(`http://two.test:${await freePort()}`, { lookup })).kind).toBe('refused');
  });

  it('a failed DNS lookup', async () => {
    const failure = Object.assign(new Error('getaddrinfo ENOTFOUND'), { code: 'ENOTFOUND', syscall: 'getaddrinfo' });
    const lookup = (_host: string, _options: unknown, done: any) => setImmediate(done, failure);
    expect((await outcomeOf('http://nowhere.test', { lookup })).kind).toBe('refused');
  });

  it.each([
    ['a reset', reset, { kind: 'unknown' }],
    ['a close with no response', hangUp, { kind: 'unknown' }],
    ['a cut body', cutBody, { kind: 'unknown' }],
    ['400', answer(400), { kind: 'answered' }],
    ['404', answer(404), { kind: 'answered' }],
    ['408', answer(408), { kind: 'unknown' }],
    ['429', answer(429, { 'Retry-After': '2' }), { kind: 'busy', retryAfterMs: 2000 }],
    ['500', answer(500), { kind: 'unknown' }],
    ['503', answer(503), { kind: 'unavailable', final: false }],
    ['503 with Retry-After', answer(503, { 'retry-after': '0' }), { kind: 'refused', retryAfterMs: 0 }],
    ['503 with pushback', answer(503, { 'x-should-retry': 'false' }), { kind: 'unavailable', final: true }],
    ['504 out of time', answer(504, { 'x-deadline-expired': 'true' }), { kind: 'unknown', outOfTime: true }],
  ])('%s', async (_, reply, expected) => {
    expect(await outcomeOf((await startServer(reply)).url)).toMatchObject(expected);
  });

  it('a timeout signal', async () => {
    expect((await outcomeOf((await startServer(hang)).url, { signal: AbortSignal.timeout(20) })).kind).toBe('unknown');
  });

  it('an abort', async () => {
    const controller = new AbortController();
    const { url } = await startServer(() => controller.abort());
    expect((await outcomeOf(url, { signal: controller.signal })).kind).toBe('cancelled');
  });

  it('a malformed URL', async () => {
    expect((await outcomeOf('http://')).kind).toBe('bug');
  });
});

describe.each(['axios', 'HttpService', 'got'])('the request that an error of %s describes', (name) => {
  it.each([
    ['GET', true],
    ['POST', false],
  ] as const)('%s', async (method, idempotent) => {
    const error = await errorOf(CLIENTS[name]!((await startServer(reset)).url, { method }));
    expect(classify(new Error('wrapped', { cause: error })).described).toEqual({
      method: expect.stringMatching(new RegExp(method, 'i')),
      url: expect.stringMatching(/^http:/),
      idempotent,
      key: undefined,
    });
  });

  it('a POST that was carried out and redirected to a dead port was not refused', async () => {
    const { url } = await startServer(answer(303, { location: await deadUrl() }));
    const outcome = classify(await errorOf(CLIENTS[name]!(url, { method: 'POST' })));
    expect(outcome).toMatchObject({ kind: 'unknown', described: { idempotent: false } });
  });
});

describe('a client’s own timeout', () => {
  it.each([
    ['axios', (url: string) => axios.get(url, { timeout: 20, proxy: false })],
    [
      'axios, clarified',
      (url: string) => axios.get(url, { timeout: 20, proxy: false, transitional: { clarifyTimeoutError: true } }),
    ],
    ['got', (url: string) => got(url, { timeout: { request: 20 }, retry: { limit: 0 } })],
  ])('%s', async (_, request) => {
    expect(classify(await errorOf(request((await startServer(hang)).url))).kind).toBe('unknown');
  });
});
