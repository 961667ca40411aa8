import type { EffectSpec } from '../../effects/index.js';
import { dig, isShape, type Shape } from '../../support/shapes.js';
import { type Refusals, writeOn } from '../sending.js';

const CONNECTION = `abortTransaction authenticate buildInfo commitTransaction connectionStatus endSessions getnonce hello
  isMaster killCursors logout ping refreshSessions saslContinue saslStart startSession`;

const READS = `collStats count currentOp dataSize dbStats distinct explain find getMore getParameter hostInfo
  listCollections listDatabases listIndexes replSetGetStatus serverStatus`;

/** Mongoose sends these for each model, from whichever call first uses it. A second one changes nothing. */
const REPEATABLE = 'create createIndexes';

const HARMLESS = new Set(`${CONNECTION} ${READS} ${REPEATABLE}`.toLowerCase().split(/\s+/));

/** A `getMore` goes on with a call that has been counted, or polls a change stream. */
const HOUSEKEEPING = new Set(`${CONNECTION} ${REPEATABLE} getMore`.toLowerCase().split(/\s+/));

const COMMAND_NAME = /^\w{1,40}$/;

/** The codes with which a server leaves a document as it was. */
const REJECTIONS = new Set<unknown>([
  2, // BadValue
  9, // FailedToParse
  13, // Unauthorized
  14, // TypeMismatch
  66, // ImmutableField
  112, // WriteConflict
  121, // DocumentValidationFailure
  10107, // NotWritablePrimary
  11000, // DuplicateKey
]);

/** The write that a command makes, if any. An unknown command is one. */
export function writeOfCommand(command: Shape): EffectSpec | undefined {
  const [name = ''] = Object.keys(command);
  if (name !== 'aggregate') return writeNamed(name, command[name]);
  const lastStage: unknown = Array.isArray(command.pipeline) ? command.pipeline.at(-1) : undefined;
  const output = dig(lastStage, '$out') ?? dig(lastStage, '$merge', 'into') ?? dig(lastStage, '$merge');
  return output === undefined ? undefined : writeNamed(name, dig(output, 'coll') ?? output);
}

export function writeNamed(name: string, collection: unknown): EffectSpec | undefined {
  if (HARMLESS.has(name.toLowerCase())) return undefined;
  return writeOn('MongoDB', COMMAND_NAME.test(name) ? name : 'command', collection);
}

export function isHousekeeping(command: unknown): boolean {
  const [name = ''] = isShape(command) ? Object.keys(command) : [];
  return HOUSEKEEPING.has(name.toLowerCase());
}

export function refusalsOf(command: Shape): Refusals {
  return {
    inReply(reply) {
      const { n, writeErrors } = withWriteErrors(reply) ?? {};
      return (
        n === 0 && Array.isArray(writeErrors) && writeErrors.every(isRejection) && documentsAtMost(command) < Infinity
      );
    },
    inError: (error) => hasLabel(error, 'NoWritesPerformed') || (isRejection(error) && documentsAtMost(command) === 1),
  };
}

export function hasLabel(error: unknown, label: string): boolean {
  const labels = dig(error, 'errorLabels');
  return Array.isArray(labels) && labels.includes(label);
}

function isRejection(error: unknown): boolean {
  return REJECTIONS.has(dig(error, 'code'));
}

/** A statement on many documents that fails halfway keeps its changes, and yet counts none. */
function documentsAtMost(command: Shape): number {
  if ('findAndModify' in command) return 1;
  const given = command.documents ?? command.updates ?? command.deletes;
  // Those of a bulk write come in a wrapper.
  const statements = dig(given, 'documents') ?? given;
  if (!Array.isArray(statements)) return Infinity;
  const isOnMany = (statement: unknown): boolean => Boolean(dig(statement, 'multi')) || dig(statement, 'limit') === 0;
  return 'insert' in command || !statements.some(isOnMany) ? statements.length : Infinity;
}

/** Some replies are parsed only on demand, and the many that succeed need not be. */
function withWriteErrors(reply: unknown): Shape | undefined {
  if (!isShape(reply)) return undefined;
  if (typeof reply.toObject !== 'function') return reply;
  const lazy = reply as { has(field: string): boolean; toObject(): Shape };
  return lazy.has('writeErrors') ? lazy.toObject() : undefined;
}
