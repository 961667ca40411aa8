import { beginEffect, currentSender, type EffectSpec, type Sender } from '../effects/index.js';
import { dig, isThenable } from '../support/shapes.js';
import { type AnyFunction, bindLastArgument } from './drivers/wrap.js';

// What waits for a connection is sent even after its caller has given up. A pool does not know what that will be, so
// the wait counts as a write until it ends.

const CHECKOUT: EffectSpec = { write: true, action: 'checkout', target: '', isTentative: true };
const FOR_READ: EffectSpec = { ...CHECKOUT, write: false, isTentative: false };

let isForRead = false;
let checkouts = 0;
const lastCheckouts = new WeakMap<Sender, number>();

export const checkoutsSoFar = (): number => checkouts;

/** The number of the sender's latest, or 0. */
export const lastCheckoutOf = (sender: Sender): number => lastCheckouts.get(sender) ?? 0;

/** Wraps the method that gets a connection, for a callback or as a Promise. */
export function watchCheckout(take: AnyFunction): AnyFunction {
  const takeBound = bindLastArgument(take);
  return function (...args: unknown[]): unknown {
    const sender = currentSender();
    if (!sender) return takeBound.apply(this, args);
    lastCheckouts.set(sender, ++checkouts);
    const effect = beginEffect(sender, isForRead ? FOR_READ : CHECKOUT);
    const end = (): void => effect.end('undone');
    const callback = args.at(-1);
    if (typeof callback === 'function') {
      args[args.length - 1] = function (this: unknown, ...result: unknown[]): unknown {
        end();
        return callback.apply(this, result);
      };
    }
    const result: unknown = takeBound.apply(this, args);
    // tarn gives an object that holds the Promise.
    const granted = dig(result, 'promise') ?? result;
    if (isThenable(granted)) granted.then(end, end);
    else if (typeof callback !== 'function') end();
    return result;
  };
}

/** Wraps a pool's method that gets a connection at once, for work that `isRead` can judge by its first argument. */
export function knowingReads(isRead: (first: unknown) => boolean, run: AnyFunction): AnyFunction {
  return function (...args: unknown[]): unknown {
    isForRead = currentSender() !== undefined && isRead(args[0]);
    try {
      return run.apply(this, args);
    } finally {
      isForRead = false;
    }
  };
}
