import { wasNotCarriedOut, wasTurnedAway } from '../classify/outcomes.js';
import type { Reading } from '../classify/reading.js';
import type { RequestLine } from '../classify/request-line.js';
import { isAttempt } from '../core/attempt.js';
import { Failure, type KnownRequest, type Outcome } from '../core/outcome.js';
import type { Scope } from '../core/scope.js';
import { pushBounded } from '../support/bounded.js';
import { systemClock } from '../support/clock.js';
import { processWide } from '../support/process-wide.js';
import { noteFailure } from './failures.js';
import { type EffectSpec, Entry, type KeyUse, knownLog, logOf } from './log.js';

// Taken now, since a fake clock would never end the turn.
const { setImmediate } = globalThis;

/** How many of an attempt's requests are kept, to explain its failure. */
const MAX_REQUESTS = 32;

const steps = processWide('request steps', () => ({ last: 0 }));

/** What only the client that sends a request can tell. */
export interface Progress {
  /** Whether it has sent all of the body that it was given, and is waiting for more. */
  isWaitingForBody(): boolean;
  /** Whether the body of its response is still to come. */
  isReceiving(): boolean;
}

/** The effect of one HTTP or gRPC request, which also says why a call failed. Each redirect and resend is another. */
export class SentRequest extends Entry implements KnownRequest {
  readonly keyed: boolean;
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
  /** The order in which requests begin and end. */
  beginStep = 0;
  endStep: number | undefined = undefined;
  /** Those of its response, for `readHeader`. */
  headers: unknown = undefined;
  progress: Progress | undefined = undefined;
  /** For a sender that does not hear how it ends. */
  onFailure: ((outcome: Reading) => void) | undefined = undefined;

  constructor(
    scope: Scope,
    readonly line: RequestLine,
    key: KeyUse,
  ) {
    super(scope, specOf(line), key);
    this.keyed = key !== 'none' || this.isCovered;
  }

  get idempotent(): boolean {
    return this.line.idempotent;
  }

  /** The dependency is well, whether or not it said yes. */
  get isAnswered(): boolean {
    return this.outcome ? this.outcome.kind === 'answered' : this.answeredAt !== undefined;
  }

  override begin(): this {
    this.beginStep = ++steps.last;
    for (const scope of this.scope.nearby())
      if (isAttempt(scope)) pushBounded(logOf(scope).requests, this, MAX_REQUESTS);
    return super.begin();
  }

  noteSent(): void {
    this.sentAt = systemClock.now();
  }

  succeed(): void {
    this.answeredAt = systemClock.now();
    this.end('done');
  }

  /** `subject` is the error or the failing response, if the method may get that very object. */
  fail(given: Reading, subject?: unknown): void {
    if (given.status !== undefined) this.noteLateAnswer();
    // An abort that we caused is already known to the scope, which has yet to look for the request that it cut off.
    if (this.scope.cancellation) return queueMicrotask(() => this.close());
    const waitedForBody = (given.timeout || given.status === 408) && this.progress?.isWaitingForBody();
    this.revise({ ...given, blameless: given.blameless || waitedForBody });
    this.close();
    this.justFailed = true;
    setImmediate(() => (this.justFailed = false)).unref();
    this.explain(subject, this.outcome as Reading);
    this.onFailure?.(given);
  }

  /** Takes a better account of how it ended than its status gave. */
  revise(outcome: Reading): void {
    this.outcome = this.describe(outcome);
    // One that the client would not send, or that was not paid for, has done nothing either.
    const isVoid =
      (outcome.kind === 'bug' && this.sentAt === undefined) || (outcome.kind === 'answered' && outcome.status === 402);
    const wasDelivered = !wasNotCarriedOut(outcome) && !isVoid;
    this.count(wasDelivered && outcome.kind !== 'answered', wasDelivered);
  }

  /** Says what a client's own error or response means, which may sum up several requests. */
  explain(subject: unknown, outcome: Reading): void {
    if (this.scope.cancellation) return;
    // Of two requests that look alike, the wire may have shown the other one.
    if (!wasTurnedAway(outcome) && this.outcome && wasTurnedAway(this.outcome)) this.count(true, true);
    noteFailure(this.scope, new Failure(subject, this.describe(outcome)));
  }

  protected override close(): void {
    this.endStep = ++steps.last;
    super.close();
  }

  private describe(outcome: Reading): Reading {
    const request = { idempotent: this.idempotent, keyed: this.keyed };
    const blameless = outcome.blameless || this.outcome?.blameless;
    return withExpiredLimit(this.scope, { ...outcome, request, blameless, vague: false });
  }
}

/** A path may hold a secret, so it is named only if it is that of a token, which no one expects to be a write. */
export function specOf({ verb, origin, path, idempotent }: RequestLine): EffectSpec {
  const isToken = path.endsWith('token') && /^(\/[a-z]+[\d.]*)*\/(access_)?token$/.test(path);
  return { write: !idempotent, action: verb, target: isToken ? origin + path : origin, isRequest: true };
}

/** Names the deadline that a dependency means when it says that its time ran out. */
export function withExpiredLimit<Given extends Outcome>(scope: Scope, outcome: Given): Given {
  return outcome.outOfTime && !outcome.expired ? { ...outcome, expired: scope.bindingLimit } : outcome;
}

export function isRequestEntry(entry: Entry): entry is SentRequest {
  return 'line' in entry;
}

export function requestsOf(attempt: Scope): readonly SentRequest[] {
  return (knownLog(attempt)?.requests ?? []) as SentRequest[];
}
