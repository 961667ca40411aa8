import { figure } from './phrases.js';

/** The library's codes for why it refused, withheld or moved something. */
const REASONS = new Map(
  Object.entries({
    'circuit-open': 'circuit open',
    'bulkhead-full': 'bulkhead full',
    'rate-limited': 'rate limit reached',
    'too-many-waiting': 'too many calls waiting',
    'shutting-down': 'shutting down',
    'no-time': 'too little time left',
    'own-policy': 'a policy of your own',
    pushback: 'told not to retry',
    attempts: 'no attempts left',
    'unkeyed-write': 'a write with no key may have been done',
    'keyed-write': 'a write may have been done',
    'not-idempotent': 'not known to be safe to repeat',
    'spent-argument': 'a stream among its arguments was read',
    transaction: 'part of a transaction',
    'crossed-context': 'its requests ran in other calls’ contexts',
    'still-running': 'the last attempt is still running',
    'outer-retry': 'already part of a retry',
    deadline: 'too little time left',
    'retry-after': 'asked to wait too long',
    'failure-rate': 'too many calls are failing',
    budget: 'retry budget spent',
  }),
);

/** The kinds in a snapshot's `recent` that are not refusals. */
const DEEDS = new Map(
  Object.entries({
    timeout: 'timed out',
    'caller-timeout': 'cut off by their callers',
    stale: 'given a stale value',
    retry: 'retried',
    hedge: 'hedged',
    fallback: 'given a fallback',
    failover: 'moved to another target',
    'no-budget': 'denied a retry',
  }),
);
const HARMLESS = new Set(['retry', 'hedge', 'failover']);

/** One that a user's policy made up stays as it is. */
export const reasonOf = (code: string): string => REASONS.get(code) ?? code;

/** The words of an event end in its code, if it has one. */
export const explainEvent = (text: string): string => text.replace(/(?<=: )[a-z-]+$/, reasonOf);

export const isLoss = (kind: string): boolean => !HARMLESS.has(kind);

/** What was done to calls of this kind, with their number if it is given. */
export function deedOf(kind: string, count?: number): string {
  const deed = DEEDS.get(kind) ?? `refused (${reasonOf(kind)})`;
  return count === undefined ? deed : `${figure(count)} ${deed}`;
}
