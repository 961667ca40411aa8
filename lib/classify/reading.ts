import type { Outcome, OutcomeKind } from '../core/outcome.js';
import { dig, type Shape } from '../support/shapes.js';

/** What one error says by itself, without its cause. */
export interface Reading extends Outcome {
  /** A wrapper or a symptom: its cause, if it has one, knows better. */
  readonly vague?: boolean;
  /** The error says nothing at all. */
  readonly silent?: boolean;
  /** It is a vendor's own code, which knows better than the status that it came with. */
  readonly specific?: boolean;
  /** The client gave up waiting. */
  readonly timeout?: boolean;
  /** A socket or an HTTP client failed, so there may be a request to match it with. */
  readonly transport?: boolean;
  /** What the error tells of its request. */
  readonly described?: DescribedRequest;
}

export interface DescribedRequest {
  readonly method: string;
  readonly url: string;
  readonly idempotent: boolean;
  readonly key: string | undefined;
}

export type Reader = (error: Shape) => Reading | undefined;

/** Tests on an error's fields, by their dotted paths. A pattern takes only text, a list only numbers, and `true` asks only that the field be there. */
type Tests = Record<string, RegExp | readonly number[] | true>;

/** The first row whose tests all pass decides. None tests the name of a class, which a minifier changes. */
export function tableOf(rows: readonly (readonly [Tests, OutcomeKind | Reading])[]): Reader {
  const table = rows.map(([tests, result]) => ({
    tests: Object.entries(tests).map(([path, test]) => ({ path: path.split('.'), test })),
    reading: typeof result === 'string' ? { kind: result } : result,
  }));
  return (error) => table.find(({ tests }) => tests.every(({ path, test }) => passes(error, path, test)))?.reading;
}

function passes(error: Shape, path: string[], test: Tests[string]): boolean {
  if (test === true) return (path[0] as string) in error;
  const value = dig(error, ...path);
  return test instanceof RegExp ? typeof value === 'string' && test.test(value) : test.includes(value as number);
}
