import { systemClock } from '../support/clock.js';
import { Scope, STRAGGLERS_MS } from './scope.js';

/** A scope entered by `withCallContext`. */
export class ContextScope extends Scope {
  private stragglersUntil: number | undefined = undefined;

  constructor(attempt: number) {
    super();
    this.highestAttempt = attempt;
  }

  get kind(): 'context' {
    return 'context';
  }

  override get live(): boolean {
    return !this.ended || (this.stragglersUntil !== undefined && systemClock.now() < this.stragglersUntil);
  }

  /** For a job that has failed, and may be delivered again. Its stragglers keep its key, and lose its deadline. */
  keepKeys(): void {
    this.stragglersUntil = systemClock.now() + STRAGGLERS_MS;
    this.forgetCancellation();
  }

  override end(): void {
    super.end();
    if (!this.live) this.ledger = undefined;
  }
}

/** The scopes that run a body of the user's: a protected method's, or that of `withCallContext`. */
export function isAttemptOrContext({ kind }: Scope): boolean {
  return kind === 'attempt' || kind === 'context';
}
