import { currentSender, noteCall } from '../../effects/index.js';
import type { PatchedDriver } from '../drivers/driver.js';
import { type AnyFunction, prototypeIn, wrapAll } from '../drivers/wrap.js';
import { sendWriteNow } from '../sending.js';
import { RABBITMQ } from './callee.js';
import { isManagerSending, writeOfMessage } from './connection-manager.js';

/** A message counts once it is handed over. A nack undoes nothing, since some of its queues may have taken it. */
export const amqplib: PatchedDriver = {
  name: 'amqplib',
  majors: [0, 2],
  patch(copy) {
    wrapAll([prototypeIn(copy, 'lib/channel.js', 'Channel'), { sendMessage }]);
  },
};

function sendMessage(send: AnyFunction): AnyFunction {
  return function (fields: object, ...rest): unknown {
    const sendIt = (): unknown => send.call(this, fields, ...rest);
    if (isManagerSending()) return sendIt();
    noteCall(RABBITMQ, this.connection, fields);
    const sender = currentSender();
    return sender ? sendWriteNow(sender, writeOfMessage(fields), sendIt) : sendIt();
  };
}
