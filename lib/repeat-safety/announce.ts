import { wasTurnedAway } from '../classify/outcomes.js';
import type { Reading } from '../classify/reading.js';
import type { Scope } from '../core/scope.js';
import { pushBounded } from './bounded.js';
import { noteIfStray } from './crossing.js';
import { keyForRequest, keyUseOf, trustKey } from './idempotency-key.js';
import { knownLedger, ledgerOf } from './ledger.js';
import { contentOf, guardPayload, type Payload } from './payloads.js';
import { guardStraggler, guardUserKey } from './repeat-guard.js';
import { type RequestLine, routeOf, SentRequest, targetOf } from './sent-request.js';
import { findSpareKey, forgetSpareKey, invitesResend, keepSpareKey, reissueKey, SpareKey } from './spare-keys.js';
import type { KeyUse } from './writes.js';

interface ChosenKey {
  readonly key: string | undefined;
  readonly use: KeyUse;
}

const NO_KEY: ChosenKey = { key: undefined, use: 'none' };

/** A request that an adapter is about to send. Making one throws if the request must not go out. */
export class Announcement {
  readonly request: SentRequest;
  /** Its key, if that is one of ours. The adapter must set it. */
  readonly derivedKey: string | undefined;

  private readonly undo: ((() => void) | undefined)[] = [];
  private spare: SpareKey | undefined = undefined;

  constructor(
    private readonly scope: Scope,
    private readonly line: RequestLine,
    private readonly payload: Payload,
    givenKey: string | undefined,
  ) {
    noteIfStray(line);
    const { key, use } = line.idempotent ? NO_KEY : this.admitWrite(givenKey);
    this.derivedKey = use === 'derived' ? key : undefined;
    this.request = new SentRequest(scope, line, use);
    this.request.isAdapted = true;
    this.request.key = key;
    pushBounded((ledgerOf(scope).announced ??= []), this.request);
  }

  /** For an adapter that saw the client succeed. */
  succeed(): void {
    this.withdraw();
    // If the wire showed a failure, it may have been that of another request that looks alike.
    if (!this.request.isOnWire || this.request.outcome) this.request.succeed();
  }

  /** `subject` is the client's error, or its response with a failing status. */
  fail(subject: unknown, outcome: Reading): void {
    const { request } = this;
    this.withdraw();
    if (request.isOnWire) request.explain(subject, outcome);
    else request.fail(outcome, subject);
    this.allowResend(outcome);
  }

  /** For a sender that will call neither `succeed` nor `fail`. */
  followWire(): this {
    this.request.onFailure = (outcome): void => this.allowResend(outcome);
    return this;
  }

  /** Whether a request that was copied from this one is the same write, and not just one with the same settings. */
  isRepeatedBy(line: RequestLine, { url, body }: Payload): boolean {
    const isUnchanged = url === this.payload.url && body === this.payload.body;
    return routeOf(line) === routeOf(this.line) && (isUnchanged || this.spare?.isFree === true);
  }

  /** Throws if the write must not go out. */
  private admitWrite(givenKey: string | undefined): ChosenKey {
    const { scope, line } = this;
    const chosen = this.chooseKey(givenKey);
    const { key, use } = chosen;
    if (key === undefined) guardStraggler(scope);
    else {
      trustKey(scope, key, use);
      if (use === 'own') this.undo.push(guardUserKey(scope, routeOf(line), key));
    }
    this.undo.push(guardPayload(scope, line, this.payload, key));
    return chosen;
  }

  private chooseKey(givenKey: string | undefined): ChosenKey {
    const brought = givenKey === undefined ? undefined : findSpareKey(givenKey);
    if (givenKey !== undefined && !brought) return { key: givenKey, use: 'own' };
    const { scope, line } = this;
    this.spare = brought?.claim() ? brought : reissueKey(scope, routeOf(line), this.payload);
    if (this.spare) return { key: this.spare.key, use: 'derived' };
    const key = keyForRequest(scope, line.verb, line.path);
    if (key === undefined) return NO_KEY;
    forgetSpareKey(key);
    return { key, use: 'derived' };
  }

  private allowResend(outcome: Reading): void {
    const { request, scope, derivedKey } = this;
    // A client may report one failure as a response and again as an error.
    const undo = this.undo.splice(0);
    if (undo.length === 0 || scope.cancellation) return;
    if (outcome.status === 401 || (request.outcome && wasTurnedAway(request.outcome)))
      undo.forEach((forget) => forget?.());
    if (this.spare) this.spare.release(outcome);
    else if (derivedKey !== undefined && invitesResend(outcome))
      this.spare = keepSpareKey(scope, new SpareKey(derivedKey, routeOf(this.line), contentOf(this.payload), outcome));
  }

  private withdraw(): void {
    const announced = knownLedger(this.scope)?.announced ?? [];
    const at = announced.indexOf(this.request);
    if (at >= 0) announced.splice(at, 1);
  }
}

/** Records a request that the wire shows: the one that an adapter announced, or else a new one. */
export function recordFromWire(scope: Scope, line: RequestLine, key: string | undefined): SentRequest {
  const use = line.idempotent ? 'none' : keyUseOf(scope, targetOf(line), key);
  const announced = knownLedger(scope)?.announced ?? [];
  const at = announced.findIndex(
    ({ line: { verb, path }, key: announcedKey }) =>
      verb === line.verb && path === line.path && (announcedKey === undefined ? use === 'none' : announcedKey === key),
  );
  if (at < 0 && key !== undefined) findSpareKey(key)?.take();
  const [request = new SentRequest(scope, line, use)] = at < 0 ? [] : announced.splice(at, 1);
  request.isOnWire = true;
  return request.begin();
}
