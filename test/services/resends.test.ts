import axios, { type AxiosInstance } from 'axios';
import { breakwaterAxios, breakwaterFetch } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { answer, type Reply, reset, startServer } from '../support/server.js';
import { liveSubject } from '../support/subject.js';
import { deferred, errorOf } from '../support/time.js';

const adapted = () => breakwaterAxios(axios.create({ proxy: false }));

/** It makes one charge for each key. `replies` may answer in its place, by the number of the request. */
async function bank(replies: Record<number, Reply> = {}) {
  const charges = new Map<unknown, string>();
  const server = await startServer((response, hit, request) => {
    const key = hit.headers['idempotency-key'];
    if (hit.headers.authorization !== 'new') return answer(401)(response, hit, request);
    if (!charges.has(key)) charges.set(key, hit.body);
    return (replies[hit.number] ?? answer(201))(response, hit, request);
  });
  return { ...server, charged: () => [...charges.values()] };
}

async function keyed() {
  const policies = { deadline: 60_000, retry: { idempotencyKey: () => 'order-1' } };
  return (await liveSubject('promise', policies, { defaults: { retry: { delayMs: 0 } } })).call;
}

type Post = (url: string, body: string, token: string, refresh: () => Promise<unknown>) => Promise<unknown>;
type Resend = (config: any, http: AxiosInstance) => Promise<unknown>;

function viaAxios(resend: Resend): Post {
  const http = adapted();
  return (url, body, authorization, refresh) =>
    http.post(url, body, { headers: { authorization } }).catch(async (error) => {
      if (error.status !== 401) throw error;
      await refresh();
      error.config.headers.authorization = 'new';
      return resend(error.config, http);
    });
}

const WITH_CONFIG: Record<string, Post> = {
  'its axios config': viaAxios((config, http) => http(config)),
  'a copy of its config': viaAxios((config, http) => http({ ...config, headers: { ...config.headers } })),
  'its config, on another instance': viaAxios((config) => adapted()(config)),
  'its config, on plain axios': viaAxios((config) => axios(config)),
};

const ANEW: Record<string, Post> = {
  'a new axios request': viaAxios(({ url, data }, http) => http.post(url, data, { headers: { authorization: 'new' } })),
  'a new fetch': async (url, body, token, refresh) => {
    const send = (authorization: string) => breakwaterFetch(url, { method: 'POST', body, headers: { authorization } });
    const response = await send(token);
    return response.status === 401 ? refresh().then(() => send('new')) : response;
  },
};

const WITH_HEADERS: Record<string, Post> = {
  'its headers': viaAxios(({ url, data, headers }, http) => http.post(url, data, { headers })),
  'its headers, on plain axios': viaAxios(({ url, data, headers }) => axios.post(url, data, { headers, proxy: false })),
};

const atOnce = async () => undefined;

describe.each(Object.entries({ ...WITH_CONFIG, ...ANEW, ...WITH_HEADERS }))(
  'a 401 that is resent with %s',
  (_, post) => {
    it.each([['a'], ['b']])(
      'leaves the next write (%s) a key of its own, the same as on a redelivery',
      async (next) => {
        const { url, charged } = await bank();
        const call = await keyed();
        const job = (token: string) =>
          call(() => post(url, 'a', token, atOnce).then(() => post(url, next, 'new', atOnce)));

        await job('old');
        expect(charged()).toEqual(['a', next]);
        await job('new');
        expect(charged()).toEqual(['a', next]);
      },
    );

    it('keeps its key, and not that of a later write that ended first', async () => {
      const { url, charged } = await bank();
      const call = await keyed();
      const job = (token: string) =>
        call(() => {
          const second = deferred();
          const first = post(url, 'a', token, () => second.promise);
          return Promise.all([first, post(url, 'a', 'new', atOnce).then(second.resolve)]);
        });

      await job('old');
      await job('new');
      expect(charged()).toEqual(['a', 'a']);
    });
  },
);

it.each(Object.entries({ ...WITH_CONFIG, ...ANEW }))(
  'a 401 that is resent with %s does not share a key with a write that began during the refresh',
  async (_, post) => {
    const { url, charged } = await bank();
    const call = await keyed();
    await call(() => post(url, 'a', 'old', () => post(url, 'a', 'new', atOnce)));
    expect(charged()).toEqual(['a', 'a']);
  },
);

describe('an axios config that is sent again', () => {
  it('keeps its key when the call that refreshed the token sends it', async () => {
    const { url, hits, charged } = await bank();
    const [call, http, waiting] = [await keyed(), adapted(), deferred<() => Promise<unknown>>()];
    const post = viaAxios((config) => new Promise((done) => waiting.resolve(() => http(config).then(done))));
    const refresher = await liveSubject('promise', { retry: { idempotencyKey: true } });

    await Promise.all([
      call(() => post(url, 'a', 'old', atOnce).then(() => post(url, 'a', 'new', atOnce))),
      refresher.call(() => waiting.promise.then((resend) => resend!())),
    ]);
    expect(hits[1]!.headers['idempotency-key']).toBe(hits[0]!.headers['idempotency-key']);
    expect(charged()).toEqual(['a', 'a']);
  });

  it('keeps its key after a lost reply', async () => {
    const { url, hits, charged } = await bank({ 1: reset });
    const http = adapted();
    const send = () => http.post(url, 'a', { headers: { authorization: 'new' } });
    await (
      await keyed()
    )(() => send().catch(({ config }) => http(config)));
    expect([hits.length, charged()]).toEqual([2, ['a']]);
  });

  it.each([
    ['is given the time that is left then', undefined, expect.toSatisfy((ms) => Number(ms) > 5000)],
    ['keeps a time of the user’s own', '77', '77'],
  ])('%s', async (_, own, expected) => {
    const { url, hits } = await startServer(answer(404), answer(200));
    const http = adapted();
    const short = await liveSubject('promise', { deadline: 5000 });
    const { config } = await errorOf(short.call(() => http.get(url, { headers: { 'x-request-timeout-ms': own } })));

    await (
      await keyed()
    )(() => http(config));
    await http(config);
    expect(hits.slice(1).map(({ headers }) => headers['x-request-timeout-ms'])).toEqual([expected, own]);
  });
});
