import { ownDefinition } from '../core/decorators/definitions.js';
import { definitionFor, type MustReturnPromiseOrObservable, type AsyncMethod } from '../core/decorators/protect.js';
import type { ExecuteOptions } from '../registry/execute.options.js';
import { BreakwaterConfigError } from '../support/options.js';
import { coverClass } from './cover-class.js';

/** The options of `execute`. `retry`, `breaker` and `bulkhead` are on unless they are `false`. */
export type ResilientOptions = Omit<ExecuteOptions, 'operation'>;

/** Decorates a class, or a method that returns a Promise, an Observable or an async generator. */
export interface ResilientDecorator {
  (target: abstract new (...args: never[]) => unknown): void;
  <Method>(
    target: object,
    key: string | symbol,
    descriptor?: TypedPropertyDescriptor<Method>,
  ): Method extends AsyncMethod ? void : MustReturnPromiseOrObservable;
}

/**
 * `@Deadline`, `@Retry`, `@CircuitBreaker` and `@Bulkhead` in one. It needs a `deadline`, here or in the configuration.
 * On a class it covers each method that is `async` or is known to return a Promise or an Observable.
 */
export function Resilient(options?: ResilientOptions): ResilientDecorator;
/** The same, with the state of the named dependency. */
export function Resilient(dependency: string, options?: ResilientOptions): ResilientDecorator;
export function Resilient(...args: unknown[]): ResilientDecorator {
  return ((target: object, key?: string | symbol, descriptor?: PropertyDescriptor): void => {
    const prototype = key === undefined ? (target as { prototype: object }).prototype : target;
    const holder = key === undefined ? ownDefinition(prototype) : definitionFor(target, key, descriptor, 'Resilient');
    const place = [prototype.constructor.name, key].filter(Boolean).map(String).join('.');
    if (holder.resilient) throw new BreakwaterConfigError(place, 'has @Resilient twice. Keep one.');
    holder.resilient = args;
    if (key === undefined) coverClass(prototype);
  }) as ResilientDecorator;
}

/** Leaves a method out of its class's `@Resilient`. Decorators of its own still apply. */
export function Unprotected(): MethodDecorator {
  return (target, key) => void ownDefinition(target).unprotected.add(key);
}
