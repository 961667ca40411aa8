import { noop } from 'rxjs';
import * as z from 'zod/mini';
import { toKey } from '../effects/index.js';
import { BreakwaterConfigError, parseOptions } from '../support/options.js';
import { dig, isShape, type UserValue } from '../support/shapes.js';
import { deliver, type DeliveryOptions, optionsReader, withMethods } from './delivery.js';
import { keyFrom } from './keys.js';

/** What is used of amqplib's `Channel`. */
export interface AmqpChannel {
  ack(message: UserValue): void;
  nack(message: UserValue, allUpTo: boolean, requeue: boolean): void;
  cancel(consumerTag: string): Promise<unknown>;
  once(event: 'close', listener: () => void): unknown;
}

export interface MessageOptions extends DeliveryOptions {
  /** The one that the message came on, with `noAck: false`. In a Nest handler, `context.getChannelRef()`. */
  channel: AmqpChannel;
  /** The queue's name, which a message does not carry. A copy of the message in another queue gets other keys. */
  queue: string;
  /** What tells the message from the queue's others, on every delivery. Default: its `messageId`. */
  id?: string | number;
}

const readOptions = optionsReader<MessageOptions>('runMessage', {
  channel: withMethods('the channel that the message came on', 'ack', 'nack', 'cancel', 'once'),
  queue: z.string('the name of the queue that the message came from'),
  id: z.optional(z.unknown()),
});

const messageSchema = z.custom(
  (message) => isShape(dig(message, 'fields')) && isShape(dig(message, 'properties')),
  'amqplib’s message. In a Nest handler, give context.getMessage()',
);

/** What the messages of one channel share. */
class Line {
  readonly closed: AbortSignal;
  private readonly cancels = new Map<string, Promise<void>>();

  constructor(private readonly channel: AmqpChannel) {
    const controller = new AbortController();
    this.closed = controller.signal;
    channel.once('close', () => controller.abort(new Error('The channel closed, so the message is delivered again')));
  }

  /** A message from `channel.get` has no consumer. It fails only if the channel is closing, which stops deliveries too. */
  async cancel(tag: unknown): Promise<void> {
    if (typeof tag !== 'string') return;
    if (!this.cancels.has(tag)) this.cancels.set(tag, (async () => this.channel.cancel(tag))().then(noop, noop));
    await this.cancels.get(tag);
  }

  /** A channel that is closing takes no answer, and the broker requeues its messages by itself. */
  answer(send: () => void): void {
    try {
      if (!this.closed.aborted) send();
    } catch (error) {
      if (dig(error, 'name') !== 'IllegalOperationError') throw error;
    }
  }
}

const lines = new WeakMap<AmqpChannel, Line>();

/**
 * Runs the work of a RabbitMQ message, and answers the broker. Its calls wait through an outage and send the same keys on
 * each delivery. At shutdown it is requeued. If the work fails, it is requeued once where that is safe, and otherwise
 * dead-lettered, and the error is thrown.
 */
export async function runMessage(message: object, options: MessageOptions, work: () => unknown): Promise<void> {
  const { channel, queue, id, ...context } = readOptions(options);
  parseOptions(messageSchema, message, 'runMessage');
  const { idempotencyKey = keyFrom('amqp', queue, idOf(message, id)) } = context;
  const rejections = rejectionsOf(message, queue);
  const isFirstDelivery = rejections === 0 && dig(message, 'fields', 'redelivered') === false;
  const line = lines.get(channel) ?? new Line(channel);
  lines.set(channel, line);
  await deliver<unknown>(
    {
      name: `a message of ${JSON.stringify(queue)}`,
      lost: line.closed,
      stopTaking: () => line.cancel(dig(message, 'fields', 'consumerTag')),
      handBack: async () => line.answer(() => channel.nack(message, false, true)),
      succeed: () => line.answer(() => channel.ack(message)),
      fail(error, mayRepeat): void {
        if (line.closed.aborted) return;
        // A queue with no dead-letter exchange drops what is rejected, so a first delivery gets one more.
        line.answer(() => channel.nack(message, false, mayRepeat && isFirstDelivery));
        throw error;
      },
    },
    { attempt: 1 + rejections, ...context, idempotencyKey: toKey(idempotencyKey, 'runMessage') },
    work,
  );
}

/** A key that changed with each delivery would let a write be done twice, and equal bodies may be different messages. */
function idOf(message: object, given: unknown): string {
  const id = given ?? dig(message, 'properties', 'messageId');
  if (id !== undefined) return toKey(id, 'runMessage');
  throw new BreakwaterConfigError(
    'runMessage',
    'the message has no id, so it was not run and stays unacknowledged. Publish it with a messageId, or give an "id" from its payload.',
  );
}

/** `redelivered` is also set by a hand-back, and on every message that was only prefetched when a process ended. */
function rejectionsOf(message: object, queue: string): number {
  const deaths = dig(message, 'properties', 'headers', 'x-death');
  const isOurs = (death: unknown): boolean => dig(death, 'queue') === queue && dig(death, 'reason') === 'rejected';
  const count = Array.isArray(deaths) ? dig(deaths.find(isOurs), 'count') : undefined;
  return typeof count === 'number' && Number.isSafeInteger(count + 1) && count > 0 ? count : 0;
}
