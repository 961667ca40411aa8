import type { Reading } from '../classify/reading.js';
import { bodyOf, discardBody, discardStream } from '../classify/responses.js';
import { isAttempt } from '../core/attempt.js';
import type { Failure, Outcome } from '../core/outcome.js';
import type { Scope } from '../core/scope.js';
import type { NameTally } from '../support/name-tally.js';
import { isShape, type Shape } from '../support/shapes.js';
import type { SentPayload } from './payloads.js';
import type { SentRequest } from './sent-request.js';
import type { SpareKey } from './spare-keys.js';
import type { KeyUse } from './writes.js';

/** How many failed responses a scope remembers, so that a retry can free their connections. */
const MAX_UNREAD = 16;

/** What a scope's work did to the outside world: the facts that decide whether it may be repeated. */
export class Ledger {
  /** Writes, keyed or not, that may have taken effect. */
  writes = 0;
  /** Writes without a key that were not turned away. */
  unkeyedWrites = 0;
  /** A write was made too far below for its fate to be followed. */
  hasDistantWrite = false;

  lastWrite: string | undefined = undefined;
  transactions: Set<object> | undefined = undefined;
  hasJoinedTransaction = false;

  /** The request that began last, here or in a nested call. */
  lastRequest: SentRequest | undefined = undefined;
  /** The one that failed last, unless another has begun since. */
  failedRequest: SentRequest | undefined = undefined;
  /** Those that are waiting for their response. */
  pending: Set<SentRequest> | undefined = undefined;
  /** How many have had their answer. */
  answers = 0;
  /** One of its own requests that showed the dependency to be failing, and has not been made again with success. */
  unrecoveredRequest: SentRequest | undefined = undefined;
  /** A request was answered after the work had been cancelled, so the body went on. */
  outlivedCancellation = false;
  /** The route of the last write, without its ids. */
  lastWriteShape: string | undefined = undefined;
  /** The requests that an adapter is about to send, and the wire has not shown yet. */
  announced: SentRequest[] | undefined = undefined;
  /** The last failure of a nested call or a request, which the method may have caught. */
  lastFailure: Outcome | undefined = undefined;

  /** The key of a context, or the result of a call's key function. */
  ownKey: string | undefined = undefined;
  /** What a call's keys, and those of its nested calls, are derived from. */
  seed: string | undefined = undefined;
  occurrences: NameTally | undefined = undefined;
  spareKeys: SpareKey[] | undefined = undefined;
  /** The body read its key, to send it by some means of its own. */
  keyRead = false;
  /** The route that took the key after it was read, or `true` while none has. */
  keyRoute: string | true | undefined = undefined;
  /** The keys that a retry is sure to send again. */
  stableKeys: Map<string, KeyUse> | undefined = undefined;

  /** A guard may stop the retry before it sends, so this attempt's failing response is kept unread for the caller. */
  retryMayBeStopped = false;
  /** In a call's ledger: one of its attempts ended with its outcome unknown, and may still be running. */
  hasDoubt = false;
  /** In a call's ledger, for each route: the keys that the user set, and the attempt that last sent each. */
  userKeys: Map<string, Map<string, number>> | undefined = undefined;
  /** In a call's ledger: what went out under each key. */
  payloads: Map<string, SentPayload> | undefined = undefined;

  private outcomes: WeakMap<object, Reading> | undefined = undefined;
  // Weak, since an idle socket may keep the ledger of a call that ended long ago.
  private unread: WeakRef<object>[] | undefined = undefined;

  get requestsBegun(): number {
    return this.answers + (this.pending?.size ?? 0);
  }

  /** Remembers what an error or a failing response means, for when the method throws or returns it. */
  remember(subject: unknown, outcome: Reading): void {
    this.lastFailure = outcome;
    if (!isShape(subject)) return;
    (this.outcomes ??= new WeakMap()).set(subject, outcome);
    const body = outcome.status === undefined ? undefined : bodyOf(subject);
    if (body && (this.unread ??= []).push(new WeakRef(body)) > MAX_UNREAD) this.unread.shift();
  }

  /** A gRPC error is a copy of its status, and shares only its metadata. */
  recall(error: Shape): Reading | undefined {
    return this.outcomes?.get(error) ?? this.outcomes?.get(error.metadata as object);
  }

  discardResponses(): void {
    for (const body of this.unread?.splice(0) ?? []) discardStream(body.deref());
  }
}

export function ledgerOf(scope: Scope): Ledger {
  return (scope.ledger ??= new Ledger()) as Ledger;
}

/** `undefined` until the work does something worth recording. */
export function knownLedger(scope: Scope | undefined): Ledger | undefined {
  return scope?.ledger as Ledger | undefined;
}

/** Frees the connections of an attempt whose failure no one will get. */
export function discardFailure(error: unknown, attempt: Scope | undefined): void {
  discardBody(error);
  knownLedger(attempt)?.discardResponses();
}

/** Records a failure that a nested call or an adapter hands to a scope's code. */
export function noteFailure(scope: Scope, failure: Failure): void {
  ledgerOf(scope).remember(failure.error, failure.outcome);
  scope.onFailure(failure);
  // A context inside an attempt hands the failure on to the same body.
  const owner = ownerOf(scope);
  if (owner !== scope && scope.kind === 'context') ledgerOf(owner).remember(failure.error, failure.outcome);
}

/** The attempt whose body the scope's code belongs to, or else the scope itself. */
export function ownerOf(scope: Scope): Scope {
  return scope.closest(isAttempt) ?? scope;
}
