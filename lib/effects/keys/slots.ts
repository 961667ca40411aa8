import { isInDoubt, wasNotCarriedOut } from '../../classify/outcomes.js';
import type { Outcome } from '../../core/outcome.js';
import type { Scope } from '../../core/scope.js';
import { pushBounded, setBounded } from '../../support/bounded.js';
import { processWide } from '../../support/process-wide.js';
import { type EffectSpec, Entry } from '../log.js';
import { isHolder, keysOf, nearest } from './holders.js';
import type { Payload } from './payloads.js';

// A body may send a failed write again by itself, after a token refresh or in a loop. A repeat of the attempt sends it
// only once, so all those requests must have one key. A write takes the failed slot that has its content, or else the next.

const byHolder = processWide('slots by holder', () => new WeakMap<object, Slot[]>());
/** For a resend that brings its key along, perhaps in the context of another call. */
const byKey = processWide('slots by key', () => new Map<string, WeakRef<Slot>>());

const UNCERTAIN_RESEND: EffectSpec = { write: true, action: 'a resend under a new key', target: '', isRequest: true };

/** A derived key whose request has failed. */
export class Slot {
  isFree = true;
  /** How many requests may yet come back with the key, although an equal write has been given it. */
  displaced = 0;
  /** A write under another key that may have been the resend. */
  private suspect: Entry | undefined = undefined;

  constructor(
    readonly key: string,
    readonly route: string,
    readonly content: string | undefined,
    private outcome: Outcome,
  ) {}

  /** For a request that carries the key. Says whether it may keep it. */
  claim({ isReadable, identity }: Payload): boolean {
    if (isInDoubt(this.outcome) && isReadable && identity !== this.content) return false;
    if (!this.isFree && this.displaced > 0) {
      this.displaced--;
      return false;
    }
    this.take();
    return true;
  }

  take(): void {
    this.isFree = false;
    this.suspect?.end('undone');
    this.suspect = undefined;
  }

  /** Its resend has failed too. Whatever that was told, such as 409, an earlier request in doubt may still take effect. */
  release(outcome: Outcome): void {
    if (!isInDoubt(this.outcome)) this.outcome = outcome;
    this.isFree = invitesResend(this.outcome);
  }

  /** If that write was the resend, a repeat would make it again under this key. So it counts as having none. */
  notePassedOver(scope: Scope, { isReadable }: Payload): void {
    const mayBeResend = !isReadable || this.content === undefined || this.outcome.status === 401;
    if (mayBeResend && !isInDoubt(this.outcome)) this.suspect ??= new Entry(scope, UNCERTAIN_RESEND);
  }
}

/** Any other answer may be stored under the key, and a resend is meant to get a new one. */
export function invitesResend(outcome: Outcome): boolean {
  return wasNotCarriedOut(outcome) || isInDoubt(outcome) || outcome.status === 403;
}

export function keepSlot(scope: Scope, slot: Slot): Slot {
  const holder = keysOf(nearest(scope, isHolder) ?? scope);
  const slots = byHolder.get(holder) ?? [];
  byHolder.set(holder, slots);
  pushBounded(slots, slot);
  setBounded(byKey, slot.key, new WeakRef(slot));
  return slot;
}

export function findSlot(key: string): Slot | undefined {
  return byKey.get(key)?.deref();
}

/** The key has been derived afresh, by a repeat. */
export function forgetSlot(key: string): void {
  byKey.delete(key);
}

/** The slot of the failed write that this one sends again, if it does. */
export function takeSlot(scope: Scope, route: string, payload: Payload): Slot | undefined {
  const holder = nearest(scope, isHolder)?.keys;
  const free = (holder && byHolder.get(holder)?.filter((slot) => slot.isFree && slot.route === route)) ?? [];
  const found = free.find(({ content }) => content !== undefined && content === payload.identity);
  if (!found) return void free.forEach((slot) => slot.notePassedOver(scope, payload));
  found.displaced++;
  found.take();
  return found;
}
