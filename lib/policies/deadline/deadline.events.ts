import type { CallEventSource } from '../../core/events.js';

/** The method's own `ms`, `attemptMs`, `firstMs` or `idleMs` ran out. */
export interface DeadlineEvent extends CallEventSource {
  readonly type: 'deadline';
  readonly limit: 'call' | 'attempt' | 'first' | 'idle';
  readonly ms: number;
}

/** The deadline of the request, or of the `withCallContext`, that the call runs in ran out. */
export interface CallerDeadlineEvent extends CallEventSource {
  readonly type: 'caller-deadline';
  readonly ms: number;
}
