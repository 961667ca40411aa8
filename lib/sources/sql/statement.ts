import { readStatement, READ, type Statement, UNPARSED } from './grammar.js';
import { type Dialect, END, Tokens } from './tokens.js';

export type { Statement };

/** For each dialect. A full cache starts again, which costs less than knowing what was used last. */
const MAX_CACHED = 1000;
const MAX_CACHED_LENGTH = 8192;
const caches = { postgres: new Map<string, Statement>(), mysql: new Map<string, Statement>() };

const CONTROL_WORD = /\b(begin|start|commit|end|rollback|abort|prepare)\b/i;
const GLANCE_LENGTH = 128;

/** What a text does. One that a driver does not show as a string is a write. */
export function statementOf(sql: unknown, dialect: Dialect): Statement {
  if (typeof sql !== 'string') return UNPARSED;
  if (sql.length > MAX_CACHED_LENGTH) return readAll(sql, dialect);
  const cache = caches[dialect];
  let statement = cache.get(sql);
  if (!statement) {
    if (cache.size >= MAX_CACHED) cache.clear();
    cache.set(sql, (statement = readAll(sql, dialect)));
  }
  return statement;
}

/** A glance that spares the work of reading a statement which is no one's, and opens or closes no transaction. */
export function mayControlTransaction(sql: unknown): boolean {
  return typeof sql === 'string' && CONTROL_WORD.test(sql.slice(0, GLANCE_LENGTH));
}

function readAll(sql: string, dialect: Dialect): Statement {
  const tokens = new Tokens(sql, dialect);
  let all: Statement | undefined;
  while (tokens.next() !== END) {
    if (tokens.isAtStatementEnd) continue;
    const statement = readStatement(tokens);
    all = all ? join(all, statement) : statement;
    tokens.skipStatement();
  }
  return tokens.isCutShort ? join(all ?? READ, UNPARSED) : (all ?? READ);
}

/** Some of several statements may run while others fail, so a rollback among them counts as a commit. */
function join(first: Statement, second: Statement): Statement {
  return {
    ...(first.write ? first : second),
    isChore: first.isChore && second.isChore,
    isAtomic: false,
    mayCommit: first.mayCommit || second.mayCommit,
    ends: (first.ends ?? second.ends) && 'commit',
    begins: second.begins || (first.begins && !second.ends),
  };
}
