import { type Attempt, isAttempt } from '../core/attempt.js';
import { Failure } from '../core/outcome.js';
import type { Scope } from '../core/scope.js';
import { processWide } from '../support/process-wide.js';
import { ledgerOf } from './ledger.js';
import { scopesWrittenIn } from './writes.js';

// Some retries turn out to be unsafe only once they reach the request. These guards stop such a retry
// before it sends, and the caller gets the failure of the attempt before it.

const spentBodies = processWide('spent bodies', () => new WeakSet<object>());

/** A stream or a `Request` that was made outside the method can be sent only once. */
export function guardOneShotBody(scope: Scope, body: object): void {
  const attempts = scope.nearby().filter(isRepeatable);
  const repeat = spentBodies.has(body) && attempts.find(({ number }) => number > 1);
  if (repeat)
    stopRetry(repeat, 'its request body was used up by the attempt before. Create the body inside the method.');
  spentBodies.add(body);
  for (const attempt of attempts) ledgerOf(attempt).retryMayBeStopped = true;
}

/**
 * A key that the method or an SDK makes up afresh on each attempt protects nothing.
 * Gives the function that forgets the key, for when its request is turned away.
 */
export function guardUserKey(scope: Scope, route: string, key: string): () => void {
  const firstUses: Map<string, number>[] = [];
  for (const attempt of scope.nearby().filter(mayHarmTwice)) {
    const byRoute = (ledgerOf(attempt.call).userKeys ??= new Map<string, Map<string, number>>());
    const sent = byRoute.get(route) ?? new Map<string, number>();
    if (!sent.has(key)) {
      if (attempt.number > 1 && [...sent.values()].some((lastAttempt) => lastAttempt < attempt.number)) {
        stopRetry(
          attempt,
          'its Idempotency-Key changed between attempts. Send currentCall().idempotencyKey, or one of your own that is stable.',
        );
      }
      firstUses.push(sent);
    }
    byRoute.set(route, sent.set(key, attempt.number));
    ledgerOf(attempt).retryMayBeStopped = true;
  }
  return () => firstUses.forEach((sent) => sent.delete(key));
}

/** A branch of a failed attempt must not make a write that the retry makes too. */
export function guardStraggler(scope: Scope): void {
  const { near, distant } = scopesWrittenIn(scope, 'none');
  const superseded = [...near, ...distant].filter(mayHarmTwice).find((attempt) => attempt.superseded);
  if (!superseded) return;
  throw new Error(
    `${superseded.call.method.label}: a write without an idempotency key was not sent, because the attempt that began it has failed and is being retried. Set idempotencyKey, or start background work with detached().`,
  );
}

function isRepeatable(scope: Scope): scope is Attempt {
  return isAttempt(scope) && scope.call.method.traits.repeats === true;
}

export function mayHarmTwice(scope: Scope): scope is Attempt {
  return isRepeatable(scope) && !scope.call.method.traits.idempotent;
}

export function stopRetry(attempt: Attempt, reason: string): never {
  const { method } = attempt.call;
  const error = new Error(`${method.label} was not retried: ${reason}`);
  method.warnOnce(reason, `was not retried: ${reason}`);
  attempt.cancel(new Failure(error, { kind: 'local' }));
  throw error;
}
