import { driverCallee, peerOf } from '../callee.js';

export interface Route {
  readonly exchange?: string;
  readonly routingKey?: string;
  readonly queue?: string;
}

/** Its client is amqplib's connection. */
export const RABBITMQ = driverCallee<{ readonly stream?: unknown }, Route>({
  kind: 'broker',
  scheme: 'amqp',
  addressOf: ({ stream }) => peerOf(stream),
  // An answer to a request, as a Nest microservice gives.
  isHousekeeping: ({ queue, routingKey }) => String(queue ?? routingKey).startsWith('amq.rabbitmq.reply-to'),
});
