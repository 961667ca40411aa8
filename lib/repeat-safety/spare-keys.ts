import { isInDoubt, wasNotCarriedOut } from '../classify/outcomes.js';
import type { Outcome } from '../core/outcome.js';
import type { Scope } from '../core/scope.js';
import { processWide } from '../support/process-wide.js';
import { pushBounded, setBounded } from './bounded.js';
import { keyHolderOf } from './idempotency-key.js';
import { knownLedger, ledgerOf } from './ledger.js';
import { contentOf, type Payload } from './payloads.js';
import { Write } from './writes.js';

// A body may send a failed write again by itself, after a token refresh or in a loop. A repeat of the attempt sends it
// only once, so all those requests must have one key. The key waits here for a resend, which either brings it along
// or asks for one as a new write does.

/** By key, since a queue may resend one call's request in the context of another. */
const byKey = processWide('spare keys', () => new Map<string, WeakRef<SpareKey>>());

/** A derived key whose request has failed. */
export class SpareKey {
  isFree = true;
  /** How many requests may yet come back with the key, although an equal write has been given it. */
  private displaced = 0;
  /** A write under another key that may have been the resend. */
  private suspect: Write | undefined = undefined;

  constructor(
    readonly key: string,
    private readonly route: string,
    private readonly content: string | undefined,
    private outcome: Outcome,
  ) {}

  /** For a request that carries the key. Says whether it may keep it. */
  claim(): boolean {
    if (!this.isFree && this.displaced > 0) {
      this.displaced--;
      return false;
    }
    this.take();
    return true;
  }

  take(): void {
    this.isFree = false;
    this.suspect?.settle({ kind: 'refused' });
    this.suspect = undefined;
  }

  /** Its resend has failed too. Whatever that was told, such as 409, an earlier request in doubt may still take effect. */
  release(outcome: Outcome): void {
    if (!isInDoubt(this.outcome)) this.outcome = outcome;
    this.isFree = invitesResend(this.outcome);
  }

  waitsOn(route: string): boolean {
    return this.isFree && this.route === route;
  }

  /** A write that cannot be compared is taken for the resend only after a 401, which is nearly always followed by one. */
  isFor(content: string | undefined): boolean {
    return content === this.content && (content !== undefined || this.outcome.status === 401);
  }

  reissue(): this {
    this.displaced++;
    this.take();
    return this;
  }

  /** If that write was the resend, a repeat would make it again under this key. So it counts as having none. */
  notePassedOver(scope: Scope, content: string | undefined): void {
    const mayBeResend = content === undefined || this.content === undefined || this.outcome.status === 401;
    if (mayBeResend && !isInDoubt(this.outcome)) this.suspect ??= new Write(scope, 'none');
  }
}

/** Any other answer may be stored under the key, and a resend is meant to get a new one. */
export function invitesResend(outcome: Outcome): boolean {
  return wasNotCarriedOut(outcome) || isInDoubt(outcome) || outcome.status === 403;
}

export function keepSpareKey(scope: Scope, spare: SpareKey): SpareKey {
  pushBounded((ledgerOf(keyHolderOf(scope) ?? scope).spareKeys ??= []), spare);
  setBounded(byKey, spare.key, new WeakRef(spare));
  return spare;
}

export function findSpareKey(key: string): SpareKey | undefined {
  return byKey.get(key)?.deref();
}

/** The key has been derived afresh, by a repeat. */
export function forgetSpareKey(key: string): void {
  byKey.delete(key);
}

/** The key of the failed write that this one sends again, if it does. */
export function reissueKey(scope: Scope, route: string, payload: Payload): SpareKey | undefined {
  const waiting = knownLedger(keyHolderOf(scope))?.spareKeys?.filter((spare) => spare.waitsOn(route));
  if (!waiting?.length) return undefined;
  const content = contentOf(payload);
  const found = waiting.find((spare) => spare.isFor(content));
  if (!found) for (const spare of waiting) spare.notePassedOver(scope, content);
  return found?.reissue();
}
