import { classify } from '../../classify/classify.js';
import { wasNotCarriedOut } from '../../classify/outcomes.js';
import { currentSender, noteCall } from '../../effects/index.js';
import { driverCallee, type ServerAddress } from '../callee.js';
import { watchCheckout } from '../checkout.js';
import type { ClientSpotter } from '../drivers/driver.js';
import { type AnyFunction, definerOf, isFirstPatchOf, wrapMethods } from '../drivers/wrap.js';
import { beginWrite, sendWrite, writeOn } from '../sending.js';

interface Reply {
  readonly err?: unknown;
}

// Patterns may hold a user's data.
const EVENT = writeOn('TCP', 'emit');
const MESSAGE = writeOn('TCP', 'send');

const callee = driverCallee<ServerAddress>({ kind: 'broker', scheme: 'tcp', addressOf: (client) => client });

/**
 * A `ClientProxy` holds its messages while it connects, and the default one, for TCP, has no driver beneath it. Each
 * transport's class is found through any one client.
 */
export const spotClientProxy: ClientSpotter = (value) => {
  const prototype = Object.hasOwn(value, 'routingMap') && definerOf('dispatchEvent', Object.getPrototypeOf(value));
  if (!prototype || !isFirstPatchOf(prototype)) return;
  wrapMethods(prototype, { connect: watchCheckout, ...('createSocket' in prototype && { dispatchEvent, publish }) });
};

function dispatchEvent(emit: AnyFunction): AnyFunction {
  return function (packet: unknown): unknown {
    noteCall(callee, this, undefined);
    const sender = currentSender();
    const send = (): Promise<unknown> => emit.call(this, packet) as Promise<unknown>;
    return sender ? sendWrite({ sender, write: EVENT, refusals: { inError: () => false } }, send) : send();
  };
}

function publish(send: AnyFunction): AnyFunction {
  return function (packet: unknown, onReply: (reply: Reply) => void): unknown {
    noteCall(callee, this, undefined);
    const sender = currentSender();
    if (!sender) return send.call(this, packet, onReply);
    const effect = beginWrite(sender, MESSAGE);
    let hasReply = false;
    const stopListening = send.call(this, packet, (reply: Reply) => {
      effect.end(!hasReply && reply.err && wasNotCarriedOut(classify(reply.err)) ? 'undone' : 'done');
      hasReply = true;
      onReply(reply);
    }) as () => void;
    return (): void => {
      if (!hasReply) effect.end('in-doubt');
      stopListening();
    };
  };
}
