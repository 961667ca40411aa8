import { isAttempt } from '../core/attempt.js';
import type { Gap, TargetKind } from '../core/coverage.js';
import type { Runtime } from '../core/runtime.js';
import { Scope } from '../core/scope.js';
import { activeScope, scopeStorage } from '../core/storage.js';
import { reportCallback } from '../support/user-callback.js';
import { openApplications } from './applications.js';

/** How a source names what it calls. It is asked only about a call that lacks protection. */
export interface Callee<Client, Sent> {
  readonly kind: TargetKind;
  /** `undefined` for what this application does not count, such as a client's housekeeping. */
  targetOf(client: Client, sent: Sent, runtime: Runtime, scope: Scope | undefined): string | undefined;
}

/** Runs work in one caller's context, as from `bindToSender`. */
export type Caller = (work: () => unknown) => unknown;

/** It is never live, so to all but `noteCall` the work inside it has no context. */
class StandIn extends Scope {
  constructor(public callers: readonly Caller[] | undefined) {
    super();
  }

  override get live(): boolean {
    return false;
  }

  get kind(): 'marker' {
    return 'marker';
  }
}

/** Each source says so once for each call that its client is given, whether or not the code has a sender. */
export function noteCall<Client, Sent>(callee: Callee<Client, Sent>, client: Client, sent: Sent): void {
  const scope = activeScope();
  const gap = gapIn(scope);
  if (!gap) return;
  // A context that has ended still tells whose work this is.
  const context = scope ?? scopeStorage.getStore();
  const callers = (context as Partial<StandIn> | undefined)?.callers;
  if (callers) return noteForEach(callers, callee, client, sent);
  try {
    for (const runtime of context?.runtime ? [context.runtime] : openApplications()) {
      if (runtime.coverage.isClosed || (!runtime.drivers && callee.kind !== 'origin')) continue;
      const target = callee.targetOf(client, sent, runtime, scope);
      if (target !== undefined) runtime.coverage.add(callee.kind, target, gap);
    }
  } catch (error) {
    reportCallback(callee, 'Counting an unprotected call', error);
  }
}

function noteForEach<Client, Sent>(
  callers: readonly Caller[],
  callee: Callee<Client, Sent>,
  client: Client,
  sent: Sent,
): void {
  for (const asCaller of callers) asCaller(() => noteCall(callee, client, sent));
}

function gapIn(scope: Scope | undefined): Gap | undefined {
  if (!scope?.closest(isInCall)) return 'outside';
  return scope.closest(hasOwnLimit) ? undefined : 'noDeadline';
}

/** A policy's callback runs in the call, and in none of its attempts. */
const isInCall = ({ kind }: Scope): boolean => kind === 'attempt' || kind === 'call';

/** The method's traits also know of a limit that is not being enforced, or that is only on its silence. */
function hasOwnLimit(scope: Scope): boolean {
  if (scope.limit && scope.limit.source !== 'caller') return true;
  const limits = isAttempt(scope) ? scope.call.method.traits.limitsTime : undefined;
  return limits === 'always' || (limits === 'of-streams' && isAttempt(scope) && scope.isStream);
}

/** Runs work outside every call. Until it settles, what it sends counts as a call of each of the callers. */
export async function onBehalfOf<Result>(
  callers: readonly Caller[],
  work: () => Result | PromiseLike<Result>,
): Promise<Result> {
  const standIn = new StandIn(callers);
  try {
    // A lazy thenable starts its work in `then`, which must happen inside the context.
    return await scopeStorage.run(standIn, async () => await work());
  } finally {
    // A socket or a timer that the work has opened keeps the context.
    standIn.callers = undefined;
  }
}

/**
 * Runs work outside every call, and leaves what it sends out of `describe().unprotected` until it settles. The protected
 * calls that it makes, and the requests that it causes the application to handle, are still judged.
 */
export function uncounted<Result>(work: () => Result | PromiseLike<Result>): Promise<Result> {
  return onBehalfOf([], work);
}
