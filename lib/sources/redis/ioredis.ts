import {
  beginEffect,
  currentSender,
  type EffectSpec,
  noteCall,
  refusalOfWrite,
  type Sender,
} from '../../effects/index.js';
import { dig } from '../../support/shapes.js';
import { driverCallee, type ServerAddress } from '../callee.js';
import type { PatchedDriver } from '../drivers/driver.js';
import { type AnyFunction, bindLastArgument, prototypeIn, safely, wrapAll } from '../drivers/wrap.js';
import { endingOfError, endingOfReply, type Refusals } from '../sending.js';
import { isRefusedByRedis, writeOfCommand } from './commands.js';
import { isHousekeeping } from './housekeeping.js';

interface Command {
  readonly name: string;
  readonly args: unknown[];
  readonly promise: Promise<unknown>;
  readonly isReadOnly?: boolean;
  readonly inTransaction?: boolean;
  resolve: (reply: unknown) => unknown;
  reject: (error: unknown) => void;
  toWritable: (socket: unknown) => unknown;
  initPromise: () => void;
}

/** A cluster has no host. */
interface Client {
  readonly options?: ServerAddress & { readonly path?: string; readonly sentinels?: unknown };
}

interface Pipeline extends Record<symbol, unknown> {
  readonly redis: Client;
  readonly _queue: Command[];
  /** How many of its MULTIs lack their EXEC. */
  readonly _transactions: number;
}

const SCRIPT = /^(eval|fcall)/;

type CommandClass = new (name: string) => Command;

/**
 * The commands that have been seen where they were issued, with the error to fail one with. A client passes a command
 * to itself again, from its offline queue or after a redirection, in the context of whoever opened the connection.
 */
const claimed = new WeakMap<Command, Error | undefined>();

const callee = driverCallee<Client, Command[]>({
  kind: 'database',
  scheme: 'redis',
  addressOf: ({ options }) => (options?.path || options?.sentinels ? undefined : options),
  isHousekeeping: (commands, sender) =>
    commands.every((command) => claimed.has(command) || isHousekeeping(command.name, command.args, 0, sender)),
});

/** Its diagnostics channel tells of a command as it is written, which may be in the context of another call. */
export const ioredis: PatchedDriver = {
  name: 'ioredis',
  majors: [5, 6],
  patch(copy) {
    const methodsOf = (file: string): unknown => prototypeIn(copy, `built/${file}.js`, 'default');
    const { default: Command } = copy.load('built/Command.js') as { default: CommandClass };
    const { kCallbacks } = copy.load('built/autoPipelining.js') as { kCallbacks: symbol };
    const isAutomatic = (pipeline: Pipeline): boolean => kCallbacks in pipeline;
    const sendCommand = (original: AnyFunction): AnyFunction => sendClaimed(original, Command);
    wrapAll(
      [methodsOf('Redis'), { sendCommand }],
      [methodsOf('cluster/index'), { sendCommand, delayUntilReady: bindLastArgument }],
      [
        methodsOf('Pipeline'),
        {
          // An automatic pipeline gathers the commands of many calls. One that the user makes is its sender's.
          sendCommand: (original) =>
            function (this: Pipeline, command: Command): unknown {
              if (isAutomatic(this)) claim(this.redis, [command]);
              return original.call(this, command);
            },
          exec: (original) =>
            function (this: Pipeline, ...args): unknown {
              if (this._transactions === 0 && !isAutomatic(this)) claim(this.redis, this._queue);
              return original.apply(this, args);
            },
        },
      ],
    );
  },
};

function sendClaimed(send: AnyFunction, Command: CommandClass): AnyFunction {
  return function (command: Command, stream: unknown, ...rest): unknown {
    if (!claimed.has(command)) claim(this, [command]);
    const refusal = claimed.get(command);
    if (!refusal) return send.call(this, command, stream, ...rest);
    command.reject(refusal);
    // A pipeline reaches the socket only once it has been given as many commands as it holds.
    if (stream) (send.call(this, new Command('ping'), stream, ...rest) as Promise<unknown>).catch(() => undefined);
    return command.promise;
  };
}

/** Commands that are issued together are one call, and are refused together. */
const claim = safely((client: Client, commands: Command[]): void => {
  noteCall(callee, client, commands);
  const sender = currentSender();
  const writes = sender && writesAmong(commands);
  const refusal = sender && writes?.map(([, write]) => refusalOfWrite(sender, write)).find(Boolean);
  for (const command of commands) if (!claimed.has(command)) claimed.set(command, refusal);
  if (sender && !refusal) writes?.forEach(([command, write]) => watch(command, write, sender));
});

/** Each write, with the command whose reply tells how it ended. For those inside a MULTI, that is the EXEC. */
function writesAmong(commands: Command[]): [Command, EffectSpec][] {
  const writes: [Command, EffectSpec][] = [];
  let queued: EffectSpec | undefined;
  for (const command of commands) {
    if (claimed.has(command)) continue;
    let write =
      command.isReadOnly && SCRIPT.test(command.name) ? undefined : writeOfCommand(command.name, command.args, 0);
    if (command.name === 'exec') [write, queued] = [queued, undefined];
    else if (command.inTransaction) [write, queued] = [undefined, queued ?? write];
    if (write) writes.push([command, write]);
  }
  return writes;
}

function watch(command: Command, write: EffectSpec, sender: Sender): void {
  const effect = beginEffect(sender, write);
  const { resolve, reject, toWritable, initPromise } = command;
  // After a lost reply the client sends a command again, and a refusal says nothing of the first time.
  let timesSent = 0;
  const refusals: Refusals = {
    inReply: (reply) => timesSent === 1 && command.name === 'exec' && reply === null,
    inError: (error) => (timesSent === 0 ? !staysQueued(error) : timesSent === 1 && isRefusedByRedis(error, write)),
  };
  command.toWritable = (socket): unknown => {
    timesSent++;
    return toWritable.call(command, socket);
  };
  command.resolve = (reply): unknown => {
    effect.end(endingOfReply(refusals, reply));
    return resolve.call(command, reply);
  };
  command.reject = (error): void => {
    effect.end(endingOfError(refusals, error));
    reject.call(command, error);
  };
  // A cluster's pipeline renews the commands that have failed, to send them again.
  command.initPromise = (): void => {
    effect.end('in-doubt');
    initPromise.call(command);
  };
}

/** A command that runs out of `commandTimeout` in the offline queue is sent all the same. */
function staysQueued(error: unknown): boolean {
  return /timed out/i.test(String(dig(error, 'message')));
}
