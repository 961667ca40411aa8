import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { constants, createSecureServer, type ServerHttp2Stream } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { PassThrough } from 'node:stream';
import { breakwaterFetch, currentCall } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { fetchAgent } from '../support/fetch-agent.js';
import { kindOf } from '../support/outcomes.js';
import { liveSubject } from '../support/subject.js';
import { errorOf } from '../support/time.js';

type Reply = (stream: ServerHttp2Stream) => unknown;

const answer =
  (status: number, headers = {}): Reply =>
  (stream) => (stream.respond({ ':status': status, ...headers }), stream.resume().end('body'));
const reset: Reply = (stream) => stream.close(constants.NGHTTP2_INTERNAL_ERROR);
const readAndHang: Reply = (stream) => stream.resume();
const neverRead: Reply = () => undefined;

/** A server that gives each reply in turn, and then repeats the last. A shared key stands in for a certificate. */
async function startHttp2(...replies: Reply[]) {
  const psk = randomBytes(32);
  const streams: ServerHttp2Stream[] = [];
  const server = createSecureServer({ pskCallback: () => psk });
  server.on('session', (session) => afterTest(() => session.destroy()));
  server.on('stream', (stream: ServerHttp2Stream) => {
    const number = streams.push(stream);
    replies[Math.min(number, replies.length) - 1]!(stream.on('error', () => undefined));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  const connect = { pskCallback: () => ({ psk, identity: 'test' }), checkServerIdentity: () => undefined };
  const dispatcher = fetchAgent({ allowH2: true, connect });
  return { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`, dispatcher, streams };
}

// From Node 26 on, fetch uses HTTP/2 with any server that offers it.
describe.each([
  ['fetch', fetch],
  ['breakwaterFetch', breakwaterFetch],
])('%s over HTTP/2', (_, client) => {
  async function setUp(...replies: Reply[]) {
    const { url, dispatcher, streams } = await startHttp2(...replies);
    const send = (init = {}) => client(url, { dispatcher, signal: currentCall()!.signal, ...init } as RequestInit);
    return { send, streams };
  }

  it.each<[string, Reply, string]>([
    ['404', answer(404), 'answered'],
    ['503', answer(503), 'unavailable'],
    ['503 with Retry-After', answer(503, { 'retry-after': '0' }), 'refused'],
    ['a reset stream', reset, 'unknown'],
    ['a lost connection', (stream) => stream.session!.destroy(), 'unknown'],
  ])('explains an error that follows %s', async (_, reply, kind) => {
    const { send } = await setUp(reply);
    expect(await kindOf(() => send().finally(() => Promise.reject(new Error('?'))))).toBe(kind);
  });

  it.each([
    ['a GET', {}, 2],
    ['a POST', { method: 'POST', body: 'order' }, 1],
  ])('sends %s whose stream is reset this often', async (_, init, count) => {
    const { send, streams } = await setUp(reset);
    const { call } = await liveSubject('promise', { retry: { attempts: 2, delayMs: 0 } });
    await errorOf(call(() => send(init)));
    expect(streams).toHaveLength(count);
  });

  // Before undici 7, HTTP/2 is an experiment that does not tell when a request is sent.
  const showsUploads = parseInt(process.versions.undici!) >= 7;
  const stalling = () => ((stream) => (stream.write('half'), stream))(new PassThrough());

  it.each([
    ['is whole and gets no answer', () => 'whole', readAndHang, 1],
    ['is not read by the dependency', () => Buffer.alloc(2 ** 20), neverRead, 1],
    ['waits for its sender', stalling, readAndHang, showsUploads ? 0 : 1],
  ])('counts an upload that %s this often', async (_, makeBody, reply, failures) => {
    const { send, streams } = await setUp(reply);
    const { call, dep } = await liveSubject('promise', { deadline: 500, breaker: true });
    await errorOf(call(() => send({ method: 'PUT', body: makeBody(), duplex: 'half' })));
    expect([streams.length, dep.snapshot().breaker.failures]).toEqual([1, failures]);
  });
});
