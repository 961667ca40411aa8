import { beginEffect, currentSender, type EffectSpec, refusalOfWrite } from '../../effects/index.js';
import { dig } from '../../support/shapes.js';
import type { LoadedPackage, PatchedDriver } from '../drivers/driver.js';
import { prototypeIn, wrapAll, type Wrappers } from '../drivers/wrap-all.js';
import { writeOn } from '../sending.js';

interface Route {
  readonly exchange?: string;
  readonly routingKey?: string;
  readonly queue?: string;
}

interface QueuedMessage extends Route {
  resolve: (hasRoom: boolean) => void;
  reject: (error: Error) => void;
}

const NAME = 'amqp-connection-manager';
/** Where it lies, seen from amqplib: in a flat `node_modules`, and in pnpm's. */
const FOLDERS = [`../${NAME}`, `../../../node_modules/${NAME}`];

/** How often each channel has sent from its queue. */
const flushes = new WeakMap<object, number>();
const patched = new WeakSet<object>();
let isFlushing = false;

/** It queues messages and sends them from the context of another call, so they are reported as they are queued. */
const channelWrappers: Wrappers = {
  _enqueueMessage: (enqueue) =>
    function (this: object, message: QueuedMessage, ...rest): unknown {
      watch(this, message);
      return enqueue.call(this, message, ...rest);
    },
  _publishQueuedMessages: (flush) =>
    function (this: object, ...args): unknown {
      flushes.set(this, (flushes.get(this) ?? 0) + 1);
      const wasFlushing = isFlushing;
      isFlushing = true;
      try {
        return flush.apply(this, args);
      } finally {
        isFlushing = wasFlushing;
      }
    },
};

export const connectionManager: PatchedDriver = {
  name: NAME,
  majors: [4, 5],
  patch: (copy) => wrapAll([prototypeIn(copy, 'dist/cjs/ChannelWrapper.js', 'default'), channelWrappers]),
};

/** The patch for its ES module, which Nest loads. Node keeps no list of those, so it is sought beside amqplib. */
export function managerModulesBeside(amqplib: LoadedPackage): Parameters<typeof wrapAll> {
  for (const folder of FOLDERS) {
    try {
      const channel = prototypeIn(amqplib, `${folder}/dist/esm/ChannelWrapper.js`, 'default') as object;
      if (patched.has(channel)) return [];
      patched.add(channel);
      return [[channel, channelWrappers]];
    } catch (error) {
      if (dig(error, 'code') !== 'MODULE_NOT_FOUND') throw error;
    }
  }
  return [];
}

export function isManagerSending(): boolean {
  return isFlushing;
}

/** A routing key may hold a user's data, except on the default exchange, where it names the queue. */
export function writeOfMessage({ exchange, routingKey, queue }: Route): EffectSpec {
  return writeOn('RabbitMQ', 'publish', exchange || (queue ?? routingKey));
}

/** It runs inside the promise of `publish`, which a refusal therefore rejects. */
function watch(channel: object, message: QueuedMessage): void {
  const sender = currentSender();
  if (!sender) return;
  const refusal = refusalOfWrite(sender);
  if (refusal) throw refusal;
  const effect = beginEffect(sender, writeOfMessage(message));
  const flushesBefore = flushes.get(channel);
  const { resolve, reject } = message;
  message.resolve = (hasRoom): void => {
    effect.end('done');
    resolve(hasRoom);
  };
  message.reject = (error): void => {
    effect.end(flushes.get(channel) === flushesBefore ? 'undone' : 'in-doubt');
    reject(error);
  };
}
