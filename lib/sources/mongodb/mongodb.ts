import { currentSender, type EffectSpec, noteCall } from '../../effects/index.js';
import { isShape } from '../../support/shapes.js';
import { driverCallee, peerOf } from '../callee.js';
import type { PatchedDriver } from '../drivers/driver.js';
import { type AnyFunction, prototypeIn, safely, wrapAll } from '../drivers/wrap.js';
import { holdWrite, sendWrite } from '../sending.js';
import { isHousekeeping, refusalsOf, writeNamed, writeOfCommand } from './commands.js';
import { type MongoErrorClass, type Session, sessionWrappers, transactionOf } from './transactions.js';

interface Operation {
  readonly commandName: string;
  readonly ns?: { readonly collection?: string };
  readonly session?: Session;
  /** An aggregation's. */
  readonly hasWriteStage?: boolean;
  hasAspect(aspect: symbol): boolean;
}

/** Before 6.4 its pool runs callbacks in the context of another call. */
const WITH_CALLBACKS = /^6\.[0-3]\./;

const READ: EffectSpec = { write: false, action: 'read', target: 'MongoDB' };

const callee = driverCallee<{ readonly socket: unknown }, unknown>({
  kind: 'database',
  scheme: 'mongodb',
  addressOf: ({ socket }) => peerOf(socket),
  isHousekeeping,
});

/** Also the driver under Mongoose. Its own events need `monitorCommands`, and cannot refuse a command. */
export const mongodb: PatchedDriver = {
  name: 'mongodb',
  majors: [6, 7],
  patch(copy) {
    if (WITH_CALLBACKS.test(copy.version)) throw new Error(`its version is ${copy.version}`);
    const { MongoError } = copy.load('lib/error.js') as { MongoError: MongoErrorClass };
    const { Aspect } = copy.load('lib/operations/operation.js') as { Aspect: { WRITE_OPERATION: symbol } };
    wrapAll(
      [prototypeIn(copy, 'lib/cmap/connection.js', 'Connection'), { command: reportCommand }],
      [prototypeIn(copy, 'lib/sessions.js', 'ClientSession'), sessionWrappers(MongoError)],
      [
        copy.load('lib/operations/execute_operation.js'),
        { executeOperation: (execute) => holdOperation(execute, Aspect.WRITE_OPERATION) },
      ],
    );
  },
};

function reportCommand(send: AnyFunction): AnyFunction {
  return function (...args): unknown {
    const [, command, options] = args as [unknown, unknown, { session?: Session } | undefined];
    noteCall(callee, this, command);
    const sender = currentSender();
    if (!sender || !isShape(command)) return send.apply(this, args);
    const transaction = transactionOf(options?.session);
    const write = writeOfCommand(command);
    if (write) {
      const sendIt = (): Promise<unknown> => send.apply(this, args) as Promise<unknown>;
      return sendWrite({ sender, write, refusals: refusalsOf(command), transaction }, sendIt);
    }
    transaction?.begin(sender, READ).end('done');
    return send.apply(this, args);
  };
}

/** A write that waits for a primary, or for the pool, is sent even after its caller has given up. */
function holdOperation(execute: AnyFunction, writeAspect: symbol): AnyFunction {
  return (client: unknown, operation: Operation, ...rest): unknown => {
    const executeIt = (): Promise<unknown> => execute(client, operation, ...rest) as Promise<unknown>;
    const sender = currentSender();
    const write = sender && writeOfOperation(operation, writeAspect);
    return sender && write ? holdWrite(sender, write, executeIt) : executeIt();
  };
}

/** One inside a transaction needs no holding, since that will not commit once its caller has given up. */
const writeOfOperation = safely((operation: Operation, writeAspect: symbol): EffectSpec | undefined => {
  const mayWrite = operation.hasWriteStage === true || operation.hasAspect(writeAspect);
  if (!mayWrite || operation.session?.inTransaction()) return undefined;
  return writeNamed(operation.commandName, operation.ns?.collection);
});
