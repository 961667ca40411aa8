import { wasTurnedAway } from '../classify/outcomes.js';
import type { Reading } from '../classify/reading.js';
import type { Scope } from '../core/scope.js';
import { MAX_REMEMBERED } from './bounded.js';
import { noteIfStray } from './crossing.js';
import { keepKeyForResend, keyForRequest, keyUseOf, noteKeyBrought, trustKey } from './idempotency-key.js';
import { knownLedger, ledgerOf } from './ledger.js';
import { guardPayload, type Payload } from './payloads.js';
import { guardStraggler, guardUserKey } from './repeat-guard.js';
import { type RequestLine, routeOf, SentRequest, targetOf } from './sent-request.js';
import type { SpareKey } from './spare-keys.js';

/** A request that an adapter is about to send. Making one throws if the request must not go out. */
export class Announcement {
  readonly request: SentRequest;
  /** The key that the adapter must add. */
  readonly addedKey: string | undefined;

  private readonly undo: ((() => void) | undefined)[] = [];
  private spare: SpareKey | undefined = undefined;

  constructor(
    private readonly scope: Scope,
    private readonly line: RequestLine,
    payload: Payload,
    userKey: string | undefined,
  ) {
    noteIfStray(line);
    if (userKey !== undefined) noteKeyBrought(scope, userKey);
    const key = line.idempotent ? undefined : (userKey ?? keyForRequest(scope, line.verb, line.path));
    const use = key === undefined ? 'none' : userKey === undefined ? 'derived' : 'own';
    this.addedKey = use === 'derived' ? key : undefined;
    if (!line.idempotent) {
      if (key === undefined) guardStraggler(scope);
      else trustKey(scope, key, use);
      if (userKey !== undefined) this.undo.push(guardUserKey(scope, routeOf(line), userKey));
      this.undo.push(guardPayload(scope, line, payload, key));
    }
    this.request = new SentRequest(scope, line, use);
    this.request.isAdapted = true;
    const announced = (ledgerOf(scope).announced ??= []);
    if (announced.push(this.request) > MAX_REMEMBERED) announced.shift();
  }

  /** For an adapter that saw the client succeed. */
  succeed(): void {
    this.withdraw();
    // If the wire showed a failure, it may have been that of another request that looks alike.
    if (!this.request.isOnWire || this.request.outcome) this.request.succeed();
  }

  /** `subject` is the client's error, or its response with a failing status. */
  fail(subject: unknown, outcome: Reading): void {
    const { request, scope, line } = this;
    this.withdraw();
    if (request.isOnWire) request.explain(subject, outcome);
    else request.fail(outcome, subject);
    // A client may report one failure as a response and again as an error.
    const undo = this.undo.splice(0);
    if (undo.length === 0 || scope.cancellation) return;
    const isTokenRefresh = outcome.status === 401;
    if (isTokenRefresh || (request.outcome && wasTurnedAway(request.outcome))) undo.forEach((forget) => forget?.());
    if (isTokenRefresh && this.addedKey !== undefined)
      this.spare = keepKeyForResend(scope, this.addedKey, routeOf(line));
  }

  /** For a client that sends this very request again, in whichever context. Says whether its key is still its own. */
  reclaimKey(): boolean {
    if (this.spare) noteKeyBrought(this.scope, this.spare.key);
    return !this.spare?.isReissued;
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
    ({ line: { verb, path }, keyed }) =>
      verb === line.verb && path === line.path && (line.idempotent || keyed === (use !== 'none')),
  );
  const [request = new SentRequest(scope, line, use)] = at < 0 ? [] : announced.splice(at, 1);
  request.isOnWire = true;
  return request.begin();
}
