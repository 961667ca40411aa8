import { isInDoubt } from '../classify/outcomes.js';
import type { Reading } from '../classify/reading.js';
import { isFailedResponse } from '../classify/responses.js';
import { askClassifier, type Classification, type DependencyRules } from '../classify/rules.js';
import { type Attempt, isAttempt } from '../core/attempt.js';
import type { Call } from '../core/call.js';
import { isPolicyError } from '../core/errors.js';
import type { Interpreter } from '../core/interpreter.js';
import { Failure, type Outcome } from '../core/outcome.js';
import type { Scope } from '../core/scope.js';
import { processWide } from '../support/process-wide.js';
import { reportHiddenFailure } from './advice.js';
import { attribute, dependencyRequests, failedLast, openRequests } from './attribution.js';
import { isBlameless } from './blame.js';
import { noteFailure, readError } from './failures.js';
import { linger } from './keys/holders.js';
import { stopLeftovers } from './leaving.js';
import { type EffectSpec, Entry, knownLog } from './log.js';
import { repeatRule } from './repeat-rule.js';
import { withExpiredLimit } from './request.js';
import { isInsideTransaction, transactionsAround } from './transactions.js';

const UNSEEN_WRITE: EffectSpec = { write: true, action: 'the one that its key is for', target: '' };

/** The calls with an attempt whose outcome is unknown, and whose request may still be running. */
const inDoubt = processWide('calls in doubt', () => new WeakSet<Call>());

/** Reads a method's results in the light of what each attempt sent. */
export class MethodInterpreter implements Interpreter {
  readonly rule = repeatRule;

  constructor(private readonly rules: DependencyRules) {}

  ofError(error: unknown, scope: Scope | undefined): Failure {
    const said = isPolicyError(error) ? undefined : askClassifier('classify', this.rules.classify, error);
    return new Failure(error, outcomeOf(error, scope, said));
  }

  ofValue(value: unknown, attempt: Attempt): Failure | undefined {
    const { classifyResult } = this.rules;
    const said = classifyResult && askClassifier('classifyResult', classifyResult, value);
    if (typeof value === 'object' && isFailedResponse(value))
      return new Failure(value, outcomeOf(value, attempt, said), true);
    if (said) return new Failure(value, conclude(attempt, outcomeOfValue(attempt, said), value), true);
    if (attempt.failures) reportHiddenFailure(attempt);
    return undefined;
  }

  ofCancellation(failure: Failure, attempt: Attempt): Failure {
    const log = knownLog(attempt);
    if (log && attempt.cancellation) log.wasCutOff = true;
    if (!isInDoubt(failure.outcome)) return failure;
    // An attempt that is cancelled while it waits for a response has failed on that request.
    const [request] = openRequests(attempt);
    const sentWithKey = [...(log?.pending ?? [])].some(({ isCovered }) => isCovered);
    const reading = { ...failure.outcome, request, sentWithKey, timeout: true };
    return new Failure(failure.error, conclude(attempt, reading, failure.error));
  }

  onSubscriberLeft(attempt: Attempt, lastValue: unknown): void {
    stopLeftovers(attempt, lastValue);
  }

  /** If the caller rolled back while the body ran on, the body's later statements would commit alone. */
  mustSettle(call: Call, release: () => void): boolean {
    if (isInsideTransaction(call)) return true;
    const open = transactionsAround(call);
    // Its owner would have waited for the call, so a transaction that ends was another branch's.
    for (const one of open) one.whenEnded(() => transactionsAround(call).length === 0 && queueMicrotask(release));
    return open.length > 0;
  }

  passUp(failure: Failure, around: Scope | undefined): void {
    if (around) noteFailure(around, failure);
  }
}

function outcomeOf(error: unknown, scope: Scope | undefined, said: Classification | undefined): Outcome {
  const read = readError(scope, error);
  if (!isAttempt(scope)) return { ...(scope ? withExpiredLimit(scope, read) : read), ...said };

  const outcome = withExpiredLimit(scope, attribute(scope, error, read));
  if (said) return conclude(scope, overruled(scope, outcome, said), error);
  const racesFirstTry =
    outcome.status === 409 && inDoubt.has(scope.call) && (outcome.request?.keyed || outcome.sentWithKey);
  return conclude(scope, racesFirstTry ? { ...outcome, kind: 'busy' } : outcome, error);
}

/** A value that the user calls a failure is what the attempt's last request gave. */
function outcomeOfValue(attempt: Attempt, said: Classification): Reading {
  const last = dependencyRequests(attempt).at(-1);
  return overruled(attempt, last?.owner === attempt ? { ...last.outcome, ...said, request: last } : said, said);
}

/** The kind that the user's classifier gave also decides whether the last request had an effect. Earlier ones stay as seen. */
function overruled(attempt: Attempt, outcome: Reading, said: Classification): Reading {
  const requests = dependencyRequests(attempt);
  const [last, failed] = [requests.at(-1), failedLast(requests)];
  const isTheirAnswer = outcome.kind === 'answered' && !outcome.request && last?.owner === attempt && !last.outcome;
  const request = outcome.request || isTheirAnswer ? (failed?.owner === attempt ? failed : last) : undefined;
  const given = { ...outcome, ...said, request: outcome.request ?? request };
  if (request?.owner === attempt && request.outcome?.status === outcome.status) request.revise(given);
  return given;
}

/** A method that has a key says that it writes, so a failure that no request explains may be that of its write. */
function noteDoubt(attempt: Attempt, { request, sentWithKey }: Reading): void {
  const { keyed, idempotent } = attempt.call.method.traits;
  inDoubt.add(attempt.call);
  if (keyed && !idempotent && !request && !sentWithKey) new Entry(attempt, UNSEEN_WRITE, 'own');
}

function conclude(attempt: Attempt, reading: Reading, error: unknown): Outcome {
  const { kind, status, retryAfterMs, final, outOfTime, expired, sentWithKey, shed } = reading;
  const request = reading.request && { idempotent: reading.request.idempotent, keyed: reading.request.keyed };
  if (isInDoubt(reading)) noteDoubt(attempt, reading);
  if (kind === 'answered') reportHiddenFailure(attempt);
  linger(attempt);
  const blameless = reading.blameless || isBlameless(attempt, reading, error);
  return {
    kind,
    status,
    retryAfterMs,
    final,
    outOfTime,
    expired,
    request,
    blameless,
    ...(sentWithKey && { sentWithKey }),
    ...(shed && { shed }),
  };
}
