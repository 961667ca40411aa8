import { isAttempt } from '../core/attempt.js';
import type { Scope } from '../core/scope.js';
import { activeScope, scopeStorage } from '../core/storage.js';
import { type Effect, type EffectSpec, Entry, type KeyUse, knownLog, reachOf } from './log.js';

/** The work that an effect belongs to: an attempt, a job or an incoming request. A source only hands it back. */
export type Sender = Scope;

export const UNWATCHED: Effect = { end: () => undefined };

/** Whose code is running, or `undefined` if no one needs to hear from a driver. */
export function currentSender(): Sender | undefined {
  const scope = activeScope();
  return scope?.runtime?.drivers === false ? undefined : scope;
}

/** Makes a callback that a pool or a queue will run belong to the code that is running now, or to no one. */
export function bindToSender<Args extends unknown[], Result>(
  callback: (...args: Args) => Result,
): (...args: Args) => Result {
  const scope = scopeStorage.getStore();
  return function (this: unknown, ...args): Result {
    return scopeStorage.run(scope, () => callback.apply(this, args));
  };
}

export function beginEffect(sender: Sender, spec: EffectSpec): Effect {
  // An incoming request needs to know only of writes, so as not to tell its caller that nothing was done.
  return spec.write || sender.kind !== 'request' ? new Entry(sender, spec).begin() : UNWATCHED;
}

/** The error to fail a write with, unsent, because something else has taken the place of the work that it is left over from. */
export function refusalOfWrite(sender: Sender, key: KeyUse = 'none'): Error | undefined {
  const { near, keyedFrom } = reachOf(sender, key);
  const repeated = near.find((scope, index) => index < keyedFrom && knownLog(scope)?.isReplaced);
  if (!repeated) return undefined;
  const place = isAttempt(repeated) ? repeated.call.method.label : '@Idempotent';
  return new Error(
    `${place}: a write without an idempotency key was not sent, because the work that began it has failed, and a repeat or a fallback has taken its place. Start background work with detached().`,
  );
}

/** Aborts when the sender's protected call is cancelled. `undefined` unless the application lets statements be cancelled. */
export function cancelSignalOf(sender: Sender): AbortSignal | undefined {
  const attempt = sender.closest(isAttempt);
  return attempt?.call.method.isEnforced && attempt.runtime?.cancelStatements ? attempt.signal : undefined;
}

/**
 * Says that the running code is about to make a write that the library cannot see, such as a mail or a file. From then
 * on its call is not repeated, and its `@Idempotent` key is not released. `what` names it in the log.
 * It throws if the code is left over from an attempt that is being retried.
 */
export function markWrite(what = ''): void {
  const scope = activeScope();
  if (!scope) return;
  const refusal = refusalOfWrite(scope);
  if (refusal) throw refusal;
  new Entry(scope, { write: true, action: 'markWrite', target: String(what) });
}
