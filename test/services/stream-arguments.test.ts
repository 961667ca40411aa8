import { IncomingMessage } from 'node:http';
import { Socket } from 'node:net';
import { PassThrough, Readable } from 'node:stream';
import { describe, expect, it } from 'vitest';
import { isBrokenOff, isSpent, isStarved, streamsIn } from '../../lib/effects/streams.js';
import { times } from '../support/time.js';

const stream = new PassThrough();
const request = (body?: unknown) => Object.assign(new IncomingMessage(new Socket()), { body });
class Holder {
  constructor(readonly inner: unknown) {}
}

describe('what can be read only once', () => {
  it.each([
    ['a stream', stream],
    ['a web stream', new ReadableStream()],
    ['an iterator', [1].values()],
    ['an async generator', (async function* () {})()],
    ['a Request', new Request('http://localhost', { method: 'POST', body: 'a' })],
    ['a Response', new Response('a')],
    ['a request that is unread', request()],
    ['a field of a class', new Holder(stream)],
    ['a field three deep', { a: [Object.assign(Object.create(null), { stream })] }],
    ['the 199th member of a list', [...times(198, () => ({})), stream]],
    ['the 200th member of a list of numbers', [...times(199, () => 0), stream]],
    ['a field beside a body', { body: 'text', stream }],
  ])('is found: %s', (_, argument) => expect(streamsIn([null, argument])).toHaveLength(1));

  it('is found in a request whose parser gave a stream', () => expect(streamsIn([request(stream)])).toHaveLength(1));

  it.each([
    ['a socket', new Socket()],
    ['bytes', Object.assign(Buffer.from('a'), { stream })],
    ['a page with a way to the next', { next: () => undefined }],
    ['a Set', new Set()],
    ['a Response without a body', new Response()],
    ['a request that was parsed', request({})],
    ['Fastify’s request that was parsed', { raw: request(), body: {} }],
    ['a client’s own stream', { client: new Holder(stream) }],
    ['a field four deep', { a: { b: { c: { stream } } } }],
    ['the 200th member of a list', [...times(199, () => ({})), stream]],
    ['the 201st member of a list of numbers', [...times(200, () => 0), stream]],
    ['what a getter would give', Object.defineProperty({}, 'a', { enumerable: true, get: () => stream })],
  ])('is not found: %s', (_, argument) => expect(streamsIn([argument])).toEqual([]));

  it('is spent once it is read, locked or destroyed', async () => {
    const [read, locked, cancelled] = [Readable.from('a'), new ReadableStream(), new ReadableStream()];
    read.read();
    locked.getReader();
    await cancelled.cancel();
    const spent: any[] = [read, locked, cancelled, new PassThrough().destroy(), [].values()];
    expect(spent.map(isSpent)).not.toContain(false);
    expect(([stream, new ReadableStream()] as any[]).map(isSpent)).toEqual([false, false]);
  });
});

it('an upload is starved only while its reader has had all of it so far', async () => {
  const [waiting, full, ended] = [new PassThrough().resume(), new PassThrough().pause(), Readable.from([])];
  full.write('a');
  await ended.toArray();
  expect([waiting, full, ended, stream, {}].map(isStarved)).toEqual([true, false, false, false, false]);
});

it.each([
  [() => new PassThrough(), {}, true, true],
  [() => new PassThrough(), { message: 'aborted' }, false, false],
  [() => new PassThrough(), { syscall: 'write' }, true, false],
  [() => new PassThrough(), { socket: {} }, true, false],
  [request, { message: 'aborted' }, false, true],
  [request, {}, false, false],
])('an upload has broken off only through its own fault, case %#', (make, fields, isSameError, expected) => {
  const error = Object.assign(new Error('failed'), fields);
  const upload: Readable = make().on('error', () => undefined);
  expect([isBrokenOff(upload, undefined), isBrokenOff({ errored: error }, error)]).toEqual([false, false]);
  expect(isBrokenOff(upload.destroy(error), isSameError ? error : new Error())).toBe(expected);
});
