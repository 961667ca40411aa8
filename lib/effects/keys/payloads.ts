import { randomUUID } from 'node:crypto';
import { type RequestLine, targetOf } from '../../classify/request-line.js';
import { type Attempt, isAttempt } from '../../core/attempt.js';
import { Failure } from '../../core/outcome.js';
import type { Scope } from '../../core/scope.js';
import { setBounded } from '../../support/bounded.js';
import { processWide } from '../../support/process-wide.js';
import { sha256 } from '../../support/sha256.js';
import { endedAttempt } from '../history.js';
import { knownLog, type KeyUse } from '../log.js';
import { requestsOf } from '../request.js';

// One key never carries two payloads, and a payload in doubt never gets a second key. A retry turns out to break that
// only when it reaches its request. It is then stopped before it sends, and the caller gets the failure before it.

export const CROSSING_REMEDY =
  'A limiter, lock or pool seems to run its requests in the context of another call. Take currentCall().fetch before that callback and use it inside, or limit with @Bulkhead.';

const blobIds = new WeakMap<Blob, string>();

/** A request's URL and body. */
export class Payload {
  private knownDigest: string | undefined = undefined;

  /** `body` is `null` if it has none, and `undefined` if that is not known. */
  constructor(
    readonly url: string,
    readonly body: unknown,
  ) {}

  /** Whether the body can be read in advance. */
  get isReadable(): boolean {
    const { body } = this;
    return body === null || typeof body === 'string' || body instanceof URLSearchParams || bytesOf(body) !== undefined;
  }

  /** Payloads with different digests differ. */
  get digest(): string {
    const { url, body } = this;
    if (this.knownDigest !== undefined) return this.knownDigest;
    const content = bytesOf(body) ?? String(this.isReadable ? (body ?? '') : '');
    return (this.knownDigest = sha256(url) + sha256(content));
  }

  /** Payloads with one identity are equal. A stream has none. */
  get identity(): string | undefined {
    const { body } = this;
    if (this.isReadable) return this.digest;
    const parts = body instanceof FormData ? [...body].flat() : body instanceof Blob && [body];
    return parts ? this.digest + sha256(JSON.stringify(parts.map(idOf))) : undefined;
  }
}

function bytesOf(body: unknown): Uint8Array | undefined {
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength);
  return body instanceof ArrayBuffer ? new Uint8Array(body) : undefined;
}

function idOf(part: string | Blob): string | undefined {
  if (typeof part === 'string') return part;
  return blobIds.get(part) ?? blobIds.set(part, randomUUID()).get(part);
}

/** A keyed write that a retry would have to send again. */
interface SentPayload {
  readonly target: string;
  readonly key: string;
  readonly digest: string;
  /** How many requests of its attempt had ended when it was sent. */
  readonly answersBefore: number;
}

/** For each call, what went out under each key. */
const sentBy = processWide('sent payloads', () => new WeakMap<Scope, Map<string, SentPayload>>());
/** For each target, the retries under way that have yet to send their payload again. */
const owed = processWide('owed payloads', () => new Map<string, Map<SentPayload, Attempt>>());
/** The attempts whose retry a guard may stop. */
const guarded = processWide('guarded attempts', () => new WeakSet<Scope>());
const spentBodies = processWide('spent bodies', () => new WeakSet<object>());

/** The key that each recent payload had, or `SHARED` for one that different operations have in common. */
const recentKeys = new Map<string, string | typeof SHARED>();
const SHARED = Symbol('shared');

export function isAnyPayloadOwed(): boolean {
  return owed.size > 0;
}

export function mayStopRetryOf(attempt: Attempt): boolean {
  return guarded.has(attempt);
}

/** From the start of a retry, its earlier writes may go out only under the keys that they had. */
export function expectPayloads(retry: Attempt): void {
  const payloads = [...(sentBy.get(retry.call)?.values() ?? [])];
  for (const payload of payloads) owed.set(payload.target, (owed.get(payload.target) ?? new Map()).set(payload, retry));
  if (payloads.length > 0) retry.whenEnded(() => payloads.forEach(settle));
}

/** A stream or a `Request` that was made outside the method can be sent only once. */
export function guardOneShotBody(scope: Scope, body: object): void {
  const attempts = scope.nearby().filter(isRepeatable);
  const repeat = spentBodies.has(body) && attempts.find(({ number }) => number > 1);
  if (repeat)
    stopRetry(repeat, 'its request body was used up by the attempt before. Create the body inside the method.');
  spentBodies.add(body);
  for (const attempt of attempts) guarded.add(attempt);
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
  use: KeyUse,
): (() => void) | undefined {
  const target = targetOf(line);
  const senders = scope?.nearby().filter(isAttempt) ?? [];
  const repeatable = key === undefined ? [] : senders.filter(mayHarmTwice);
  if (repeatable.length === 0 && !owed.has(target)) return undefined;
  const { digest } = payload;
  const id = `${target} ${key}`;
  const changed = repeatable.find(({ call }) => (sentBy.get(call)?.get(id)?.digest ?? digest) !== digest);
  if (changed) stopRetry(changed, CHANGED_PAYLOAD);
  const debts = [...(owed.get(target) ?? [])];
  if (!debts.some(([debt]) => debt.key === key && debt.digest === digest)) {
    for (const [debt, retry] of debts) {
      if (!senders.includes(retry)) refuseIfCrossed(debt, retry, digest, senders);
      else if (!sentBy.get(retry.call)?.has(id) && (use === 'own' || debt.digest === digest))
        stopRetry(retry, CHANGED_KEY);
    }
  }
  if (key === undefined) return undefined;
  const isShared = !payload.isReadable || !payload.body || (recentKeys.get(digest) ?? key) !== key;
  setBounded(recentKeys, digest, isShared ? SHARED : key);

  const added: Map<string, SentPayload>[] = [];
  for (const attempt of repeatable) {
    const sent = sentBy.get(attempt.call) ?? new Map<string, SentPayload>();
    const earlier = sent.get(id);
    sentBy.set(attempt.call, sent);
    guarded.add(attempt);
    if (earlier) settle(earlier);
    else {
      setBounded(sent, id, { target, key, digest, answersBefore: answersOf(attempt) });
      added.push(sent);
    }
  }
  return () => added.forEach((sent) => sent.delete(id));
}

const CHANGED_PAYLOAD =
  'its Idempotency-Key would have gone out with a different payload. Work out what changes, such as a timestamp, before the method, and pass it in.';
const CHANGED_KEY =
  'its Idempotency-Key changed between attempts. Send currentCall().idempotencyKey, or one of your own that is stable.';

const answersOf = (attempt: Attempt | undefined): number =>
  attempt ? requestsOf(attempt).filter(({ endStep }) => endStep).length : 0;

/** A limiter may have run the retry in the context of the call that seems to send this write. */
function refuseIfCrossed(debt: SentPayload, retry: Attempt, digest: string, [sender, outer]: Attempt[]): void {
  // A retry that is waiting on an earlier request of its own has not come to this write.
  if (knownLog(retry)?.pending?.size && answersOf(retry) < debt.answersBefore) return;
  const ended = endedAttempt();
  // A limiter lends a context out only after some work of that context has ended.
  const isFresh = sender && !sender.call.leftBehind && answersOf(sender) + answersOf(outer) === 0;
  const isAnotherOperation = !ended && (isFresh || recentKeys.get(digest) === SHARED);
  if (debt.digest === digest ? isAnotherOperation : ended?.call.method !== retry.call.method) return;
  retry.call.method.warnOnce('crossed-context', `was not retried: ${CROSSING_REMEDY}`);
  throw new Error(
    `A write was not sent, because it may be the retry of ${retry.call.method.label} under another idempotency key. ${CROSSING_REMEDY}`,
  );
}

function settle(payload: SentPayload): void {
  const debts = owed.get(payload.target);
  if (debts?.delete(payload) && debts.size === 0) owed.delete(payload.target);
}

function isRepeatable(scope: Scope): scope is Attempt {
  return isAttempt(scope) && scope.call.method.traits.repeats === true;
}

function mayHarmTwice({ call }: Attempt): boolean {
  const { repeats, keyed, idempotent } = call.method.traits;
  return Boolean(repeats && keyed && !idempotent);
}

function stopRetry(attempt: Attempt, reason: string): never {
  const { method } = attempt.call;
  const error = new Error(`${method.label} was not retried: ${reason}`);
  method.warnOnce(reason, `was not retried: ${reason}`);
  attempt.cancel(new Failure(error, { kind: 'local' }));
  throw error;
}
