import type { Attempt } from './attempt.js';
import { Failure, type Hazard } from './outcome.js';
import type { Passage } from './passage.js';
import type { PolicyExecution, PolicyRepeat } from './stage.js';

// The one way to a second attempt, whichever policy wants it. The rule itself is in effects/.

const LOOK_AGAIN_MS = 10;
/** An abort takes a few turns of the event loop to reach the body. */
const ABORT_PATIENCE_MS = 50;
const BRANCH_PATIENCE_MS = 1000;

/** What a repeat follows when the attempt gave a value. */
const ANSWERED = new Failure(undefined, { kind: 'answered' });

export class Repeat implements PolicyRepeat {
  readonly hazard: Hazard | undefined;

  private isCommitted = false;

  constructor(
    private readonly root: Passage,
    /** `undefined` if no attempt stands in the way. */
    private readonly attempt: Attempt | undefined,
    private readonly failure: Failure,
    private readonly isChosen: boolean,
  ) {
    const { outcome } = failure;
    // An attempt that its policy walked away from may have done anything.
    const asked = outcome.kind === 'cancelled' ? { ...outcome, kind: 'unknown' as const } : outcome;
    this.hazard = this.report(
      foreignHazardOf(root) ?? (attempt && root.interpreter.rule.hazardOf(attempt, asked, isChosen)),
    );
  }

  /** The repeat of the call's last attempt, however that ended. */
  static ofLast(root: Passage): Repeat {
    return new Repeat(root, root.lastAttempt, root.lastFailure ?? ANSWERED, false);
  }

  commit(): void {
    const { attempt, root } = this;
    if (this.isCommitted || this.hazard || !attempt || root.call.method.isShadow) return;
    this.isCommitted = true;
    root.interpreter.rule.supersede(attempt);
  }

  whenSafe(call: PolicyExecution<unknown>, then: (hazard: Hazard | undefined) => void): void {
    if (this.hazard) return then(this.hazard);
    this.commit();
    const patienceMs = this.failure.outcome.expired ? ABORT_PATIENCE_MS : BRANCH_PATIENCE_MS;
    let looksLeft = Math.min(patienceMs, call.remainingMs / 2) / LOOK_AGAIN_MS;
    const look = (wasRunning: boolean): void => {
      const hazard = this.lateHazard();
      const isRunning = hazard === 'still-running';
      // A branch whose request has just ended may be about to make its next.
      if (hazard ? isRunning && looksLeft-- > 0 : wasRunning) call.after(LOOK_AGAIN_MS, () => look(isRunning));
      else then(this.conclude(hazard));
    };
    look(false);
  }

  /** For a policy that proceeds again without waiting. */
  now(): Hazard | undefined {
    this.commit();
    return this.hazard ?? this.conclude(this.lateHazard());
  }

  private lateHazard(): Hazard | undefined {
    return this.attempt && this.root.interpreter.rule.lateHazardOf(this.attempt, this.isChosen);
  }

  private conclude(hazard: Hazard | undefined): Hazard | undefined {
    const { attempt, failure, root } = this;
    if (!hazard && attempt) root.cleared = { attempt, failure };
    return this.report(hazard);
  }

  private report(hazard: Hazard | undefined): Hazard | undefined {
    if (hazard) this.root.interpreter.rule.reportHazard(this.root.call, hazard);
    return hazard;
  }
}

/** Why the work that other calls have done for this one forbids an attempt. */
function foreignHazardOf(root: Passage): Hazard | undefined {
  const { lastDetached, call } = root;
  if (call.method.traits.idempotent) return undefined;
  root.absorb(lastDetached);
  if (root.hasForeignWrite) return 'unkeyed-write';
  return lastDetached && (lastDetached.first?.closed ? hazardAfter(lastDetached) : 'still-running');
}

/** The same for all that a call has done, as a call of its own must judge it: that one has none of its keys. */
export function hazardAfter(root: Passage): Hazard | undefined {
  const { call, lastAttempt, lastFailure, interpreter } = root;
  if (call.method.traits.idempotent) return undefined;
  if (interpreter.rule.mayWrite(call)) return 'unkeyed-write';
  if (lastAttempt?.working) return 'still-running';
  const { kind, request } = lastFailure?.outcome ?? ANSWERED.outcome;
  const isInDoubt = kind === 'unknown' || kind === 'unavailable' || kind === 'cancelled';
  return isInDoubt && !request ? 'not-idempotent' : foreignHazardOf(root);
}

/** A key protects a write only from a repeat at the same receiver. */
export function mayChangeTarget({ call, interpreter }: Passage): boolean {
  return call.method.traits.idempotent === true || !interpreter.rule.mayWrite(call);
}

export function mayOverlap({ call, interpreter }: Passage): boolean {
  return call.method.traits.idempotent === true && interpreter.rule.mayOverlap(call);
}

/** The failure for an attempt after the first, or after another call's on its behalf, that may not start, at this target. */
export function refuseRepeat(root: Passage, target: string | undefined): Failure | undefined {
  const { call, lastAttempt } = root;
  // A shadow has one real attempt to follow. How another would have gone is not known.
  if (call.method.isShadow) return withheld(root, 'it is only observed');
  if (root.openAttempts > 0) return mayOverlap(root) ? undefined : withheld(root, 'it may not run twice at once');
  if (target !== lastAttempt?.target && !mayChangeTarget(root)) return insteadOfRepeat(root, 'unkeyed-write');
  const hazard = root.cleared ? undefined : Repeat.ofLast(root).now();
  return hazard && insteadOfRepeat(root, hazard);
}

/** The caller gets the dependency's own error, if there was one. */
export function insteadOfRepeat(root: Passage, hazard: Hazard): Failure {
  const lastFailure = root.lastFailure ?? root.lastDetached?.lastFailure;
  if (lastFailure && lastFailure.outcome.kind !== 'cancelled') return lastFailure.with({ final: true });
  return withheld(root, `that is not safe (${hazard})`);
}

function withheld({ call }: Passage, why: string): Failure {
  const remedy = 'If running it twice does no harm, say idempotent: true on its @Retry.';
  const error = new Error(`${call.method.label} was not run again, since ${why}. ${remedy}`);
  return new Failure(error, { kind: 'local', final: true });
}
