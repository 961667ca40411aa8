import { classify } from '../classify/classify.js';
import { isInDoubt } from '../classify/outcomes.js';
import type { Reading } from '../classify/reading.js';
import { isFailedResponse } from '../classify/responses.js';
import { askKind, type DependencyRules } from '../classify/rules.js';
import { type Attempt, isAttempt } from '../core/attempt.js';
import type { Call } from '../core/call.js';
import { isPolicyError } from '../core/errors.js';
import type { Interpreter } from '../core/method.js';
import { Failure, type Outcome, type OutcomeKind } from '../core/outcome.js';
import type { Scope } from '../core/scope.js';
import { attribute, openRequests, ownFailedRequest } from './attribution.js';
import { isBlameless } from './blame.js';
import { checkForCrossing } from './crossing.js';
import { isKeyed } from './hazards.js';
import type { MethodHistory } from './history.js';
import { stopLeftovers } from './leaving.js';
import { knownLedger, ledgerOf, noteFailure } from './ledger.js';
import { withExpiredLimit } from './sent-request.js';
import { isInsideTransaction } from './transactions.js';
import { Write } from './writes.js';

/** Reads a method's results in the light of what each attempt sent. */
export class MethodInterpreter implements Interpreter {
  constructor(
    readonly rules: DependencyRules,
    readonly history: MethodHistory,
  ) {}

  ofError(error: unknown, scope: Scope | undefined): Failure {
    const kind = isPolicyError(error) ? undefined : askKind('classify', this.rules.classify, error);
    return new Failure(error, outcomeOf(error, scope, kind));
  }

  ofValue(value: unknown, attempt: Attempt): Failure | undefined {
    const kind = askKind('classifyResult', this.rules.classifyResult, value);
    if (isFailedResponse(value)) return new Failure(value, outcomeOf(value, attempt, kind), true);
    if (kind) return new Failure(value, conclude(attempt, outcomeOfValue(attempt, kind), value), true);
    checkForCrossing(attempt);
    return undefined;
  }

  ofCancellation(failure: Failure, attempt: Attempt): Failure {
    if (!isInDoubt(failure.outcome)) return failure;
    // An attempt that is cancelled while it waits for a response has failed on that request.
    const [request] = openRequests(attempt);
    return new Failure(failure.error, conclude(attempt, { ...failure.outcome, request, timeout: true }, failure.error));
  }

  onSubscriberLeft(attempt: Attempt, lastValue: unknown): void {
    stopLeftovers(attempt, lastValue);
  }

  /** If the caller rolled back while the body ran on, the body's later statements would commit alone. */
  mustSettle(call: Call): boolean {
    return isInsideTransaction(call);
  }

  passUp(failure: Failure, { enclosing }: Call): void {
    if (enclosing) noteFailure(enclosing, failure);
  }
}

function outcomeOf(error: unknown, scope: Scope | undefined, kind: OutcomeKind | undefined): Outcome {
  const ledger = knownLedger(scope);
  const read = classify(error, ledger && ((part) => ledger.recall(part)));
  if (!isAttempt(scope)) return { ...(scope ? withExpiredLimit(scope, read) : read), kind: kind ?? read.kind };

  const outcome = withExpiredLimit(scope, attribute(scope, error, read));
  if (kind) return conclude(scope, overruled(scope, outcome, kind), error);
  const racesFirstTry = outcome.status === 409 && knownLedger(scope.call)?.hasDoubt && isKeyed(scope, outcome);
  return conclude(scope, racesFirstTry ? { ...outcome, kind: 'busy' } : outcome, error);
}

/** A value that the user calls a failure is what the attempt's last request gave. */
function outcomeOfValue(attempt: Attempt, kind: OutcomeKind): Reading {
  const last = knownLedger(attempt)?.lastRequest;
  return overruled(attempt, last?.owner === attempt ? { ...last.outcome, kind, request: last } : { kind }, kind);
}

/** The kind that the user's classifier gave also decides whether the last request had an effect. Earlier ones stay as seen. */
function overruled(attempt: Attempt, outcome: Reading, kind: OutcomeKind): Reading {
  const last = knownLedger(attempt)?.lastRequest;
  const isTheirAnswer = outcome.kind === 'answered' && !outcome.request && last?.owner === attempt && !last.outcome;
  const request = outcome.request || isTheirAnswer ? (ownFailedRequest(attempt) ?? last) : undefined;
  const given = { ...outcome, kind, request: outcome.request ?? request };
  if (request?.owner === attempt && request.outcome?.status === outcome.status) request.revise(given);
  return given;
}

function conclude(attempt: Attempt, reading: Reading, error: unknown): Outcome {
  const { kind, status, retryAfterMs, final, outOfTime, expired } = reading;
  const request = reading.request && { idempotent: reading.request.idempotent, keyed: reading.request.keyed };
  checkForCrossing(attempt);
  if (isInDoubt(reading)) {
    ledgerOf(attempt.call).hasDoubt = true;
    // The body sent its key by some means that the wire does not show.
    if (!request && knownLedger(attempt)?.keyRead) new Write(attempt, 'own');
  }
  const blameless = reading.blameless || isBlameless(attempt, reading, error);
  return { kind, status, retryAfterMs, final, outOfTime, expired, request, blameless };
}
