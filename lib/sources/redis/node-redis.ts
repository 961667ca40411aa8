import { beginEffect, currentSender, type EffectSpec, noteCall } from '../../effects/index.js';
import { dig, isShape } from '../../support/shapes.js';
import { driverCallee, type ServerAddress } from '../callee.js';
import { watchCheckout } from '../checkout.js';
import type { PatchedDriver } from '../drivers/driver.js';
import { type AnyFunction, prototypeIn, wrapAll } from '../drivers/wrap.js';
import { follow, type Refusals, sendWrite } from '../sending.js';
import { isRefusedByRedis, writeOfCommand } from './commands.js';
import { isHousekeeping } from './housekeeping.js';

/** The errors for a command that never left the client, and for a MULTI whose watched key had changed. */
const NOT_RUN = ['ClientClosedError', 'ClientOfflineError', 'WatchError'];

/** The queue of version 1 has no options. */
interface Client {
  readonly options?: { readonly socket?: ServerAddress & { readonly path?: string } };
}

const callee = driverCallee<Client, { args: unknown }[]>({
  kind: 'database',
  scheme: 'redis',
  addressOf({ options }) {
    const { host = 'localhost', port = 6379, path } = options?.socket ?? {};
    return options && !path ? { host, port } : undefined;
  },
  isHousekeeping: (commands, sender) =>
    commands.every(({ args }) => Array.isArray(args) && isHousekeeping(args[0], args, 1, sender)),
});

/** The client behind `redis`. Its diagnostics channel names no command of a MULTI, and cannot refuse one. */
export const nodeRedis: PatchedDriver = {
  name: '@redis/client',
  majors: [1, 6],
  patch(copy) {
    const errors = copy.load('dist/lib/errors.js') as Record<string, AnyFunction | undefined>;
    const wasNotRun = (error: unknown): boolean =>
      isShape(error) && NOT_RUN.some((name) => errors[name] === error.constructor);
    const refusalsOf = (write: EffectSpec): Refusals => ({
      inError: (error) => wasNotRun(error) || isRefusedByRedis(error, write),
    });
    const methodsOf = (file: string, name = 'default'): unknown =>
      prototypeIn(copy, `dist/lib/client/${file}.js`, name);

    // Version 1, which `redis` 4 uses, keeps its other methods private.
    if (copy.version.startsWith('1.')) {
      return wrapAll([methodsOf('commands-queue'), { addCommand: reportCommand(refusalsOf) }]);
    }
    wrapAll(
      [
        methodsOf('index'),
        {
          sendCommand: reportCommand(refusalsOf),
          _executeMulti: reportBatch(refusalsOf),
          // The first error fails a pipeline, whatever became of its other commands.
          _executePipeline: reportBatch(() => ({ inError: wasNotRun })),
        },
      ],
      [methodsOf('pool', 'RedisClientPool'), { execute: watchCheckout }],
    );
  },
};

type RefusalsOf = (write: EffectSpec) => Refusals;

function reportCommand(refusalsOf: RefusalsOf): (send: AnyFunction) => AnyFunction {
  return (send) =>
    function (...args): unknown {
      noteCall(callee, this, [{ args: args[0] }]);
      const sender = currentSender();
      const write = sender && writeOf(args[0]);
      if (!sender || !write) return send.apply(this, args);
      const refusals = refusalsOf(write);
      const sendIt = (): Promise<unknown> => send.apply(this, args) as Promise<unknown>;
      // To refuse one link of a chain would let the rest of a MULTI run without it.
      if (dig(args[1], 'chainId')) return follow(beginEffect(sender, write), refusals, sendIt);
      return sendWrite({ sender, write, refusals }, sendIt);
    };
}

function reportBatch(refusalsOf: RefusalsOf): (send: AnyFunction) => AnyFunction {
  return (send) =>
    function (commands: { args: unknown }[], ...rest): unknown {
      noteCall(callee, this, commands);
      const sendIt = (): Promise<unknown> => send.call(this, commands, ...rest) as Promise<unknown>;
      const sender = currentSender();
      const write = sender && commands.map(({ args }) => writeOf(args)).find(Boolean);
      return sender && write ? sendWrite({ sender, write, refusals: refusalsOf(write) }, sendIt) : sendIt();
    };
}

function writeOf(args: unknown): EffectSpec | undefined {
  return Array.isArray(args) ? writeOfCommand(args[0], args, 1) : undefined;
}
