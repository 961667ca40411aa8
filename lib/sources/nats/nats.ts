import { currentSender, noteCall, type Sender } from '../../effects/index.js';
import { dig } from '../../support/shapes.js';
import { driverCallee } from '../callee.js';
import type { PatchedDriver } from '../drivers/driver.js';
import { type AnyFunction, prototypeIn, wrapAll } from '../drivers/wrap.js';
import { type Refusals, sendWrite, sendWriteNow, writeOn } from '../sending.js';

/** Replies, acks, flow control, the discovery of services, and the calls to JetStream that change no stream. */
const PROTOCOL =
  /^(_INBOX\.|\$SRV\.|\$JS\.(ACK|FC)\.|\$JS\.([^.]+\.)?API\.(INFO|CONSUMER|DIRECT\.GET|STREAM\.(INFO|LIST|NAMES|MSG\.GET)))/;

/** Those of them that the user asks for, as with a key-value store's `get`. */
const MESSAGE_READ = /^\$JS\.([^.]+\.)?API\.(DIRECT\.GET|STREAM\.MSG\.GET)/;

const callee = driverCallee<object, unknown>({
  kind: 'broker',
  scheme: 'nats',
  addressOf(connection) {
    const server = dig(connection, 'protocol', 'server');
    return { host: dig(server, 'hostname'), port: dig(server, 'port') };
  },
  isHousekeeping: (subject) => typeof subject !== 'string' || (PROTOCOL.test(subject) && !MESSAGE_READ.test(subject)),
});

// Subjects often hold a user's data.
const PUBLISH = writeOn('NATS', 'publish');
const REQUEST = writeOn('NATS', 'request');

/** The codes of version 2, and then the errors of version 3, for a request that no one received. */
const NOT_RECEIVED = new Set<unknown>([
  '503',
  'BAD_SUBJECT',
  'CONNECTION_DRAINING',
  'MAX_PAYLOAD_EXCEEDED',
  'NoResponders',
  'DrainingConnectionError',
  'InvalidSubjectError',
]);

const STREAM_REFUSAL = /^\{"error":\{"code":\d+,"err_code":.*,"seq":0\}$/;
const MAX_REFUSAL_BYTES = 512;

const REFUSALS: Refusals = {
  inError: (error) =>
    [dig(error, 'code'), dig(error, 'name'), dig(error, 'cause', 'name')].some((sign) => NOT_RECEIVED.has(sign)),
  inReply(reply) {
    const data = dig(reply, 'data');
    const mayBeRefusal = data instanceof Uint8Array && data.length <= MAX_REFUSAL_BYTES;
    return mayBeRefusal && STREAM_REFUSAL.test(Buffer.from(data.buffer, data.byteOffset, data.length).toString());
  },
};

/** A request is a write, since nothing tells what its responder does. It publishes, which must not count again. */
let isInRequest = false;

export const nats = natsDriver('nats', 2, 'lib/nats-base-client/nats.js');
export const natsCore = natsDriver('@nats-io/nats-core', 3, 'lib/nats.js');

function natsDriver(name: string, major: number, file: string): PatchedDriver {
  return {
    name,
    majors: [major, major],
    patch: (copy) => wrapAll([prototypeIn(copy, file, 'NatsConnectionImpl'), { publish, request }]),
  };
}

function writerTo(subject: unknown): Sender | undefined {
  const sender = currentSender();
  return sender && typeof subject === 'string' && !PROTOCOL.test(subject) ? sender : undefined;
}

function publish(send: AnyFunction): AnyFunction {
  return function (...args): unknown {
    if (isInRequest) return send.apply(this, args);
    noteCall(callee, this, args[0]);
    const sender = writerTo(args[0]);
    return sender ? sendWriteNow(sender, PUBLISH, (): unknown => send.apply(this, args)) : send.apply(this, args);
  };
}

function request(send: AnyFunction): AnyFunction {
  return function (this: { isClosed(): boolean }, ...args): unknown {
    if (isInRequest) return send.apply(this, args);
    noteCall(callee, this, args[0]);
    const sendIt = (): Promise<unknown> => {
      isInRequest = true;
      try {
        return send.apply(this, args) as Promise<unknown>;
      } finally {
        isInRequest = false;
      }
    };
    const sender = writerTo(args[0]);
    // The error for a closed connection is also given to the requests that were on their way.
    if (!sender || this.isClosed()) return sendIt();
    const reply = sendWrite({ sender, write: REQUEST, refusals: REFUSALS }, sendIt);
    // The client's own promise is never an unhandled rejection.
    reply.catch(() => undefined);
    return reply;
  };
}
