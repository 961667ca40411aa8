import { type Attempt, isAttempt } from '../core/attempt.js';
import type { Scope } from '../core/scope.js';
import { activeScope, scopeStorage } from '../core/storage.js';
import { type Effect, type EffectSpec, Entry, identityOf, type KeyUse, knownLog, nameOf, reachOf } from './log.js';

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

/** The outermost work that a sender is part of, such as its request. */
export function rootOf(sender: Sender): Sender {
  return sender.nearby().at(-1) as Sender;
}

/**
 * The error to fail a retry's write with, unsent, because a branch of an earlier attempt has made its like since. The
 * branch's own write is never refused: a timer or a socket keeps its context, so it may be anyone's.
 */
export function refusalOfWrite(sender: Sender, spec: EffectSpec, key: KeyUse = 'none'): Error | undefined {
  if (sender.highestAttempt === 1) return undefined;
  // A retry that has written already is let finish, since stopping it would leave its work half done.
  const isAtStart = (attempt: Attempt): boolean =>
    attempt.working && !attempt.superseded && !knownLog(attempt)?.writes.count;
  const retry = unkeyedReach(sender, key)
    .filter(isAttempt)
    .find((attempt) => isAtStart(attempt) && knownLog(attempt.call)?.lateWrites?.delete(identityOf(spec)));
  if (!retry) return undefined;
  return new Error(
    `${retry.call.method.label}: a write (${nameOf(spec)}) was not sent, because a branch of the attempt before has made its like. Wait for every branch, as with Promise.allSettled.`,
  );
}

/** The same for an adapter's request that is itself left over from work which a repeat has replaced. */
export function refusalOfLeftover(sender: Sender, key: KeyUse): Error | undefined {
  const replaced = unkeyedReach(sender, key).find((scope) => knownLog(scope)?.onLateWrite);
  if (!replaced) return undefined;
  const place = isAttempt(replaced) ? replaced.call.method.label : '@Idempotent';
  return new Error(
    `${place}: a write without an idempotency key was not sent, because the work that began it has failed and is being repeated. Start background work with detached().`,
  );
}

function unkeyedReach(sender: Sender, key: KeyUse): Scope[] {
  const { near, keyedFrom } = reachOf(sender, key);
  return near.slice(0, keyedFrom);
}

/** Aborts when the sender's protected call is cancelled. `undefined` unless the application lets statements be cancelled. */
export function cancelSignalOf(sender: Sender): AbortSignal | undefined {
  const attempt = sender.closest(isAttempt);
  return attempt?.call.method.isEnforced && attempt.runtime?.cancelStatements ? attempt.signal : undefined;
}

/**
 * Says that the running code is about to make a write that the library cannot see, such as a mail or a file. From then
 * on its call is not repeated, and its `@Idempotent` key is not released. `what` names it in the log.
 * It throws in a retry, if a branch of the attempt before has made that write since.
 */
export function markWrite(what = ''): void {
  const scope = activeScope();
  if (!scope) return;
  const spec = { write: true, action: 'markWrite', target: String(what) };
  const refusal = refusalOfWrite(scope, spec);
  if (refusal) throw refusal;
  new Entry(scope, spec);
}
