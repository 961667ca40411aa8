import { noop } from 'rxjs';
import * as z from 'zod/mini';
import { ContextScope } from '../core/context-scope.js';
import { PRIORITIES, type PriorityLevel, toPriority } from '../core/priority.js';
import type { Entered } from '../core/results/value-kind.js';
import { kindOfValue } from '../core/results/value-kinds.js';
import { activeScope, scopeStorage } from '../core/storage.js';
import { linger, setOwnKey, toKey } from '../effects/index.js';
import { MAX_DELAY_MS, systemClock } from '../support/clock.js';
import {
  asyncCallback,
  durationThat,
  flag,
  type Flag,
  type Numeric,
  optionsOf,
  parseOptions,
  wholeNumber,
  withShorthand,
} from '../support/options.js';
import { Timers } from '../support/timers.js';
import { cancelOnAbort } from './signal-watch.js';

/** What is known of work that did not arrive as a request, such as a queue job. */
export interface CallContextOptions {
  /** Milliseconds for all the protected calls inside. At 0 or less they are refused. Default: no limit. */
  timeoutMs?: Numeric;
  /** The delivery's number, from 1. Above 1, nothing inside retries. Default 1. */
  attempt?: Numeric;
  /** Cancels the protected calls inside, which reject with its reason. */
  signal?: AbortSignal;
  /** What the keys of the calls inside are derived from, so that they are the same on a redelivery. */
  idempotencyKey?: string | number;
  /** The calls inside wait for a slot, a permit, the budget or a closed circuit, until `timeoutMs` or `signal`. Default false. */
  wait?: Flag;
  /** Orders the calls inside in every queue, here and in the next service. Default: inherited, or `'background'` with `wait`. */
  priority?: PriorityLevel;
  /** What the calls inside inherit, such as a tenant. Policies and `currentCall()` read it as `values`. */
  values?: Readonly<Record<string, unknown>>;
}

/** @internal */
export const contextFields = {
  timeoutMs: withShorthand(
    (ms) => (ms === Infinity ? undefined : ms),
    z.optional(durationThat(`at most ${MAX_DELAY_MS}`, (ms) => ms <= MAX_DELAY_MS)),
  ),
  attempt: wholeNumber(1, Number.MAX_SAFE_INTEGER),
  signal: z.instanceof(AbortSignal, { error: 'an AbortSignal' }),
  idempotencyKey: z.unknown(),
  wait: flag,
  priority: withShorthand((given) => toPriority(given) ?? given, z.enum(PRIORITIES, `one of ${PRIORITIES.join(', ')}`)),
  values: z.record(z.string(), z.unknown(), 'an object'),
};
const schema = optionsOf(contextFields);
const workSchema = asyncCallback();

/**
 * Runs `work` in a context of its own, which lasts until its Promise settles or its Observable ends.
 * Inside another call it can only shorten that call's deadline.
 */
export function withCallContext<Result>(options: CallContextOptions, work: () => Result): Result {
  const given = parseOptions(schema, options, 'withCallContext');
  if (typeof work !== 'function') parseOptions(workSchema, work, 'withCallContext, after its options');
  const { timeoutMs, attempt = 1, signal, idempotencyKey, wait, priority = wait ? 'background' : undefined } = given;
  const own = { ...(wait !== undefined && { wait }), ...(priority && { priority }) };
  const values = (wait ?? priority) === undefined ? given.values : { ...given.values, ...own };
  const key = idempotencyKey === undefined ? undefined : toKey(idempotencyKey, 'withCallContext');

  return runEntered(work, () => {
    const scope = new ContextScope(attempt);
    setOwnKey(scope, key);
    if (values) scope.values = values;
    scope.open(activeScope());
    const stopWatching = signal && cancelOnAbort(scope, signal);
    if (timeoutMs !== undefined) scope.setLimit(timeoutMs, 'context', new Timers(systemClock), systemClock.now());
    return {
      scope,
      fail: () => linger(scope),
      leave: (): void => {
        stopWatching?.();
        scope.end();
      },
    };
  });
}

/** Runs background work outside the current call: free of its deadline, its cancellation and its attempt number. */
export function detached<Result>(work: () => Result): Result {
  return runEntered(work, () => ({ scope: undefined, fail: noop, leave: noop }));
}

function runEntered<Result>(work: () => Result, enter: () => Entered): Result {
  const entered = enter();
  try {
    // A lazy thenable starts its work in `then`, which must happen inside the context.
    return scopeStorage.run(entered.scope, () => {
      const result = work();
      return kindOfValue(result).keepContext(result, entered, enter) as Result;
    });
  } catch (error) {
    entered.fail();
    entered.leave();
    throw error;
  }
}
