import type { Attempt } from '../../core/attempt.js';
import type { Attachment } from '../../core/execution.js';
import type { Failure } from '../../core/outcome.js';
import { discardFailure, mayStopRetryOf, noteRetryStart } from '../../effects/index.js';
import type { LooseEnds } from './loose-ends.js';
import type { RetrySettings } from './retry.options.js';

/** A try that failed. It is kept whole until the next one starts, since the caller gets it if that never happens. */
export class FailedTry implements Attachment {
  readonly inForce = false;

  constructor(
    readonly owner: RetrySettings,
    readonly number: number,
    readonly failure: Failure,
    private readonly attempt: Attempt | undefined,
    readonly looseEnds: LooseEnds | undefined,
  ) {}

  onRetryStart(): void {
    const { attempt } = this;
    if (attempt) noteRetryStart(attempt);
    // If an adapter stops the retry, the caller gets this response, and must be able to read it.
    if (!attempt || !mayStopRetryOf(attempt)) this.discard();
  }

  discard(): void {
    discardFailure(this.failure.error, this.attempt);
  }
}
