import { isInDoubt, wasTurnedAway } from '../classify/outcomes.js';
import type { Reading } from '../classify/reading.js';
import { isAttempt } from '../core/attempt.js';
import { isAttemptOrContext } from '../core/context-scope.js';
import { Failure, type KnownRequest, type Outcome } from '../core/outcome.js';
import type { Scope } from '../core/scope.js';
import { systemClock } from '../support/clock.js';
import { noteWrite } from './crossing.js';
import { historyOf } from './history.js';
import { type Ledger, ledgerOf, noteFailure, ownerOf } from './ledger.js';
import { type KeyUse, Write } from './writes.js';

// Taken now, since a fake clock would never end the turn.
const { setImmediate } = globalThis;

/** What tells one request from another before it has an answer. */
export interface RequestLine {
  readonly verb: string;
  readonly origin: string;
  readonly path: string;
  readonly idempotent: boolean;
}

export function routeOf({ verb, path }: RequestLine): string {
  return `${verb} ${path}`;
}

export function targetOf(line: RequestLine): string {
  return `${line.origin} ${routeOf(line)}`;
}

/** What only the client that sends a request can tell. */
export interface Progress {
  /** Whether it has sent all of the body that it was given, and is waiting for more. */
  isWaitingForBody(): boolean;
  /** Whether the body of its response is still to come. */
  isReceiving(): boolean;
}

/** One request made inside a scope, as the wire or an adapter reports it. Each redirect and resend is another. */
export class SentRequest implements KnownRequest {
  readonly keyed: boolean;
  /** The attempt whose body made it, or else its scope. */
  readonly owner: Scope;
  /** How many requests of its owner had ended when it began. */
  readonly answersBefore: number;
  /** An adapter sent it, and so guards the writes that follow it. */
  isAdapted = false;
  /** The wire has shown it, and so will say how it ends. */
  isOnWire = false;
  /** When its head left. */
  sentAt: number | undefined = undefined;
  /** When its successful response began. */
  answeredAt: number | undefined = undefined;
  /** Why it failed. */
  outcome: Reading | undefined = undefined;
  /** It failed in this turn of the event loop, so an error thrown now comes from it. */
  justFailed = false;
  /** Those of its response, for `readHeader`. */
  headers: unknown = undefined;
  progress: Progress | undefined = undefined;
  /** The `Idempotency-Key` that it was announced with. */
  key: string | undefined = undefined;
  /** For a sender that does not hear how it ends. */
  onFailure: ((outcome: Reading) => void) | undefined = undefined;

  private readonly ledgers: Ledger[];
  private readonly write: Write | undefined;

  constructor(
    readonly scope: Scope,
    readonly line: RequestLine,
    key: KeyUse,
  ) {
    this.keyed = key !== 'none';
    this.owner = ownerOf(scope);
    this.answersBefore = ledgerOf(this.owner).answers;
    this.write = line.idempotent ? undefined : new Write(scope, key);
    this.ledgers = scope.nearby().filter(isAttemptOrContext).map(ledgerOf);
    if (isAttempt(this.owner)) historyOf(this.owner).origin = line.origin;
    if (!line.idempotent) noteWrite(scope, line);
  }

  get idempotent(): boolean {
    return this.line.idempotent;
  }

  /** Marks it as pending. The caller must go on to report how it ends. */
  begin(): this {
    for (const ledger of this.ledgers) {
      ledger.lastRequest = this;
      ledger.failedRequest = undefined;
      (ledger.pending ??= new Set()).add(this);
    }
    return this;
  }

  noteSent(): void {
    this.sentAt = systemClock.now();
  }

  succeed(): void {
    this.answeredAt = systemClock.now();
    this.write?.settle(undefined);
    this.close();
    for (const ledger of this.ledgers) {
      const { unrecoveredRequest, keyRoute } = ledger;
      if (unrecoveredRequest && targetOf(unrecoveredRequest.line) === targetOf(this.line))
        ledger.unrecoveredRequest = undefined;
      if (keyRoute && keyRoute === targetOf(this.line)) ledger.keyRoute = undefined;
    }
    this.noteLateAnswer();
  }

  /** `subject` is the error or the failing response, if the method may get that very object. */
  fail(given: Reading, subject?: unknown): void {
    if (given.status !== undefined) this.noteLateAnswer();
    // An abort that we caused is already known to the scope, which has yet to look for the request that it cut off.
    if (this.scope.cancellation) return queueMicrotask(() => this.close());
    const waitedForBody = (given.timeout || given.status === 408) && this.progress?.isWaitingForBody();
    this.revise({ ...given, blameless: given.blameless || waitedForBody || this.outcome?.blameless });
    this.close();
    for (const ledger of this.ledgers) ledger.failedRequest = this;
    if (isInDoubt(given) || given.kind === 'refused') ledgerOf(this.owner).unrecoveredRequest = this;
    this.justFailed = true;
    setImmediate(() => (this.justFailed = false)).unref();
    this.explain(subject, this.outcome as Reading);
    this.onFailure?.(given);
  }

  /** Takes a better account of how it ended than its status gave. */
  revise(outcome: Reading): void {
    this.outcome = this.describe(outcome);
    // A request that the client would not send has done nothing.
    this.write?.settle(outcome.kind === 'bug' && this.sentAt === undefined ? { kind: 'refused' } : outcome);
  }

  /** Says what a client's own error or response means, which may sum up several requests. */
  explain(subject: unknown, outcome: Reading): void {
    if (this.scope.cancellation) return;
    // Of two requests that look alike, the wire may have shown the other one.
    if (!wasTurnedAway(outcome) && this.outcome && wasTurnedAway(this.outcome)) this.write?.settle(outcome);
    noteFailure(this.scope, new Failure(subject, this.describe(outcome)));
  }

  private describe(outcome: Reading): Reading {
    const request = { idempotent: this.idempotent, keyed: this.keyed };
    const blameless = outcome.blameless || this.outcome?.blameless;
    return withExpiredLimit(this.scope, { ...outcome, request, blameless, vague: false });
  }

  private noteLateAnswer(): void {
    if (!this.scope.cancellation) return;
    for (const scope of this.scope.nearby()) if (scope.cancellation) ledgerOf(scope).outlivedCancellation = true;
  }

  private close(): void {
    for (const ledger of this.ledgers) if (ledger.pending?.delete(this)) ledger.answers++;
  }
}

/** Names the deadline that a dependency means when it says that its time ran out. */
export function withExpiredLimit<Given extends Outcome>(scope: Scope, outcome: Given): Given {
  return outcome.outOfTime && !outcome.expired ? { ...outcome, expired: scope.bindingLimit } : outcome;
}
