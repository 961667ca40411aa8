import { currentSender, type EffectSpec, noteCall } from '../../effects/index.js';
import { dig } from '../../support/shapes.js';
import type { PatchedDriver } from '../drivers/driver.js';
import { prototypeIn, wrapAll, type Wrappers } from '../drivers/wrap.js';
import { beginWrite, writeOn } from '../sending.js';
import { RABBITMQ, type Route } from './callee.js';

interface QueuedMessage extends Route {
  resolve: (hasRoom: boolean) => void;
  reject: (error: Error) => void;
}

/** How often each channel has sent from its queue. */
const flushes = new WeakMap<object, number>();
let isFlushing = false;

/** It queues messages and sends them from the context of another call, so they are reported as they are queued. */
const channelWrappers: Wrappers = {
  _enqueueMessage: (enqueue) =>
    function (this: object, message: QueuedMessage, ...rest): unknown {
      noteCall(RABBITMQ, dig(this, '_connectionManager', 'connection', 'connection') as object | undefined, message);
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

const [SCRIPT, MODULE] = ['dist/cjs/ChannelWrapper.js', 'dist/esm/ChannelWrapper.js'];

const build = (file: string, isInUse: PatchedDriver['isInUse']): PatchedDriver => ({
  name: 'amqp-connection-manager',
  majors: [4, 5],
  isInUse,
  patch(copy) {
    if (copy.loadIfAble(file)) wrapAll([prototypeIn(copy, file, 'default'), channelWrappers]);
  },
});

export const CONNECTION_MANAGER_BUILDS: readonly PatchedDriver[] = [
  build(SCRIPT, (isLoaded) => isLoaded(SCRIPT)),
  // Nest imports this one, and nothing shows when.
  build(MODULE, () => true),
];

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
  const effect = beginWrite(sender, writeOfMessage(message));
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
