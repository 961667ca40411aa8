import { isAttempt } from '../core/attempt.js';
import type { Call } from '../core/call.js';
import type { Scope } from '../core/scope.js';
import { reportCallback } from '../support/user-callback.js';
import { knownLedger } from './ledger.js';

/** Whether the call was made inside a transaction that someone else began, and will end. */
export function isInsideTransaction(call: Call): boolean {
  if (call.closest(ownsTransaction) || knownLedger(call)?.hasJoinedTransaction) return true;
  if (call.nearby().some((scope) => knownLedger(scope)?.transactions?.size)) return true;
  return call.resume(() => call.method.runtime.transactionProbes.some(saysSo));
}

function ownsTransaction(scope: Scope): boolean {
  return isAttempt(scope) && scope.working && scope.call.method.traits.transaction === true;
}

/** A probe that cannot answer is taken to say yes, which repeats nothing and abandons nothing. */
function saysSo(probe: () => unknown): boolean {
  try {
    return Boolean(probe());
  } catch (error) {
    reportCallback(probe, 'inTransaction', error);
    return true;
  }
}
