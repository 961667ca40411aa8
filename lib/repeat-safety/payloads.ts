import { type Attempt, isAttempt } from '../core/attempt.js';
import type { Scope } from '../core/scope.js';
import { processWide } from '../support/process-wide.js';
import { sha256 } from '../support/sha256.js';
import { setBounded } from './bounded.js';
import { CROSSING_REMEDY, endedAttempt, isKnownToCross } from './crossing.js';
import { historyOf } from './history.js';
import { knownLedger, ledgerOf } from './ledger.js';
import { mayHarmTwice, stopRetry } from './repeat-guard.js';
import { type RequestLine, targetOf } from './sent-request.js';

// A key protects a write only if the two stay together: one key never goes out with two payloads,
// and a payload that is being retried never goes out under a second key.

/** A keyed write that a retry would have to send again. */
export interface SentPayload {
  readonly target: string;
  readonly key: string;
  readonly digest: string;
  /** How many requests of its attempt had ended when it was sent. */
  readonly answersBefore: number;
}

/** A request's address and body. A body that cannot be read in advance is left out. */
export interface Payload {
  readonly url: string;
  /** `null` if it has none, and `undefined` if that is not known. */
  readonly body: unknown;
}

/** For each target, the retries under way that have yet to send their payload again. */
const owed = processWide('owed payloads', () => new Map<string, Map<SentPayload, Attempt>>());

/** The key that each recent payload had, or `SHARED` for one that different operations have in common. */
const recentKeys = new Map<string, string | typeof SHARED>();
const SHARED = Symbol('shared');

export function isAnyPayloadOwed(): boolean {
  return owed.size > 0;
}

/** From the start of a retry, its earlier writes may go out only under the keys that they had. */
export function expectPayloads(retry: Attempt): void {
  const payloads = [...(knownLedger(retry.call)?.payloads?.values() ?? [])];
  for (const payload of payloads) owed.set(payload.target, (owed.get(payload.target) ?? new Map()).set(payload, retry));
  if (payloads.length > 0) retry.whenEnded(() => payloads.forEach(settle));
}

/**
 * Throws if this write must not be sent. Otherwise it remembers the pair, and gives the function that forgets it
 * again, for when the write is turned away.
 */
export function guardPayload(
  scope: Scope | undefined,
  line: RequestLine,
  payload: Payload,
  key: string | undefined,
): (() => void) | undefined {
  const target = targetOf(line);
  const attempts = scope?.nearby().filter(isAttempt) ?? [];
  const repeatable = key === undefined ? [] : attempts.filter(mayHarmTwice);
  if (repeatable.length === 0 && !owed.has(target)) return undefined;
  const digest = digestOf(payload);
  refuseIfOwed(target, digest, key, attempts);
  if (key === undefined) return undefined;
  const isShared = !isReadable(payload.body) || (recentKeys.get(digest) ?? key) !== key;
  setBounded(recentKeys, digest, isShared ? SHARED : key);

  const id = `${target} ${key}`;
  const added: Map<string, SentPayload>[] = [];
  for (const attempt of repeatable) {
    const sent = (ledgerOf(attempt.call).payloads ??= new Map<string, SentPayload>());
    const earlier = sent.get(id);
    if (earlier && earlier.digest !== digest) stopRetry(attempt, CHANGED_PAYLOAD);
    ledgerOf(attempt).retryMayBeStopped = true;
    if (earlier) settle(earlier);
    else {
      setBounded(sent, id, { target, key, digest, answersBefore: ledgerOf(attempt).answers });
      added.push(sent);
    }
  }
  return () => added.forEach((sent) => sent.delete(id));
}

const CHANGED_PAYLOAD =
  'its Idempotency-Key would have gone out with a different payload. Work out what changes, such as a timestamp, before the method, and pass it in.';

function refuseIfOwed(target: string, digest: string, key: string | undefined, senders: Attempt[]): void {
  const debts = [...(owed.get(target) ?? [])];
  if (debts.some(([payload]) => payload.key === key && payload.digest === digest)) return;
  const ended = endedAttempt();
  for (const [payload, retry] of debts) {
    if (isBusyBefore(payload, retry)) continue;
    const isStray =
      ended && (ended.call.method === retry.call.method || isKnownToCross(retry) || payload.digest === digest);
    if (!isStray && (payload.digest !== digest || isAnotherOperation(senders, retry, digest))) continue;
    if (isStray) historyOf(retry).crossedAt = retry.call.now();
    retry.call.method.warnOnce('crossed-context', `was not retried: ${CROSSING_REMEDY}`);
    throw new Error(
      `A write was not sent, because it may be the retry of ${retry.call.method.label} under another idempotency key. ${CROSSING_REMEDY}`,
    );
  }
}

/** A retry that is waiting on an earlier request of its own has not come to this write. */
function isBusyBefore(payload: SentPayload, retry: Attempt): boolean {
  const ledger = knownLedger(retry);
  return Boolean(ledger?.pending?.size) && (ledger?.answers ?? 0) < payload.answersBefore && !isKnownToCross(retry);
}

/** Whether a live sender of an owed payload has one of its own that happens to be equal. */
function isAnotherOperation(senders: Attempt[], retry: Attempt, digest: string): boolean {
  if (senders.includes(retry)) return true;
  if (isKnownToCross(retry)) return false;
  // A limiter runs another call's work in a context only after some work of that context has ended.
  const [sender, outer] = senders;
  const isFresh = sender && !sender.call.leftBehind && ![sender, outer].some((one) => knownLedger(one)?.answers);
  return isFresh || recentKeys.get(digest) === SHARED;
}

function settle(payload: SentPayload): void {
  const debts = owed.get(payload.target);
  if (debts?.delete(payload) && debts.size === 0) owed.delete(payload.target);
}

/** What tells the payload from any other, or `undefined` if its body cannot be read in advance. */
export function contentOf(payload: Payload): string | undefined {
  return payload.body === null || isReadable(payload.body) ? digestOf(payload) : undefined;
}

function isReadable(body: unknown): boolean {
  return typeof body === 'string' || body instanceof URLSearchParams || ArrayBuffer.isView(body);
}

function digestOf({ url, body }: Payload): string {
  const bytes = ArrayBuffer.isView(body) && new Uint8Array(body.buffer, body.byteOffset, body.byteLength);
  return sha256(url) + sha256(bytes || (isReadable(body) ? String(body) : ''));
}
