import { type Attempt, isAttempt } from '../core/attempt.js';
import type { Call } from '../core/call.js';
import type { Scope } from '../core/scope.js';
import { systemClock } from '../support/clock.js';
import { reportCallback } from '../support/user-callback.js';
import { type Effect, type EffectSpec, type Ending, Entry, knownLog, logOf } from './log.js';
import { beginEffect, type Sender, UNWATCHED } from './port.js';

const OPEN: EffectSpec = { write: false, action: 'BEGIN', target: '' };

/** A transaction on one connection, from its BEGIN. One that began outside every call has no `owner`. */
export class Transaction {
  readonly startedAt = systemClock.now();

  private readonly attempt: Attempt | undefined;
  /** Those that it was begun in. */
  private readonly scopes: Scope[];
  /** Its owner is at work for as long as it is open. */
  private readonly work: Effect | undefined;
  /** A sender's writes share one fate, so its first stands for them all. */
  private readonly writes = new Map<Sender, Entry>();

  constructor(owner: Sender | undefined) {
    this.attempt = owner?.closest(isAttempt);
    this.scopes = owner?.nearby() ?? [];
    this.work = owner && beginEffect(owner, OPEN);
    if (owner) (logOf(owner).transactions ??= new Set()).add(this);
  }

  /** Why it must not commit: the caller of the attempt that began it has been told of a failure. */
  get refusal(): Error | undefined {
    const { attempt } = this;
    if (!attempt?.call.method.isEnforced || !(attempt.cancellation || attempt.superseded)) return undefined;
    return new Error(
      `${attempt.call.method.label}: its transaction was given up, because the attempt that began it has timed out, been cancelled or is being retried. Start work that must outlast it with detached().`,
    );
  }

  /** As `beginEffect`, for a statement inside it. It shares the transaction's fate, however it ends itself. */
  begin(sender: Sender, spec: EffectSpec): Effect {
    if (sender !== this.scopes[0]) {
      for (const scope of sender.nearby()) if (!this.scopes.includes(scope)) logOf(scope).hasJoinedTransaction = true;
    }
    if (spec.write && !this.writes.has(sender)) this.writes.set(sender, new Entry(sender, spec));
    return UNWATCHED;
  }

  /** `done` for a commit, and `undone` for a rollback. */
  end(ending: Ending): void {
    knownLog(this.scopes[0])?.transactions?.delete(this);
    this.work?.end(ending);
    for (const write of this.writes.values()) write.end(ending);
    this.writes.clear();
  }
}

/** Whether the call was made inside a transaction that someone else began, and will end. */
export function isInsideTransaction(call: Call): boolean {
  if (knownLog(call)?.hasJoinedTransaction || call.closest(declaresTransaction)) return true;
  return call.resume(() => call.method.runtime.transactionProbes.some(saysSo));
}

/** The same, or the code around it had one open when it began, which its next statement may be in. */
export function mayBeInsideTransaction(call: Call): boolean {
  const open = call.nearby().flatMap((scope) => [...(knownLog(scope)?.transactions ?? [])]);
  return open.some(({ startedAt }) => startedAt <= call.startedAt) || isInsideTransaction(call);
}

function declaresTransaction(scope: Scope): boolean {
  return isAttempt(scope) && scope.working && scope.call.method.traits.transaction === true;
}

/** A probe that cannot answer is taken to say yes, which repeats nothing and abandons nothing. */
function saysSo(probe: () => unknown): boolean {
  try {
    return Boolean(probe());
  } catch (error) {
    reportCallback(probe, 'inTransaction', error);
    return true;
  }
}
