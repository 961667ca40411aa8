import { isShape } from '../../support/shapes.js';

export interface Options {
  readonly host: readonly string[];
  readonly port: readonly number[];
  /** That of a Unix socket. */
  readonly path?: string | false;
}

/** A query of postgres.js. Some members are only in version 4. */
export interface Query extends Promise<unknown> {
  readonly strings: readonly string[];
  readonly args: readonly unknown[];
  readonly handler: { readonly options?: Options };
  readonly text?: string;
  /** The queries of a batch. */
  readonly parts?: readonly Query[];
  readonly onlyDescribe?: boolean;
  /** The server process that it was sent to. */
  readonly state: { readonly pid?: number } | null;
  readonly connection?: {
    readonly backend: { readonly pid?: number };
    readonly sent: readonly unknown[];
    readonly cancelling?: number;
  };
  executed: boolean;
  resolve(result: unknown): void;
  reject(error: unknown): void;
  cancel(): unknown;
}

/** `undefined` for a file that has yet to be read, and for a query that cannot be built. */
export function textOf(query: Query): string | undefined {
  if (query.parts) return query.parts.map((part) => textOf(part) ?? '?').join('\n;');
  if (query.strings.length === 0) return undefined;
  try {
    return 'text' in query ? query.text : outline(query);
  } catch {
    return undefined;
  }
}

/** Version 3 builds the text only as it sends it. This is the same but for its parameters. */
function outline({ strings, args }: Query): string {
  return strings.reduce((text, part, index) => `${text}${outlineArgument(args[index - 1])}${part}`);
}

function outlineArgument(value: unknown): string {
  if (isFragment(value)) return outline(value);
  if (Array.isArray(value) && isFragment(value[0])) return value.map(outlineArgument).join(' ');
  const isIdentifier = isShape(value) && 'then' in value && value.constructor.name === 'Identifier';
  return isIdentifier ? String(value.value) : '$1';
}

function isFragment(value: unknown): value is Query {
  return value instanceof Promise && 'strings' in value;
}

/** Sends a ROLLBACK where the query would have gone. */
export function rollBackBeside({ constructor, handler }: Query): Promise<unknown> {
  const rollback = new (constructor as new (...args: unknown[]) => Query)(['rollback'], [], handler);
  return Object.assign(rollback, { options: { simple: true } });
}
