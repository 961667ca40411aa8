import { wasTurnedAway } from '../classify/outcomes.js';
import type { Reading } from '../classify/reading.js';
import { isIdempotentVerb } from '../classify/readers/http.js';
import { type RequestLine, routeOf } from '../classify/request-line.js';
import type { Scope } from '../core/scope.js';
import { pushBounded } from '../support/bounded.js';
import { processWide } from '../support/process-wide.js';
import { endedAttempt, noteRequest, noteSighting } from './history.js';
import { keyForRequest, keyUseOf, trustKey } from './keys/derivation.js';
import { leftoverScope } from './keys/holders.js';
import { guardPayload, type Payload } from './keys/payloads.js';
import { findSlot, forgetSlot, invitesResend, keepSlot, Slot, takeSlot } from './keys/slots.js';
import type { KeyUse } from './log.js';
import { refusalOfLeftover, refusalOfWrite } from './port.js';
import { SentRequest, specOf } from './request.js';

/** For each scope, the requests that an adapter has recorded and the wire has yet to show. */
const unseen = processWide('announced requests', () => new WeakMap<Scope, Announcement[]>());

/** A request that an adapter is about to send. Making one throws if the request must not go out. */
export class Announcement {
  /** An ignored request has none. */
  readonly request: SentRequest | undefined = undefined;
  /** Its key, if that is one of ours. The adapter must set it. */
  derivedKey: string | undefined = undefined;
  /** The key that it is to carry. */
  key: string | undefined = undefined;

  /** Where its key comes from. */
  private readonly holder: Scope;
  private forgetPayload: (() => void) | undefined = undefined;
  private slot: Slot | undefined = undefined;
  private hasFailed = false;

  constructor(
    private readonly scope: Scope,
    private readonly line: RequestLine,
    private readonly payload: Payload,
    private readonly givenKey: string | undefined,
  ) {
    this.holder = leftoverScope() ?? scope;
    const use = line.idempotent ? 'none' : this.chooseKey(givenKey);
    if (line.isIgnored) return;
    noteIfStray(line);
    if (!line.idempotent) this.admitWrite(use);
    this.request = new SentRequest(scope, line, use);
    this.request.isAdapted = true;
    noteRequest(this.request);
    pushBounded(unseen.get(scope) ?? (unseen.set(scope, []).get(scope) as Announcement[]), this);
  }

  /** It came with the key of another write, and there is none to put in its place. */
  get hasLostKey(): boolean {
    return !this.line.idempotent && this.key === undefined && this.givenKey !== undefined;
  }

  /** For an adapter that saw the client succeed. */
  succeed(): void {
    const request = this.withdraw();
    // If the wire showed a failure, it may have been that of another request that looks alike.
    if (!request?.isOnWire || request.outcome) request?.succeed();
  }

  /** `subject` is the client's error, or its response with a failing status. */
  fail(subject: unknown, outcome: Reading): void {
    const request = this.withdraw();
    if (outcome.specific && outcome.status === request?.outcome?.status) request?.revise(outcome);
    if (request?.isOnWire) request.explain(subject, outcome);
    else request?.fail(outcome, subject);
    this.allowResend(outcome);
  }

  /** For a sender that will call neither `succeed` nor `fail`. */
  followWire(): this {
    if (this.request) this.request.onFailure = (outcome): void => this.allowResend(outcome);
    return this;
  }

  /** Whether a request that was copied from this one is the same write, and not just one with the same settings. */
  isRepeatedBy(line: RequestLine, { url, body }: Payload): boolean {
    const isUnchanged = url === this.payload.url && body === this.payload.body;
    return routeOf(line) === routeOf(this.line) && (isUnchanged || this.slot?.isFree === true);
  }

  /** Takes it off the list of those that the wire may yet show. */
  withdraw(): SentRequest | undefined {
    const waiting = unseen.get(this.scope) ?? [];
    if (waiting.includes(this)) waiting.splice(waiting.indexOf(this), 1);
    return this.request;
  }

  private admitWrite(use: KeyUse): void {
    const { scope, key } = this;
    const refusal = refusalOfLeftover(scope, use) ?? refusalOfWrite(scope, specOf(this.line), use);
    if (refusal) throw refusal;
    if (key !== undefined) trustKey(scope, key, use);
    this.forgetPayload = guardPayload(this.holder, this.line, this.payload, key, use);
  }

  private chooseKey(givenKey: string | undefined): KeyUse {
    const { holder, line, payload } = this;
    const brought = givenKey === undefined ? undefined : findSlot(givenKey);
    this.key = givenKey;
    if (givenKey !== undefined && !brought) return 'own';
    // A PUT that is declared to be a write goes to a receiver that expects no key.
    if (isIdempotentVerb(line.verb)) return 'none';
    this.slot = brought?.claim(payload) ? brought : takeSlot(holder, routeOf(line), payload);
    this.key = this.derivedKey = this.slot?.key ?? keyForRequest(holder, line.verb, line.path);
    if (this.key === undefined) return 'none';
    if (!this.slot) forgetSlot(this.key);
    return 'derived';
  }

  private allowResend(outcome: Reading): void {
    const { request, derivedKey } = this;
    // A client may report one failure as a response and again as an error.
    if (this.hasFailed || this.scope.cancellation) return;
    this.hasFailed = true;
    if (outcome.status === 401 || (request?.outcome && wasTurnedAway(request.outcome))) this.forgetPayload?.();
    if (this.slot) this.slot.release(outcome);
    else if (derivedKey !== undefined && invitesResend(outcome))
      this.slot = keepSlot(this.holder, new Slot(derivedKey, routeOf(this.line), this.payload.identity, outcome));
  }
}

function noteIfStray(line: RequestLine): void {
  if (!line.idempotent && endedAttempt()) noteSighting('stray write', line.origin);
}

/** Records a request that the wire shows, unless an adapter has. Gives `undefined` if no call needs to know of it. */
export function recordFromWire(
  scope: Scope | undefined,
  line: RequestLine,
  key: string | undefined,
): SentRequest | undefined {
  if (line.isIgnored) return undefined;
  noteIfStray(line);
  if (!scope) return undefined;
  const use = line.idempotent ? 'none' : keyUseOf(scope, key);
  const isThis = (one: Announcement): boolean =>
    routeOf((one.request as SentRequest).line) === routeOf(line) &&
    (one.key === undefined ? use === 'none' : one.key === key);
  let request = unseen.get(scope)?.find(isThis)?.withdraw();
  if (!request) {
    if (key !== undefined) findSlot(key)?.take();
    noteRequest((request = new SentRequest(scope, line, use)));
  }
  request.isOnWire = true;
  return request.beginStep ? request : request.begin();
}
