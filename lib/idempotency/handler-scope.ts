import { STRAGGLERS_MS } from '../core/attempt.js';
import type { Failure } from '../core/outcome.js';
import { Scope } from '../core/scope.js';
import { isAtWork, nameOf, noteFailure, watchLeftovers } from '../effects/index.js';
import { systemClock } from '../support/clock.js';

const LOOK_AGAIN_MS = 10;
const MAX_LOOKS = 100;

/** Lets an `@Idempotent` handler's code find its run, and gathers what that code does. */
export class HandlerScope<Run extends { onCancel(): void }> extends Scope {
  private stragglersUntil = -Infinity;

  constructor(public run: Run | undefined) {
    super();
  }

  get kind(): 'handler' {
    return 'handler';
  }

  override get live(): boolean {
    return super.live || systemClock.now() < this.stragglersUntil;
  }

  /** Calls back once it has had nothing under way for a moment, or after a second. */
  whenQuiet(then: () => void, looksLeft = MAX_LOOKS): void {
    const wasAtWork = isAtWork(this);
    const look = (): void =>
      looksLeft > 1 && (wasAtWork || isAtWork(this)) ? this.whenQuiet(then, looksLeft - 1) : then();
    setTimeout(look, LOOK_AGAIN_MS);
  }

  /** A repeat may now run the handler, unless what is left of this run writes first. */
  giveWay(onFirstWrite: (name: string) => void): void {
    let hasWritten = false;
    watchLeftovers(this, (spec) => {
      if (!hasWritten) onFirstWrite(nameOf(spec));
      hasWritten = true;
    });
    this.stragglersUntil = systemClock.now() + STRAGGLERS_MS;
  }

  /** The request's own scope turns failures into advice for the caller. */
  override onFailure(failure: Failure): void {
    if (this.enclosing) noteFailure(this.enclosing, failure);
  }

  override end(): void {
    super.end();
    this.run = this.failures = undefined;
  }

  protected override onCancel(): void {
    this.run?.onCancel();
  }
}
