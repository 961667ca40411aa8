import {
  type CallEventSource,
  type PolicyExecution,
  type PolicyFailure,
  type PolicyStage,
  type PolicyWatcher,
} from '../../core/contract.js';
import { askWhether } from '../../support/user-callback.js';
import type { FallbackHandler, FallbackSettings } from './fallback.options.js';
import { asFallbackOf, isInOwnFallback } from './nesting.js';

/** The fallback is about to run. */
export interface FallbackEvent extends CallEventSource {
  readonly type: 'fallback';
  readonly error: unknown;
}

/** The fallback would have covered the failure, but a write may have taken effect or a transaction been undone. */
export interface FallbackWithheldEvent extends CallEventSource {
  readonly type: 'fallback-withheld';
  readonly reason: 'unkeyed-write' | 'keyed-write' | 'transaction';
  readonly error: unknown;
}

export function fallbackStage({ when, handler }: FallbackSettings): PolicyStage {
  function covers(failure: PolicyFailure, call: PolicyExecution<unknown>): boolean {
    const { error, outcome } = failure;
    if (outcome.kind === 'cancelled' || call.isAbandoned || isInOwnFallback(call)) return false;
    const isChosen = when && askWhether('The fallback’s when', when, error, call.instance);
    if (!(isChosen ?? call.isOutage(failure))) return false;
    const reason = call.objectionToSubstitute(failure, isChosen);
    if (reason) call.emit<FallbackWithheldEvent>({ type: 'fallback-withheld', reason, error });
    return !reason;
  }

  function answer({ instance, args }: PolicyExecution<unknown>, error: unknown): unknown {
    const method = typeof handler === 'function' ? handler : (instance as Record<PropertyKey, unknown>)[handler];
    return (method as FallbackHandler).call(instance, error, ...args);
  }

  const watcher: PolicyWatcher = {
    // Its own choice of errors may leave a refusal out.
    canGoElsewhere: () => !when,

    onFailure(failure, run): PolicyFailure {
      const { owner: call } = run;
      if (!covers(failure, call)) return failure;
      run.takeOver();
      call.resume(() => {
        call.emit<FallbackEvent>({ type: 'fallback', error: failure.error });
        call.reply(
          asFallbackOf(
            call,
            call.substitute('fallback', () => answer(call, failure.error), failure),
          ),
        );
      });
      return failure;
    },
  };
  return { run: (call) => void call.proceed(watcher) };
}
