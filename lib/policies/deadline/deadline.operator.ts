import { isResponse } from '../../classify/responses.js';
import {
  DeadlineExceededError,
  type PolicyAttempt,
  type PolicyExecution,
  type PolicyFailure,
  type PolicyLimit,
  type PolicyRun,
  type PolicyStage,
  type PolicyWatcher,
} from '../../core/contract.js';
import type { Timer } from '../../support/timers.js';
import { reportCallback } from '../../support/user-callback.js';
import type { DeadlineEvent } from './deadline.events.js';
import type { DeadlineSettings } from './deadline.options.js';
import { limitStalls } from './stalled-body.js';

type Call = PolicyExecution<unknown>;

export function deadlineStage(settings: DeadlineSettings): PolicyStage {
  const { ms, attemptMs, firstMs, idleMs, minMs = 0, dispose } = settings;
  const bodyIdleMs = idleMs ?? attemptMs ?? ms ?? firstMs;
  const ofCall = limitOf(ms, 'call', 'the call’s deadline');
  const ofAttempt = limitOf(attemptMs, 'attempt', 'the attempt’s deadline');
  const ofFirst = limitOf(firstMs, 'first', 'firstMs');
  const ofIdle = limitOf(idleMs, 'idle', 'idleMs');

  function refuseIfLate(call: Call): PolicyFailure | undefined {
    const expired = call.deadline;
    const leftMs = expired ? expired.expiresAt - call.now() : Infinity;
    if (leftMs > 0 && leftMs >= minMs) return undefined;
    const left = `${Math.max(0, Math.floor(leftMs))} ms left of a deadline of ${expired?.ms} ms`;
    const limit = minMs > 0 ? `${left}, and minMs is ${minMs}` : left;
    return call.refusal(
      'no-time',
      call.explain(() => new DeadlineExceededError(call.dependency), limit),
      { expired },
    );
  }

  function watchBody(value: unknown, run: PolicyRun): void {
    if (typeof value === 'object' && bodyIdleMs !== undefined && isResponse(value))
      run.owner.perform(() => limitStalls(value, bodyIdleMs, run.owner));
  }

  const watcher: PolicyWatcher = {
    // Time may have passed in a backoff or a queue.
    lastCheck: ({ owner }) => refuseIfLate(owner),
    // From here, so that time in a queue is not held against the dependency.
    onAttempt:
      (ofAttempt ?? ofFirst ?? ofIdle) &&
      ((attempt, { owner }): void => {
        if (ofAttempt) owner.setLimit(ofAttempt, attempt);
        if (ofFirst ?? ofIdle) watchSilence(owner, attempt, ofFirst, ofIdle);
      }),
    onValue: watchBody,
    onFailure(failure, run): PolicyFailure {
      if (failure.returned) watchBody(failure.error, run);
      return failure;
    },
  };

  return {
    traits: { limitsTime: (ofCall ?? ofAttempt ?? ofFirst) ? 'always' : ofIdle && 'of-streams' },

    run(call): void {
      const refusal = call.cancellation ?? refuseIfLate(call);
      if (refusal) return call.fail(refusal);
      if (ofCall) call.setLimit(ofCall);
      call.proceed(dispose ? { ...watcher, onLateValue: (value) => release(dispose, call, value) } : watcher);
    },

    wouldRefuse: (call, delayMs) => (delayMs < call.remainingMs - minMs ? undefined : 'deadline'),
  };
}

function limitOf(ms: number | undefined, limit: DeadlineEvent['limit'], name: string): PolicyLimit | undefined {
  if (ms === undefined) return undefined;
  return { ms, name, onExpiry: (call) => call.emit<DeadlineEvent>({ type: 'deadline', limit, ms }) };
}

/** Limits the wait for each of an attempt's values. A limit on the attempt would be passed on as the time for them all. */
function watchSilence(call: Call, attempt: PolicyAttempt, first?: PolicyLimit, idle?: PolicyLimit): void {
  let alarm: Timer | undefined;
  const watch = (limit: PolicyLimit | undefined): void => {
    alarm?.cancel();
    alarm = limit && call.setAlarm(limit, attempt);
  };
  watch(first);
  attempt.watchFlow((isAwaited) => watch(isAwaited ? idle : undefined));
  attempt.whenEnded(() => watch(undefined));
}

function release(dispose: NonNullable<DeadlineSettings['dispose']>, { instance }: Call, value: unknown): void {
  const run = async (): Promise<unknown> => dispose.call(instance, value);
  run().catch((error: unknown) => reportCallback(dispose, 'The deadline’s dispose', error));
}
