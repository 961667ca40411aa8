import type { EffectSpec } from '../../effects/index.js';
import { wordsOf } from '../word-set.js';
import { QUOTED_NAME, type Token, type Tokens } from './tokens.js';
import { CHORE_FUNCTION, isHarmless } from './words.js';

/** What a text of SQL does, as far as its words show. */
export interface Statement extends EffectSpec {
  /** It neither reads nor writes: it controls a transaction, locks, or sets up the connection. */
  readonly isChore: boolean;
  /** If the server rejects it, no part of it has taken effect. */
  readonly isAtomic: boolean;
  /** It might commit the open transaction without saying so. */
  readonly mayCommit: boolean;
  /** What it does to the transaction that is open before it. */
  readonly ends: 'commit' | 'rollback' | undefined;
  /** It leaves a transaction open. */
  readonly begins: boolean;
}

export const READ: Statement = {
  write: false,
  action: 'SELECT',
  target: '',
  isChore: false,
  isAtomic: true,
  mayCommit: false,
  ends: undefined,
  begins: false,
};
export const UNPARSED: Statement = { ...READ, write: true, action: 'SQL', isAtomic: false, mayCommit: true };
const CHORE: Statement = { ...READ, isChore: true };

const MAX_NAME_LENGTH = 128;
const QUERIES = wordsOf('select with values table (');
const ROW_WRITES = wordsOf('insert update delete merge replace');
/** Other verbs that a table or a procedure follows. What follows the rest may be a user's name or a value. */
const NAMING = wordsOf('create alter drop truncate call');
const BEFORE_TARGET = wordsOf(`into from only table ignore low_priority high_priority delayed quick if not exists
  temporary temp unlogged unique index view materialized or replace concurrently`);
const READS = wordsOf('show fetch move help');
const CHORES = wordsOf('savepoint release discard listen unlisten use deallocate close');
const SERVER_SETTINGS = wordsOf('global persist persist_only password default');
/** After these, a name and a parenthesis are a type, an alias or a common table expression. */
const BEFORE_COLUMN_LIST = wordsOf('as with recursive');

/** Reads the statement that starts at the current token, as far as it needs to. */
export function readStatement(tokens: Tokens): Statement {
  const verb = tokens.current;
  const isMysql = tokens.dialect === 'mysql';
  if (QUERIES.has(verb)) return readQuery(tokens, READ);
  if (ROW_WRITES.has(verb)) return rowWrite(verb, tokens);
  if (READS.has(verb)) return READ;
  if (CHORES.has(verb)) return CHORE;
  const action = tokens.isAtName ? verb.slice(0, MAX_NAME_LENGTH) : UNPARSED.action;
  tokens.next();
  const known = readControl(verb, tokens) ?? readOther(verb, tokens);
  // MySQL commits before it changes a definition, and lets a procedure commit inside a transaction.
  return known ?? { ...UNPARSED, action, target: NAMING.has(verb) ? readTarget(tokens) : '', mayCommit: isMysql };
}

function readControl(verb: string, tokens: Tokens): Statement | undefined {
  const isMysql = tokens.dialect === 'mysql';
  const second = tokens.current;
  const isBlock = isMysql && !tokens.isAtStatementEnd && second !== 'WORK';
  if (verb === 'BEGIN' ? !isBlock : verb === 'START' && second === 'TRANSACTION') {
    return { ...CHORE, begins: true, isAtomic: false, ends: isMysql ? 'commit' : undefined };
  }
  if (verb === 'PREPARE') return second === 'TRANSACTION' ? { ...CHORE, ends: 'commit' } : CHORE;
  const commits = verb === 'COMMIT' || (verb === 'END' && !isMysql);
  if (second === 'PREPARED' || !(commits || verb === 'ROLLBACK' || verb === 'ABORT')) return undefined;
  let begins = false;
  for (; !tokens.isAtStatementEnd; tokens.next()) {
    if (tokens.current === 'TO') return CHORE;
    begins ||= tokens.current === 'CHAIN' && tokens.previous === 'AND';
  }
  return { ...CHORE, ends: commits ? 'commit' : 'rollback', begins };
}

function readOther(verb: string, tokens: Tokens): Statement | undefined {
  const isMysql = tokens.dialect === 'mysql';
  switch (verb) {
    case 'EXPLAIN':
    case 'DESCRIBE':
    case 'DESC':
      return readExplain(tokens);
    case 'SET':
      return isMysql ? readMysqlSet(tokens) : CHORE;
    case 'LOCK':
    case 'UNLOCK':
      return { ...CHORE, mayCommit: isMysql };
    case 'RESET':
      return isMysql ? undefined : CHORE;
    case 'DECLARE':
      return isMysql ? undefined : readQuery(tokens, READ);
    case 'COPY':
      return readCopy(tokens);
    default:
      return undefined;
  }
}

/** A query is a read unless it holds a writing keyword, or calls a function that is not known to be harmless. */
function readQuery(tokens: Tokens, harmless: Statement, stop?: Token): Statement {
  let isInWithList = tokens.current === 'WITH';
  let depth = 0;
  let lastName = '';
  let result = harmless;
  while (!tokens.isAtStatementEnd && tokens.current !== stop) {
    const { current: word, previous } = tokens;
    if (!tokens.isAtName) {
      if (word === '(' && depth++ === 0 && previous === ')') isInWithList = false;
      if (word === ')') depth--;
      tokens.next();
      continue;
    }
    if (previous !== '.' && isWriting(word, previous)) return rowWrite(word === 'INTO' ? 'SELECT' : word, tokens);
    if (depth === 0 && isInWithList && word !== 'WITH' && QUERIES.has(word)) isInWithList = false;
    const quoted = word === QUOTED_NAME ? tokens.name : undefined;
    const isBuiltIn = previous !== '.' || lastName === 'PG_CATALOG';
    lastName = word;
    if (tokens.next() !== '(' || BEFORE_COLUMN_LIST.has(previous) || (isInWithList && depth === 0)) continue;
    const name = quoted?.toUpperCase() ?? word;
    if (isBuiltIn && isHarmless(name)) continue;
    if (isBuiltIn && CHORE_FUNCTION.test(name)) result = { ...result, isChore: true };
    else return { ...READ, write: true, target: name.slice(0, MAX_NAME_LENGTH).toLowerCase() };
  }
  return result;
}

/** `FOR UPDATE` only locks, and `REPLACE` inside a query is the function. */
function isWriting(word: string, previous: string): boolean {
  if (word === 'UPDATE') return previous !== 'FOR' && previous !== 'KEY';
  return word === 'INTO' || word === 'INSERT' || word === 'DELETE' || word === 'MERGE';
}

function rowWrite(action: string, tokens: Tokens): Statement {
  tokens.next();
  return { ...READ, write: true, action, target: readTarget(tokens) };
}

function readTarget(tokens: Tokens): string {
  while (BEFORE_TARGET.has(tokens.current)) tokens.next();
  let target = '';
  while (tokens.isAtName && target.length < MAX_NAME_LENGTH) {
    target += `${target && '.'}${tokens.name}`;
    if (tokens.next() !== '.') break;
    tokens.next();
  }
  return target.slice(0, MAX_NAME_LENGTH);
}

/** Only with ANALYZE does it run its statement. */
function readExplain(tokens: Tokens): Statement {
  let runs = false;
  for (; !tokens.isAtStatementEnd; tokens.next()) {
    const word = tokens.current;
    if (word === 'CREATE' || word === 'EXECUTE' || ROW_WRITES.has(word) || (word !== '(' && QUERIES.has(word))) {
      return runs ? readStatement(tokens) : READ;
    }
    runs ||= word === 'ANALYZE' || word === 'ANALYSE';
  }
  return READ;
}

function readMysqlSet(tokens: Tokens): Statement | undefined {
  if (SERVER_SETTINGS.has(tokens.current)) return undefined;
  if (tokens.current !== 'STATEMENT') {
    const setting = readQuery(tokens, CHORE, 'AUTOCOMMIT');
    return tokens.current === 'AUTOCOMMIT' ? { ...readQuery(tokens, setting), mayCommit: true } : setting;
  }
  while (!tokens.isAtStatementEnd && tokens.previous !== 'FOR') tokens.next();
  return QUERIES.has(tokens.current) || ROW_WRITES.has(tokens.current) ? readStatement(tokens) : undefined;
}

/** It is a read only if it sends its rows to the client. */
function readCopy(tokens: Tokens): Statement {
  const target = readTarget(tokens);
  const query = readQuery(tokens, READ, 'STDOUT');
  const isExport = tokens.current === 'STDOUT' && tokens.previous === 'TO';
  return query.write || isExport ? query : { ...READ, write: true, action: 'COPY', target };
}
