import { wasNotCarriedOut } from '../classify/outcomes.js';
import { isAttempt } from '../core/attempt.js';
import type { Outcome } from '../core/outcome.js';
import type { Scope } from '../core/scope.js';
import { knownLedger, type Ledger, ledgerOf } from './ledger.js';

/** The key that a repeat of a request would carry: none, one that the library `derived`, or the user's `own`. */
export type KeyUse = 'none' | 'derived' | 'own';

/** A request that changes something. It counts against every scope that a retry would run again, from when it is sent. */
export class Write {
  private readonly ledgers: Ledger[];
  private mayHaveEffect = true;
  private wasDelivered = true;

  constructor(
    scope: Scope,
    private readonly key: KeyUse,
  ) {
    const { near, distant } = scopesWrittenIn(scope, key);
    this.ledgers = near.map(ledgerOf);
    this.count(1, 1);
    for (const ledger of distant.map(ledgerOf)) {
      ledger.hasDistantWrite = true;
      ledger.writes++;
      ledger.unkeyedWrites++;
    }
  }

  /** `undefined` is a success. It may be called again, when a client explains a status that the wire showed. */
  settle(outcome: Outcome | undefined): void {
    const wasDelivered = !outcome || !wasNotCarriedOut(outcome);
    const mayHaveEffect = wasDelivered && outcome?.kind !== 'answered';
    this.count(Number(mayHaveEffect) - Number(this.mayHaveEffect), Number(wasDelivered) - Number(this.wasDelivered));
    this.mayHaveEffect = mayHaveEffect;
    this.wasDelivered = wasDelivered;
  }

  private count(effects: number, deliveries: number): void {
    for (const ledger of this.ledgers) {
      ledger.writes += effects;
      if (this.key === 'none') ledger.unkeyedWrites += deliveries;
    }
  }
}

/**
 * The scopes for which a request is a write. From an idempotent method outwards it is none, unless that method
 * gave it a key. `distant` leaves out those that an earlier write reached, so depth adds nothing to the cost.
 */
export function scopesWrittenIn(scope: Scope, key: KeyUse): { near: Scope[]; distant: Scope[] } {
  const near = scope.nearby();
  const distant: Scope[] = [];
  let keyedBelow = key === 'own';
  for (const [index, owner] of near.entries()) {
    const traits = isAttempt(owner) ? owner.call.method.traits : undefined;
    keyedBelow ||= key === 'derived' && traits?.keyed === true;
    if (traits?.idempotent && !keyedBelow) return { near: near.slice(0, index), distant };
  }
  for (let far = near.at(-1)?.enclosing; far && !knownLedger(far)?.hasDistantWrite; far = far.enclosing) {
    distant.push(far);
  }
  return { near, distant };
}
