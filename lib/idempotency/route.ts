import type { IdempotentSettings } from './idempotent.options.js';

/** One method that has `@Idempotent`. */
export interface RouteSite {
  readonly prototype: object;
  readonly key: string | symbol;
  /** `Class.method`. */
  readonly label: string;
}

/** That method in one application. */
export interface Route {
  readonly site: RouteSite;
  readonly settings: IdempotentSettings;
  readonly hasFallback: boolean;
  /** Whether another interceptor sees the handler's result. */
  isIntercepted(controller: object): boolean;
}
