import { type Attempt, isAttempt } from '../core/attempt.js';
import type { Call } from '../core/call.js';
import type { Scope } from '../core/scope.js';
import { systemClock } from '../support/clock.js';
import { reportCallback } from '../support/user-callback.js';
import { type Effect, type EffectSpec, type Ending, Entry, knownLog, logOf, type OpenTransaction } from './log.js';
import { beginEffect, type Sender, UNWATCHED } from './port.js';

const GIVEN_UP =
  'its transaction was given up. Run one that must commit all the same, as in a catch block, in detached().';

const OPEN: EffectSpec = { write: false, action: 'BEGIN', target: '' };

/** A transaction on one connection, from its BEGIN. One that began outside every call has no `owner`. */
export class Transaction implements OpenTransaction {
  readonly startedAt = systemClock.now();

  private readonly attempt: Attempt | undefined;
  /** It was begun by the attempt's body, and not by work that only has its context. */
  private readonly isOfBody: boolean;
  private endListeners: (() => void)[] | undefined = undefined;
  /** Those that it was begun in. */
  private readonly scopes: Scope[];
  /** Its owner is at work for as long as it is open. */
  private readonly work: Effect | undefined;
  /** A sender's writes share one fate, so its first stands for them all. */
  private readonly writes = new Map<Sender, Entry>();

  constructor(owner: Sender | undefined) {
    this.attempt = owner?.closest(isAttempt);
    this.isOfBody = this.isOwnerAtWork;
    this.scopes = owner?.nearby() ?? [];
    this.work = owner && beginEffect(owner, OPEN);
    if (owner) (logOf(owner).transactions ??= new Set()).add(this);
  }

  /** Why it must not commit: the caller of the attempt that began it has been told of a failure. */
  get refusal(): Error | undefined {
    const { attempt } = this;
    if (!attempt?.call.method.isEnforced) return undefined;
    if (!attempt.cancellation && !(this.isOfBody && knownLog(attempt)?.wasCutOff)) return undefined;
    const { method } = attempt.call;
    method.warnOnce('transaction given up', `timed out or was cancelled, and ${GIVEN_UP}`);
    return new Error(`${method.label}: the attempt has timed out or been cancelled, and ${GIVEN_UP}`);
  }

  get isOwnerAtWork(): boolean {
    return this.attempt?.working === true;
  }

  isOwnedBy(sender: Sender | undefined): boolean {
    return sender?.nearby().includes(this.attempt as Attempt) === true;
  }

  whenEnded(listener: () => void): void {
    (this.endListeners ??= []).push(listener);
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
    this.endListeners?.splice(0).forEach((listener) => listener());
  }
}

/** Whether the call was made inside a transaction that someone else began, and will end. */
export function isInsideTransaction(call: Call): boolean {
  if (knownLog(call)?.hasJoinedTransaction || call.closest(declaresTransaction)) return true;
  return call.resume(() => call.method.runtime.transactionProbes.some(saysSo));
}

/** Those that the code around a call had open when it began, and that its next statement may be in. */
export function transactionsAround(call: Call): OpenTransaction[] {
  const open = call.nearby().flatMap((scope) => [...(knownLog(scope)?.transactions ?? [])]);
  return open.filter(({ startedAt }) => startedAt <= call.startedAt);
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
