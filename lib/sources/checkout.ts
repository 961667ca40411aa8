import { beginEffect, currentSender, type EffectSpec } from '../effects/index.js';
import { dig, isThenable } from '../support/shapes.js';
import { type AnyFunction, bindLastArgument } from './drivers/wrap.js';

// What waits for a connection is sent even after its caller has given up. A pool does not know what that will be, so
// the wait counts as a write until it ends.

const CHECKOUT: EffectSpec = { write: true, action: 'whatever waits for', target: 'a connection', isTentative: true };

let isForRead = false;

/** Wraps the method that gets a connection, for a callback or as a Promise. */
export function watchCheckout(take: AnyFunction): AnyFunction {
  const takeBound = bindLastArgument(take);
  return function (...args: unknown[]): unknown {
    const sender = isForRead ? undefined : currentSender();
    if (!sender) return takeBound.apply(this, args);
    const effect = beginEffect(sender, CHECKOUT);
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
