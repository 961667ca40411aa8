import { inspect } from 'node:util';
import * as z from 'zod/mini';
import { OUTCOME_KINDS, type OutcomeKind } from '../core/outcome.js';
import { callback, type Schema } from '../support/options.js';
import { isShape, type UserValue } from '../support/shapes.js';
import { reportCallback } from '../support/user-callback.js';
import { type RequestPatterns, requestPatternsSchema } from './request-patterns.js';

/** An outcome, with the wait that the dependency asked for. */
export interface Classification {
  readonly kind: OutcomeKind;
  /** Milliseconds, obeyed as a `Retry-After` is. */
  readonly retryAfterMs?: number | undefined;
}

/** Gives what an error or a value means, or `undefined` to leave that to the library. */
export type Classifier = (subject: UserValue) => OutcomeKind | Classification | undefined;

/** What you know of a dependency and the library cannot see. For `@Dependency`, `defaults` and `dependencies[name]`. */
export interface DependencyRules {
  /** Says what a thrown error means, for the retry, the breaker, the budget and the fallback alike. */
  classify?: Classifier;
  /** The same for a returned value, such as `{ ok: false }`. The caller still gets it as a value. */
  classifyResult?: Classifier;
  /** The gRPC methods that only read: their names, or a pattern for a path such as `/shop.Stock/GetLevel`. Default: none. */
  grpcReads?: readonly string[] | RegExp;
  /** Requests that are no write and no failure of this dependency's calls, such as a token's. Default: none. */
  ignoreRequests?: RequestPatterns;
  /** Requests that are writes although their verb says otherwise, such as a `'PUT'` that appends. Default: none. */
  writeRequests?: RequestPatterns;
}

export const ruleFields: { [Name in keyof DependencyRules]-?: Schema<NonNullable<DependencyRules[Name]>> } = {
  classify: callback<Classifier>(),
  classifyResult: callback<Classifier>(),
  grpcReads: z.union([z.array(z.string()), z.instanceof(RegExp)], 'a list of method names, or a RegExp'),
  ignoreRequests: requestPatternsSchema,
  writeRequests: requestPatternsSchema,
};

/** A classifier that throws, or gives something else, has given no answer and cannot harm the call. */
export function askClassifier(
  role: string,
  classifier: Classifier | undefined,
  subject: unknown,
): Classification | undefined {
  if (!classifier) return undefined;
  try {
    const answer: unknown = classifier(subject) ?? undefined;
    if (answer === undefined) return undefined;
    const { kind, retryAfterMs } = (isShape(answer) ? answer : { kind: answer }) as unknown as Classification;
    // A wait that could not be worked out, as from a field that is missing, leaves the outcome standing.
    const ms = Number(retryAfterMs ?? NaN);
    if (OUTCOME_KINDS.includes(kind)) return ms >= 0 && ms < Infinity ? { kind, retryAfterMs: ms } : { kind };
    if (answer instanceof Promise) answer.catch(() => undefined);
    throw new TypeError(
      `It returned ${inspect(answer, { depth: 0 })}. Return undefined, { kind, retryAfterMs }, or one of: ${OUTCOME_KINDS.join(', ')}.`,
    );
  } catch (error) {
    reportCallback(classifier, role, error);
    return undefined;
  }
}

export function isGrpcRead({ grpcReads = [] }: DependencyRules, path: string): boolean {
  if (grpcReads instanceof RegExp) return path.search(grpcReads) >= 0;
  // Nest's clients name a method in camel case, and its proto file does not.
  return grpcReads.some((name) => `/${path}`.toLowerCase().endsWith(`/${name.replace(/^\//, '').toLowerCase()}`));
}
