import axios, { type AxiosInstance } from 'axios';
import {
  breakwaterAxios,
  breakwaterFetch,
  currentCall,
  detached,
  outboundHeaders,
  withCallContext,
} from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { refused } from '../support/errors.js';
import { answer, type Hit, type Reply, reset, startServer } from '../support/server.js';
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

const RESENDS = { ...WITH_CONFIG, ...ANEW, ...WITH_HEADERS };
const atOnce = async () => undefined;

describe.each(Object.entries(RESENDS))('a 401 that is resent with %s', (_, post) => {
  it.each([['a'], ['b']])('leaves the next write (%s) a key of its own, the same as on a redelivery', async (next) => {
    const { url, charged } = await bank();
    const call = await keyed();
    const job = (token: string) => call(() => post(url, 'a', token, atOnce).then(() => post(url, next, 'new', atOnce)));

    await job('old');
    expect(charged()).toEqual(['a', next]);
    await job('new');
    expect(charged()).toEqual(['a', next]);
  });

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
});

it.each(Object.entries(RESENDS).flatMap(([how, post]) => ['a', 'b'].map((other) => [how, other, post] as const)))(
  'a 401 that is resent with %s neither shares nor swaps its key with a write (%s) that began during the refresh',
  async (how, other, post) => {
    const { url, charged } = await bank();
    const call = await keyed();
    // No adapter can give such a resend another key.
    const second = how === 'its headers, on plain axios' ? 'b' : other;
    const send = (body: string) => post(url, body, 'new', atOnce);

    await call(() => post(url, 'a', 'old', () => send(second)));
    await call(() => send('a').then(() => send(second)));
    expect(charged().sort()).toEqual(['a', second]);
  },
);

describe('a write that the method sends again', () => {
  const send = (url: string, body?: any) => breakwaterFetch(url, { method: 'POST', body });
  const keysOf = ({ hits }: { hits: Hit[] }) => hits.map(({ headers }) => headers['idempotency-key']);
  const distinct = (server: { hits: Hit[] }) => keysOf(server).map((key, _, all) => all.indexOf(key));
  const inTurn = async (url: string, ...bodies: unknown[]) => {
    for (const body of bodies) await send(url, body).catch(() => undefined);
  };
  const opaque = () => new Blob(['a']);
  const same = (count: number) => Array(count).fill(opaque());

  it.each<[string, Reply[], () => unknown[], number[]]>([
    ['after a 429', [answer(429)], () => ['a', 'a', 'a'], [0, 0, 2]],
    ['after a 403', [answer(403)], () => ['a', 'a'], [0, 0]],
    ['after a 500', [answer(500)], () => ['a', 'a'], [0, 0]],
    ['with no body, after a lost reply', [reset], () => [undefined, undefined], [0, 0]],
    ['until the first has ended', [reset, answer(409), answer(409)], () => ['a', 'a', 'a', 'a'], [0, 0, 0, 0]],
    ['after another write', [reset], () => ['a', 'b', 'a'], [0, 1, 0]],
    ['after an answer, which may be stored', [answer(402)], () => ['a', 'a'], [0, 1]],
    ['with a body that cannot be compared, after a 401', [answer(401)], () => [opaque(), opaque()], [0, 1]],
    ['with the very same Blob, after a 401', [answer(401)], () => same(2), [0, 0]],
    ['after an answer to its resend', [answer(429), answer(402)], () => ['a', 'a', 'a'], [0, 0, 2]],
    ['with such a body, after a second 401', [answer(401), answer(401)], () => same(3), [0, 0, 0]],
    ['with such a body, after its resend was lost', [answer(401), reset], () => same(3), [0, 0, 0]],
    ['with such a body, after its resend was answered', [answer(401), answer(400)], () => same(3), [0, 0, 2]],
    ['with another Blob, after a lost reply', [reset], () => [opaque(), opaque()], [0, 1]],
  ])('has the right key %s', async (_, failures, bodies, expected) => {
    const server = await startServer(...failures, answer(201));
    await (
      await keyed()
    )(() => inTurn(server.url, ...bodies()));
    expect(distinct(server)).toEqual(expected);
  });

  it.each<[string, Reply, () => unknown[], boolean]>([
    ['a changed body after a 401', answer(401), () => ['at 1', 'at 2'], false],
    ['a body that cannot be compared after a 429', answer(429), () => [opaque(), opaque()], false],
    ['a body that cannot be compared after a 401', answer(401), () => [opaque(), opaque()], false],
    ['another write before the resend of a 401', answer(401), () => ['a', 'b', 'a'], true],
    ['another write after a 429', answer(429), () => ['a', 'b'], true],
    ['a body that cannot be compared after a lost reply', reset, () => [opaque(), opaque()], true],
  ])('is retried only if it cannot have had a second key: %s', async (_, failure, bodies, isRetried) => {
    const { url } = await startServer(failure, answer(201));
    const work = vi.fn(() => inTurn(url, ...bodies()).then(() => Promise.reject(refused())));
    await errorOf((await keyed())(work));
    expect(Math.min(work.mock.calls.length, 2)).toBe(isRetried ? 2 : 1);
  });

  it('keeps its key if each try has a context of its own', async () => {
    const server = await startServer(answer(429), answer(201));
    const limited = () => withCallContext({ timeoutMs: 30_000 }, () => send(server.url, 'a'));
    const call = await keyed();
    await call(() => limited().then(limited));
    expect(distinct(server)).toEqual([0, 0]);
  });

  it('keeps the key of outboundHeaders after a 401, and not that of a write beside it', async () => {
    const { url, charged } = await bank();
    const call = await keyed();
    const headersOf = (body: string, authorization: string) => ({
      ...outboundHeaders({ method: 'POST', url, body }),
      authorization,
    });
    const post = (body: string, headers: Record<string, string>) => fetch(url, { method: 'POST', body, headers });

    await call(async () => {
      const [first, second] = [headersOf('a', 'new'), headersOf('b', 'old')];
      await post('b', second);
      await post('a', first);
      await post('b', headersOf('b', 'new'));
    });
    await call(() => post('a', headersOf('a', 'new')).then(() => post('b', headersOf('b', 'new'))));
    expect(charged()).toEqual(['a', 'b']);
  });

  it('does not stop a retry that has to refresh its token too', async () => {
    const { url, charged } = await bank({ 3: reset });
    const post = WITH_CONFIG['its axios config']!;
    const tokens = () => (currentCall()!.attempt === 1 ? ['old', 'new'] : ['new', 'old']);
    await (
      await keyed()
    )(() => post(url, 'a', tokens()[0]!, atOnce).then(() => post(url, 'b', tokens()[1]!, atOnce)));
    expect(charged()).toEqual(['a', 'b']);
  });
});

it('detached work of a job that has failed does not take the key of a write of its redelivery', async () => {
  const { url, charged } = await bank();
  const [call, failed] = [await keyed(), deferred()];
  const report = (body: string) => breakwaterFetch(url, { method: 'POST', body, headers: { authorization: 'new' } });
  let background!: Promise<unknown>;

  await errorOf(
    call(() => ((background = detached(() => failed.promise.then(() => report('failed')))), JSON.parse('{'))),
  );
  failed.resolve();
  await background;
  await call(() => report('paid'));
  expect(charged()).toEqual(['failed', 'paid']);
});

it.each<[string, (origin: string) => object]>([
  ['a whole URL', (origin) => ({ url: `${origin}/v1/pay` })],
  ['a base', (origin) => ({ baseURL: `${origin}/v1`, url: '/pay' })],
  ['a base with a slash', (origin) => ({ baseURL: `${origin}/v1/`, url: '/pay' })],
  ['a base and a bare name', (origin) => ({ baseURL: `${origin}/v1`, url: 'pay' })],
  ['a query', (origin) => ({ baseURL: origin, url: '/v1/pay', params: { a: 1 } })],
])('axios derives the key that fetch does from %s', async (_, configFor) => {
  const { url, hits } = await startServer(answer(201));
  const call = await keyed();
  await call(() => breakwaterFetch(`${url}/v1/pay`, { method: 'POST' }));
  await call(() => adapted()({ method: 'POST', ...configFor(url) }));
  expect(hits[1]!.headers['idempotency-key']).toBe(hits[0]!.headers['idempotency-key'] ?? 'a key');
});

it('axios writes that differ only in their params are not taken for one', async () => {
  const { url, hits } = await startServer(reset, answer(201));
  const post = (id: number) => adapted().post(url, 'a', { params: { id } });
  await (
    await keyed()
  )(() => post(1).catch(() => post(2)));
  expect(new Set(hits.map(({ headers }) => headers['idempotency-key'])).size).toBe(2);
});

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

  it.each([
    ['another body', { data: 'b' }, ['a', 'b']],
    ['another path', { url: '/other' }, ['a', 'a']],
    ['nothing changed', {}, ['a']],
  ])('after a success, with %s, is a new write only if it differs', async (_, change, expected) => {
    const { url, charged } = await bank();
    const http = adapted();
    const send = () => http.post('/', 'a', { baseURL: url, headers: { authorization: 'new' } });
    await (
      await keyed()
    )(() => send().then(({ config }) => http({ ...config, ...change })));
    expect(charged()).toEqual(expected);
  });

  it('leaves its key behind if it is sent to another path after a failure', async () => {
    const { url, charged } = await bank({ 1: reset });
    const http = adapted();
    const send = () => http.post('/', 'a', { baseURL: url, headers: { authorization: 'new' } });
    await (
      await keyed()
    )(() => send().catch(({ config }) => http({ ...config, url: '/undo', data: 'b' })));
    expect(charged()).toEqual(['a', 'b']);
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
