import { Scope } from './scope.js';

/** A request from another service, whatever its transport. */
export abstract class RequestScope extends Scope {
  /** A deadline or a disconnect may cancel it. */
  cancellable = false;
  /** Set only for the shedder. */
  startedAt = 0;

  get kind(): 'request' {
    return 'request';
  }

  /** Makes a failing response tell the caller not to repeat its request. */
  abstract forbidRetry(): void;
}

export function isRequest(scope: Scope): scope is RequestScope {
  return scope.kind === 'request';
}
