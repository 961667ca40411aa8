export type Dialect = 'postgres' | 'mysql';

/** A keyword or bare name in upper case, one mark of punctuation, or one of the three below. */
export type Token = string;
export const END: Token = '';
export const QUOTED_NAME: Token = '"';
export const VALUE: Token = "'";

/** Enough for a list of 65,535 parameters, which is the most that either server takes. */
const MAX_TOKENS = 150_000;

const DOLLAR_TAG = /\$(?:[A-Za-z_\u0080-\uffff][\w\u0080-\uffff]*)?\$/y;
const EXECUTABLE_COMMENT = /\/\*M?!\d*/y;
const COMMENT_EDGE = /\/\*|\*\//g;
const LINE_END = { postgres: /[\r\n]/g, mysql: /\n/g };
const SPACE = 32;

const isDigit = (code: number): boolean => code >= 48 && code <= 57;
const isLetter = (code: number): boolean => ((code | 32) >= 97 && (code | 32) <= 122) || code === 95 || code > 127;
const isInWord = (code: number): boolean => isLetter(code) || isDigit(code) || code === 36;

/** Reads SQL a token at a time, past its comments. Quotes mean what they do on a server with default settings. */
export class Tokens {
  current: Token = END;
  previous: Token = END;
  /** It stopped early: at a quote or a comment that never closes, or at the limit. */
  isCutShort = false;

  private start = 0;
  private at = 0;
  private count = 0;

  constructor(
    private readonly sql: string,
    readonly dialect: Dialect,
  ) {}

  /** The current token as it was written, without quotes, if it could name something. */
  get name(): string | undefined {
    if (this.current === QUOTED_NAME) return this.sql.slice(this.start + 1, this.at - 1);
    return isLetter(this.current.charCodeAt(0)) ? this.sql.slice(this.start, this.at) : undefined;
  }

  get isAtName(): boolean {
    return this.current === QUOTED_NAME || isLetter(this.current.charCodeAt(0));
  }

  get isAtStatementEnd(): boolean {
    return this.current === END || this.current === ';';
  }

  next(): Token {
    this.previous = this.current;
    if (++this.count > MAX_TOKENS) this.skipTo(-1);
    let token: Token | undefined;
    while (token === undefined) token = this.scan();
    return (this.current = this.isCutShort ? END : token);
  }

  /** The values of a large INSERT are not read, unless a semicolon among them might begin another statement. */
  skipStatement(): void {
    if (this.isAtStatementEnd) return;
    const semicolon = this.sql.indexOf(';', this.at);
    if (semicolon < 0 || semicolon === this.sql.length - 1) this.at = this.sql.length;
    while (!this.isAtStatementEnd) this.next();
  }

  /** Gives `undefined` for a comment. */
  private scan(): Token | undefined {
    const { sql } = this;
    while (sql.charCodeAt(this.at) <= SPACE) this.at++;
    if (this.at >= sql.length) return END;
    const code = sql.charCodeAt((this.start = this.at++));
    if (isLetter(code)) return this.word();
    if (isDigit(code)) return this.number();
    const mark = sql[this.start] as string;
    return this.dialect === 'postgres' ? this.postgresMark(mark) : this.mysqlMark(mark);
  }

  private word(): Token {
    while (isInWord(this.sql.charCodeAt(this.at))) this.at++;
    const word = this.sql.slice(this.start, this.at).toUpperCase();
    if (word !== 'E' || this.dialect !== 'postgres' || this.sql[this.at] !== "'") return word;
    this.at++;
    return this.quoted("'", VALUE, true);
  }

  private number(): Token {
    while (isDigit(this.sql.charCodeAt(this.at))) this.at++;
    return VALUE;
  }

  private postgresMark(mark: string): Token | undefined {
    if (mark === "'") return this.quoted(mark, VALUE, false);
    if (mark === '"') return this.quoted(mark, QUOTED_NAME, false);
    if (mark === '$') return isDigit(this.sql.charCodeAt(this.at)) ? this.number() : this.dollarQuoted();
    if (mark === '-' && this.sql[this.at] === '-') return this.skipLine();
    if (mark === '/' && this.sql[this.at] === '*') return this.skipNestedComment();
    return mark;
  }

  private mysqlMark(mark: string): Token | undefined {
    const { sql, at } = this;
    if (mark === "'" || mark === '"') return this.quoted(mark, VALUE, true);
    if (mark === '`') return this.quoted(mark, QUOTED_NAME, false);
    if (mark === '#' || (mark === '-' && sql[at] === '-' && sql.charCodeAt(at + 1) <= SPACE)) return this.skipLine();
    if (mark !== '/' || sql[at] !== '*') return mark;
    // The server runs what is inside /*! … */.
    const opening = this.match(EXECUTABLE_COMMENT, this.start);
    return opening ? this.skipTo(this.start, opening[0].length) : this.skipTo(sql.indexOf('*/', at + 1), 2);
  }

  private quoted(quote: string, token: Token, hasEscapes: boolean): Token {
    const { sql } = this;
    while (!this.isCutShort) {
      const close = sql.indexOf(quote, this.at);
      let slashes = 0;
      while (hasEscapes && sql[close - slashes - 1] === '\\') slashes++;
      this.skipTo(close, 1);
      if (slashes % 2 === 1) continue;
      if (sql[this.at] !== quote) break;
      this.at++;
    }
    return token;
  }

  private dollarQuoted(): Token {
    const tag = this.match(DOLLAR_TAG, this.start)?.[0];
    if (tag) this.skipTo(this.sql.indexOf(tag, this.start + tag.length), tag.length);
    return VALUE;
  }

  private skipLine(): undefined {
    return this.skipTo(this.match(LINE_END[this.dialect], this.at)?.index ?? this.sql.length);
  }

  private skipNestedComment(): undefined {
    this.at++;
    for (let depth = 1; depth > 0 && !this.isCutShort;) {
      const edge = this.match(COMMENT_EDGE, this.at);
      depth += edge?.[0] === '/*' ? 1 : -1;
      this.skipTo(edge?.index ?? -1, 2);
    }
    return undefined;
  }

  /** An `index` of -1 is a closing mark that was not found. */
  private skipTo(index: number, length = 0): undefined {
    this.isCutShort ||= index < 0;
    this.at = index < 0 ? this.sql.length : index + length;
    return undefined;
  }

  private match(pattern: RegExp, from: number): RegExpExecArray | null {
    pattern.lastIndex = from;
    return pattern.exec(this.sql);
  }
}
