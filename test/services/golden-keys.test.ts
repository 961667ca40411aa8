import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { credentials, loadPackageDefinition, Server, ServerCredentials, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { Injectable } from '@nestjs/common';
import axios from 'axios';
import {
  breakwaterAxios,
  breakwaterFetch,
  currentCall,
  Deadline,
  Dependency,
  outboundHeaders,
  Retry,
  withCallContext,
} from 'nestjs-breakwater';
import { breakwaterGrpc } from 'nestjs-breakwater/grpc';
import { defer, lastValueFrom, type Observable } from 'rxjs';
import { expect, it } from 'vitest';
import { boot } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { answer, type Reply, reset, startServer } from '../support/server.js';

// Receivers store these headers, and a repeat that spans a deploy must send the same ones. golden-keys.json holds what
// release 0.2.0 sent for each call below. It must never be recorded again.
const GOLDEN = JSON.parse(readFileSync(new URL('golden-keys.json', import.meta.url), 'utf8'));

type Work = () => unknown;

@Injectable()
@Dependency('payments')
class Payments {
  @Retry({ idempotencyKey: (id) => id, delayMs: 0 })
  async charge(_id: unknown, work: Work) {
    return work();
  }

  @Retry({ idempotencyKey: (id) => id })
  watch(_id: unknown, work: Work): Observable<unknown> {
    return defer(async () => work());
  }

  @Retry('mail', { idempotencyKey: true })
  async generated(work: Work) {
    return work();
  }

  @Deadline(60_000)
  async plain(work: Work) {
    return work();
  }
}

@Injectable()
class Unnamed {
  @Retry({ idempotencyKey: (id) => id })
  async charge(_id: unknown, work: Work) {
    return work();
  }
}

async function scene(replies: Reply[]) {
  const { app, registry } = await boot({ providers: [Payments, Unnamed] });
  const { url, hits } = await startServer(...replies, answer(201));
  const post = (path = '/charges', body: any = 'a', method = 'POST') =>
    breakwaterFetch(url + path, { method, body }).catch(() => undefined);
  const service = app.get(Payments);
  return {
    url,
    hits,
    registry,
    service,
    post,
    unnamed: app.get(Unnamed),
    http: breakwaterAxios(axios.create({ proxy: false, baseURL: url })),
    keyed: (work: Work) => service.charge('order-1', work),
    job: (work: Work) => withCallContext({ idempotencyKey: 'job-1' }, work),
    /** As an SDK that is given the call's key sends it. */
    postOwnKey: () => fetch(url, { method: 'POST', headers: { 'idempotency-key': currentCall()!.idempotencyKey! } }),
  };
}

const inTurn = async (...steps: Work[]) => {
  for (const step of steps) await step();
};

const CALLS: Record<string, [(tools: Awaited<ReturnType<typeof scene>>) => unknown, ...Reply[]]> = {
  'a POST': [({ keyed, post }) => keyed(post)],
  'each verb': [
    ({ keyed, post }) => keyed(() => inTurn(...['PATCH', 'PUT', 'DELETE'].map((verb) => () => post('/a', 'a', verb)))),
  ],
  'three to one path, and one to another': [
    ({ keyed, post }) => keyed(() => inTurn(post, post, () => post('/b'), post)),
  ],
  'a query, an escape and a final slash': [
    ({ keyed, post }) =>
      keyed(() => inTurn(...['/a?x=1', '/a?x=2', '/é b', '/a/', ''].map((path) => () => post(path)))),
  ],
  'keys that are numbers, or odd text': [
    ({ service, post }) => inTurn(...[7, 7n, 1.5, ' "é"\n😀'].map((id) => () => service.charge(id, post))),
  ],
  'an Observable': [({ service, post }) => lastValueFrom(service.watch('order-1', post))],
  'a method with no dependency name': [({ unnamed, post }) => unnamed.charge('order-1', post)],
  'execute, with and without an operation': [
    ({ registry, post }) =>
      inTurn(
        ...['charge', undefined].map(
          (operation) => () =>
            registry.execute('bank', () => post(), { operation, retry: { idempotencyKey: () => 'k' } }),
        ),
      ),
  ],
  axios: [({ keyed, http }) => keyed(() => http.post('/charges', { a: 1 }).then(() => http.patch('charges/7')))],
  'outboundHeaders, with and without its request': [
    ({ keyed, url }) =>
      keyed(() =>
        inTurn(
          ...[{ method: 'post', url: `${url}/charges` }, undefined, undefined].map(
            (request) => () => fetch(`${url}/charges`, { method: 'POST', headers: outboundHeaders(request) }),
          ),
        ),
      ),
  ],
  'a header of the user’s own, between two others': [
    ({ keyed, post, url }) =>
      keyed(() =>
        inTurn(
          post,
          () => breakwaterFetch(`${url}/charges`, { method: 'POST', headers: { 'Idempotency-Key': 'mine' } }),
          post,
        ),
      ),
  ],
  'a retry': [({ keyed, post }) => keyed(() => post('/first').then(() => post())), answer(201), answer(503)],
  'a job': [({ job, post }) => job(() => inTurn(post, post))],
  'a job in a job': [({ job, post }) => job(() => withCallContext({ idempotencyKey: 2 }, post).then(() => post()))],
  'a context with no key, in a call': [({ keyed, post }) => keyed(() => post().then(() => withCallContext({}, post)))],
  'calls that inherit a job’s key': [
    ({ job, service, post }) => job(() => service.plain(post).then(() => service.plain(post))),
  ],
  'calls that generate a key in a job': [
    ({ job, service, post }) => job(() => service.generated(post).then(() => service.generated(post))),
  ],
  'a keyed call in a job': [({ job, keyed, post }) => job(() => keyed(post))],
  'three nested calls': [
    ({ keyed, service, post }) =>
      keyed(() =>
        service.plain(() => post().then(() => service.generated(() => post().then(() => service.plain(post))))),
      ),
  ],
  'the key that each body reads': [
    ({ job, keyed, service, postOwnKey }) =>
      inTurn(
        () => keyed(postOwnKey),
        () => keyed(() => service.plain(postOwnKey)),
        () => keyed(() => service.generated(postOwnKey)),
        () =>
          job(() =>
            inTurn(
              postOwnKey,
              () => service.plain(postOwnKey),
              () => service.generated(postOwnKey),
            ),
          ),
      ),
  ],
  ...Object.fromEntries(
    Object.entries({
      401: answer(401),
      402: answer(402),
      408: answer(408),
      429: answer(429),
      500: answer(500),
      reset,
    }).map(([name, reply]) => [
      `a write that is sent again after a ${name}, and one more`,
      [({ job, post }: any) => job(() => inTurn(post, post, () => post('/charges', 'b'))), reply],
    ]),
  ),
  'an axios config that is sent again after a 401': [
    ({ job, http }) =>
      job(() =>
        http
          .post('/charges', { a: 1 })
          .catch(({ config }) => http(config))
          .then(() => http.post('/charges', { a: 2 })),
      ),
    answer(401),
  ],
  'a form that is sent again after a 401': [
    ({ job, post }) => {
      const form = new FormData();
      form.set('file', new Blob(['a']));
      return job(() => post('/files', form).then(() => post('/files', form)));
    },
    answer(401),
  ],
};

it.each(Object.entries(CALLS))('the keys of %s are those of release 0.2.0', async (name, [run, ...replies]) => {
  const tools = await scene(replies);
  await run(tools);
  expect(tools.hits.map(({ headers }) => headers['idempotency-key'] ?? null)).toEqual(GOLDEN[name]);
});

it('so are those of gRPC calls, one of which is sent again after UNAUTHENTICATED', async () => {
  const proto = fileURLToPath(new URL('probe.proto', import.meta.url));
  const { Probe } = loadPackageDefinition(loadSync(proto)).probe as any;
  const keys: unknown[] = [];
  const run = ({ metadata }: any, reply: any) =>
    reply(keys.push(metadata.get('idempotency-key')[0]) === 2 ? { code: status.UNAUTHENTICATED } : null, {});
  const server = new Server();
  server.addService(Probe.service, { run });
  const port = await promisify(server.bindAsync.bind(server))('127.0.0.1:0', ServerCredentials.createInsecure());
  const client = new Probe(`127.0.0.1:${port}`, credentials.createInsecure(), { interceptors: [breakwaterGrpc] });
  afterTest(() => (client.close(), server.forceShutdown()));
  const send = (text: string) => () => new Promise((done) => client.run({ text }, done));

  await (await scene([])).keyed(() => inTurn(send('a'), send('b'), send('b'), send('c')));
  expect(keys).toEqual(GOLDEN.gRPC);
});
