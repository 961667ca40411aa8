import { readHeader } from '../classify/headers.js';
import { isInDoubt } from '../classify/outcomes.js';
import type { Reading } from '../classify/reading.js';
import type { Attempt } from '../core/attempt.js';
import { dig } from '../support/shapes.js';
import { historyOf, wasSightedDuring } from './history.js';
import { keyUseOf } from './idempotency-key.js';
import { knownLedger, type Ledger } from './ledger.js';
import type { SentRequest } from './sent-request.js';
import { Write } from './writes.js';

/** An error thrown this long into a body that has not all come is taken for a timeout of the method's own. */
const STALLED_BODY_MS = 25;

/** Finds the request that an attempt's error came from, and lets what was seen of that request decide. */
export function attribute(attempt: Attempt, error: unknown, reading: Reading): Reading {
  const ledger = knownLedger(attempt);
  const failed = ownFailedRequest(attempt);
  const seen = failed?.outcome;
  if (reading.request) return reading;
  if (failed && seen && explains(failed, seen, error, reading)) return combine(failed, seen, reading);

  const [open] = reading.timeout ? openRequests(attempt) : [];
  if (open) return { ...reading, request: open, blameless: open.progress?.isWaitingForBody() };
  const isUnreadable = ledger && isUnreadableAnswer(ledger, error);
  if (reading.described && !isUnreadable) return recordDescribed(attempt, reading);
  const own: Reading = isUnreadable
    ? { kind: 'unknown', request: ledger.lastRequest }
    : withoutRequest(attempt, reading);
  return isWrapper(error, reading) ? withBansOf(ledger, own) : own;
}

/** A nested call's request has been judged by that call, and may have been handled there. */
export function ownFailedRequest(attempt: Attempt): SentRequest | undefined {
  const failed = knownLedger(attempt)?.failedRequest;
  return failed?.owner === attempt ? failed : undefined;
}

/** The requests that the work is waiting on. Those of a nested call that timed out earlier are `abandoned`. */
export function openRequests(attempt: Attempt, abandoned = false): SentRequest[] {
  const { pending = [], lastRequest: last } = knownLedger(attempt) ?? {};
  const open = last && !last.outcome && last.progress?.isReceiving() ? [...pending, last] : [...pending];
  return open.filter(({ scope }) => abandoned || scope.cancellation === attempt.cancellation);
}

function explains(failed: SentRequest, seen: Reading, error: unknown, reading: Reading): boolean {
  // Without a response, only the timing ties an error to the request: the method may have caught it and gone on.
  if (seen.status === undefined) return failed.justFailed && (reading.transport === true || isWrapper(error, reading));
  if (reading.status === seen.status && !reading.vague) return true;
  const isMadeUp5xx = reading.status !== undefined && seen.kind === 'answered';
  return (isWrapper(error, reading) && !isMadeUp5xx) || (reading.transport === true && reading.vague === true);
}

function combine(failed: SentRequest, seen: Reading, reading: Reading): Reading {
  if (reading.specific) failed.revise({ ...seen, kind: reading.kind, final: seen.final || reading.final });
  // A client aborts its request when its own timer runs out, and the wire does not say why.
  else if (seen.kind === 'cancelled') failed.revise({ ...seen, kind: 'unknown' });
  const outcome = failed.outcome as Reading;
  return { ...outcome, final: outcome.final || reading.final };
}

/** An error that says nothing, a 5xx that the method made up, or a failure to parse a page. */
function isWrapper(error: unknown, { silent, vague, status }: Reading): boolean {
  return silent === true || (vague === true && (status !== undefined || dig(error, 'name') === 'SyntaxError'));
}

/** What an error that says nothing means when no request has failed. */
function withoutRequest(attempt: Attempt, reading: Reading): Reading {
  const ledger = knownLedger(attempt);
  if (!reading.silent || reading.kind !== 'unknown') return reading;
  const now = attempt.call.now();
  const isWaiting = openRequests(attempt).some(({ answeredAt }) => now - (answeredAt ?? -Infinity) >= STALLED_BODY_MS);
  const hasFailure =
    ledger?.unrecoveredRequest ?? (ledger?.failedRequest && ledger.failedRequest.outcome?.kind !== 'answered');
  if (isWaiting || hasFailure) return reading;
  // The dependency did its part, so this is the method's own answer. A stream can still fail after its 200.
  if (ledger?.lastRequest) return attempt.isStream ? reading : { kind: 'answered' };
  if (historyOf(attempt).origin === undefined || ledger?.lastFailure) return reading;
  // It has not asked the dependency, unless a pool sent its request from some other context.
  return wasSightedDuring('failure', attempt) ? reading : { kind: 'bug' };
}

/** A success whose body was not the JSON that the method expected, such as a proxy's HTML page. */
function isUnreadableAnswer({ lastRequest, failedRequest }: Ledger, error: unknown): boolean {
  const parseError = [error, dig(error, 'cause'), dig(error, 'cause', 'cause')].find(isParseError);
  if (!lastRequest || failedRequest || !parseError) return false;
  const type = readHeader(lastRequest.headers, 'content-type') ?? '';
  return /html|xml/i.test(type) || String(dig(parseError, 'stack')).includes('parseJSONFromBytes');
}

/** That of `JSON.parse`, got or Elasticsearch. */
function isParseError(error: unknown): boolean {
  const name = String(dig(error, 'name'));
  if (name === 'SyntaxError') return String(dig(error, 'message')).includes('JSON');
  return /^(Parse|Deserialization|ProductNotSupported)Error$/.test(name);
}

/** An earlier failure that the method caught may be unrelated, so it can make the error less safe to retry, and never more. */
function withBansOf(ledger: Ledger | undefined, own: Reading): Reading {
  const last = ledger?.lastFailure;
  if (!last || !isInDoubt(own)) return last?.final ? { ...own, final: true } : own;
  const kind = last.kind === 'unknown' ? 'unknown' : own.kind;
  return { ...own, kind, final: own.final || last.final, expired: last.expired };
}

/** A request that only its error tells of: it went over HTTP/2, or from another async context. */
function recordDescribed(attempt: Attempt, reading: Reading): Reading {
  const { idempotent, key } = reading.described as NonNullable<Reading['described']>;
  const use = idempotent ? 'none' : keyUseOf(attempt, '', key);
  if (!idempotent) new Write(attempt, use).settle(reading);
  return { ...reading, request: { idempotent, keyed: use !== 'none' } };
}
