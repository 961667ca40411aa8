import { Observable } from 'rxjs';
import type { ResultKind } from '../call-run.js';
import { observableKind } from './observable.js';
import { promiseKind } from './promise.js';
import { streamKind } from './stream.js';
import { undecidedKind } from './undecided.js';

/** What a method says that it returns, by being `async` or by its annotation. */
export type DeclaredKind = 'promise' | 'observable' | 'stream' | 'undecided';

export const RESULT_KINDS: Record<DeclaredKind, ResultKind> = {
  promise: promiseKind,
  observable: observableKind,
  stream: streamKind,
  undecided: undecidedKind,
};

export function declaredKind(method: unknown, returnType?: unknown): DeclaredKind {
  // `util.types` would cost each `execute` two calls into C++.
  const tag: unknown = typeof method === 'function' && Reflect.get(method, Symbol.toStringTag);
  if (tag === 'AsyncFunction') return 'promise';
  if (tag === 'AsyncGeneratorFunction') return 'stream';
  if (returnType === undefined) return 'undecided';
  if (returnType === Promise) return 'promise';
  const isObservableType =
    returnType === Observable || Object.prototype.isPrototypeOf.call(Observable, returnType as object);
  return isObservableType ? 'observable' : 'undecided';
}
