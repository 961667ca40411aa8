import { isResponse } from '../../classify/responses.js';
import type { EventDetail } from '../../core/events.js';
import type { Execution } from '../../core/execution.js';
import type { Failure } from '../../core/outcome.js';
import type { Stage } from '../../core/policy.js';
import { connect, onSubscribe } from '../../core/source.js';
import type { CallerDeadlineEvent, DeadlineEvent } from './deadline.events.js';
import type { DeadlineSettings } from './deadline.options.js';
import { limitStalls } from './stalled-body.js';
import { Watchdog } from './watchdog.js';

export function deadlineStage(settings: DeadlineSettings): Stage {
  const { ms, attemptMs, firstMs, idleMs, minMs = 0 } = settings;
  const bodyIdleMs = idleMs ?? attemptMs ?? ms ?? firstMs;

  function refuseIfLate(execution: Execution): Failure | undefined {
    const { call } = execution;
    const expired = call.bindingLimit;
    const leftMs = expired ? expired.expiresAt - call.now() : Infinity;
    if (leftMs > 0 && leftMs >= minMs) return undefined;
    const left = `${Math.max(0, Math.floor(leftMs))} ms left of a deadline of ${expired?.ms} ms`;
    const error = call.deadlineError(call.method, minMs > 0 ? `${left}, and minMs is ${minMs}` : left);
    return execution.refuse('no-time', error, { expired });
  }

  return {
    operator: (next) =>
      onSubscribe((execution, downstream) => {
        const { call } = execution;
        const refusal = execution.cancellation ?? refuseIfLate(execution);
        if (refusal) return downstream.error(refusal);
        if (ms !== undefined && !call.limit) call.setLimit(ms, 'declared', call.method.timers, call.now());
        call.failOnCancel(downstream);
        connect(next, execution, downstream);
      }),

    wouldRefuse: (execution, delayMs) => (delayMs < execution.remainingMs - minMs ? undefined : 'deadline'),

    // Time may have passed in a backoff or a queue.
    refuseAttempt: (execution) => (execution.call.starting ? undefined : refuseIfLate(execution)),

    // From here, so that time in a queue is not held against the dependency.
    beforeAttempt(attempt): void {
      const { timers } = attempt.call.method;
      if (attemptMs !== undefined) attempt.setLimit(attemptMs, 'declared', timers, attempt.startedAt);
      if ((firstMs ?? idleMs) !== undefined) attempt.idleTimer = new Watchdog(attempt, firstMs, idleMs);
    },

    afterAttempt({ call }, _execution, _failure, value): void {
      if (bodyIdleMs !== undefined && isResponse(value) && !call.method.isShadow)
        limitStalls(value, bodyIdleMs, call.method);
    },

    onTimeout(call, scope): void {
      const limit = scope === call ? 'call' : 'attempt';
      const event: EventDetail<DeadlineEvent> = { type: 'deadline', limit, ms: scope.limit?.ms ?? 0 };
      call.emit(event);
    },

    onCancel(call, { outcome: { expired, kind } }): void {
      if (!expired || expired.source === 'declared' || kind === 'cancelled' || call.method.isShadow) return;
      const event: EventDetail<CallerDeadlineEvent> = { type: 'caller-deadline', ms: expired.ms };
      call.emit(event);
    },
  };
}
