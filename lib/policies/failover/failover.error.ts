import { HttpStatus } from '@nestjs/common';
import { PolicyError } from '../../core/contract.js';

/** What one target failed with. */
export interface TargetFailure {
  readonly target: string;
  readonly error: unknown;
}

/** 503: every target failed or was refused. Its `stack` names each failure, and its `failures` hold them. */
export class AllTargetsFailedError extends PolicyError<'ALL_TARGETS_FAILED'> {
  /** In the order that they were tried. Like `cause`, it is left out of JSON. */
  declare readonly failures: readonly TargetFailure[];

  constructor(dependency: string, failures: readonly TargetFailure[] = []) {
    super(
      'ALL_TARGETS_FAILED',
      HttpStatus.SERVICE_UNAVAILABLE,
      'A dependency is unavailable at every target',
      dependency,
    );
    Object.defineProperty(this, 'failures', { value: failures });
  }
}
