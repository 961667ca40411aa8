import { readHeader } from '../classify/headers.js';
import { isInDoubt } from '../classify/outcomes.js';
import type { Reading } from '../classify/reading.js';
import { addressOf, lineOf, targetOf } from '../classify/request-line.js';
import { bodyTextOf, mayStateLimit, withStatedLimit } from '../classify/stated-limits.js';
import type { Attempt } from '../core/attempt.js';
import { dig } from '../support/shapes.js';
import { lastFailureIn } from './failures.js';
import { historyOf, wasSightedDuring } from './history.js';
import { keyUseOf } from './keys/derivation.js';
import { knownLog } from './log.js';
import { isRequestEntry, requestsOf, SentRequest } from './request.js';

/** An error thrown this long into a body that has not all come is taken for a timeout of the method's own. */
const STALLED_BODY_MS = 25;

type Requests = readonly SentRequest[];

/** Finds the request that an attempt's error came from, and lets what was seen of that request decide. */
export function attribute(attempt: Attempt, error: unknown, reading: Reading): Reading {
  if (reading.request || reading.sentWithKey) return reading;
  // An error that says what failed may come from any request.
  const requests = isWrapper(error, reading) ? dependencyRequests(attempt) : requestsOf(attempt);
  const failed = failedLast(requests);
  if (failed?.owner === attempt && explains(failed, error, reading)) return combine(failed, error, reading);

  const [open] = reading.timeout ? openRequests(attempt) : [];
  if (open) return { ...reading, request: open, blameless: open.progress?.isWaitingForBody() };
  const last = requests.at(-1);
  if (last && !failed && isUnreadableAnswer(last, error)) return { kind: 'unknown', request: last };
  if (reading.described) return recordDescribed(attempt, reading);
  return isWrapper(error, reading) ? withBansOf(attempt, withoutRequest(attempt, requests, reading)) : reading;
}

/**
 * The attempt's requests, less the writes that may be for someone else, such as a log collector: those with neither
 * adapter nor key, to another origin than one that it reads from or has had an answer from.
 */
export function certainRequests(attempt: Attempt): Requests {
  const requests = requestsOf(attempt);
  if (requests.length < 2) return requests;
  const isChosen = ({ idempotent, isAdapted, keyed }: SentRequest): boolean => idempotent || isAdapted || keyed;
  const origins = requests.filter((one) => isChosen(one) || one.isAnswered).map(({ line }) => line.origin);
  return requests.filter((one) => isChosen(one) || origins.every((origin) => origin === one.line.origin));
}

/** Those, and any whose failing status has just woken the code that is running. If there are none, those that went well. */
export function dependencyRequests(attempt: Attempt): Requests {
  const [requests, certain] = [requestsOf(attempt), certainRequests(attempt)];
  if (certain.length === requests.length) return requests;
  const own = requests.filter((one) => certain.includes(one) || (one.justFailed && one.outcome?.status !== undefined));
  return own.length > 0 ? own : requests.filter(({ isAnswered }) => isAnswered);
}

/** The one that failed last, unless another has begun since. */
export function failedLast(requests: Requests): SentRequest | undefined {
  const lastBegin = requests.at(-1)?.beginStep ?? 0;
  const failed = requests.filter(({ outcome, endStep = 0 }) => outcome && endStep > lastBegin);
  return failed.sort((a, b) => Number(b.endStep) - Number(a.endStep))[0];
}

/** The requests that the work is waiting on. Those of a nested call that timed out earlier are `abandoned`. */
export function openRequests(attempt: Attempt, abandoned = false): SentRequest[] {
  const open = [...(knownLog(attempt)?.pending ?? [])].filter(isRequestEntry);
  const last = requestsOf(attempt).at(-1);
  if (last && !last.outcome && last.progress?.isReceiving()) open.push(last);
  return open.filter(({ scope }) => abandoned || scope.cancellation === attempt.cancellation);
}

/** One of the attempt's own that showed the dependency to be failing, and has not been made again with success. */
export function unrecoveredRequest(attempt: Attempt, requests: Requests): SentRequest | undefined {
  return requests.findLast(({ owner, outcome, line, endStep = 0 }) => {
    if (owner !== attempt || !outcome || !(isInDoubt(outcome) || outcome.kind === 'refused')) return false;
    const mends = (later: SentRequest): boolean => !later.outcome && targetOf(later.line) === targetOf(line);
    return !requests.some((later) => Number(later.endStep) > endStep && mends(later));
  });
}

function explains({ outcome, justFailed }: SentRequest, error: unknown, reading: Reading): boolean {
  const seen = outcome as Reading;
  // Without a response, only the timing ties an error to the request: the method may have caught it and gone on.
  if (seen.status === undefined) return justFailed && (reading.transport === true || isWrapper(error, reading));
  if (reading.status === seen.status && !reading.vague) return true;
  const isMadeUp5xx = reading.status !== undefined && seen.kind === 'answered';
  return (isWrapper(error, reading) && !isMadeUp5xx) || (reading.transport === true && reading.vague === true);
}

function combine(failed: SentRequest, error: unknown, given: Reading): Reading {
  const seen = failed.outcome as Reading;
  // A plain error may quote the body.
  const reading = given.silent && mayStateLimit(seen) ? withStatedLimit(seen, bodyTextOf(error)) : given;
  const retryAfterMs = seen.retryAfterMs ?? reading.retryAfterMs;
  if (reading.specific)
    failed.revise({ ...seen, kind: reading.kind, final: seen.final || reading.final, retryAfterMs });
  // A client aborts its request when its own timer runs out, and the wire does not say why.
  else if (seen.kind === 'cancelled') failed.revise({ ...seen, kind: 'unknown' });
  const outcome = failed.outcome as Reading;
  return { ...outcome, final: outcome.final || reading.final };
}

/** An error that says nothing, a 5xx that the method made up, or a failure to parse a page. */
export function isWrapper(error: unknown, { silent, vague, status }: Reading): boolean {
  return silent === true || (vague === true && (status !== undefined || dig(error, 'name') === 'SyntaxError'));
}

/** What an error that says nothing means when no request explains it. */
function withoutRequest(attempt: Attempt, requests: Requests, reading: Reading): Reading {
  if (!reading.silent || reading.kind !== 'unknown') return reading;
  const now = attempt.call.now();
  const isWaiting = openRequests(attempt).some(
    (open) => requests.includes(open) && now - (open.answeredAt ?? -Infinity) >= STALLED_BODY_MS,
  );
  const failed = failedLast(requests);
  if (isWaiting || unrecoveredRequest(attempt, requests) || (failed && !failed.isAnswered)) return reading;
  // The dependency did its part, so this is the method's own answer. A stream can still fail after its 200.
  if (requests.length > 0) return attempt.isStream ? reading : { kind: 'answered' };
  const { origin } = historyOf(attempt);
  if (origin === undefined || lastFailureIn(attempt)) return reading;
  // It has not asked the dependency, unless a pool sent its request from some other context.
  return wasSightedDuring(attempt, 'failure', origin) ? reading : { kind: 'bug' };
}

/** A success whose body was not the JSON that the method expected, such as a proxy's HTML page. */
function isUnreadableAnswer({ headers }: SentRequest, error: unknown): boolean {
  const parseError = [error, dig(error, 'cause'), dig(error, 'cause', 'cause')].find(isParseError);
  if (!parseError) return false;
  const type = readHeader(headers, 'content-type') ?? '';
  return /html|xml/i.test(type) || String(dig(parseError, 'stack')).includes('parseJSONFromBytes');
}

/** That of `JSON.parse`, got or Elasticsearch. */
function isParseError(error: unknown): boolean {
  const name = String(dig(error, 'name'));
  if (name === 'SyntaxError') return String(dig(error, 'message')).includes('JSON');
  return /^(Parse|Deserialization|ProductNotSupported)Error$/.test(name);
}

/** An earlier failure that the method caught may be unrelated, so it can make the error less safe to retry, and never more. */
function withBansOf(attempt: Attempt, own: Reading): Reading {
  const last = lastFailureIn(attempt);
  if (!last || !isInDoubt(own)) return last?.final ? { ...own, final: true } : own;
  const kind = last.kind === 'unknown' ? 'unknown' : own.kind;
  return { ...own, kind, final: own.final || last.final, expired: last.expired };
}

/** A request that only its error tells of, since it left from another async context. */
function recordDescribed(attempt: Attempt, reading: Reading): Reading {
  const { method, url, key } = reading.described as NonNullable<Reading['described']>;
  const line = lineOf(attempt, method, addressOf(url), () => undefined);
  if (line.isIgnored) return reading;
  const request = new SentRequest(attempt, line, line.idempotent ? 'none' : keyUseOf(attempt, key));
  request.noteSent();
  request.revise(reading);
  return { ...reading, request };
}
