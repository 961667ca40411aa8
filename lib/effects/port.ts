import { type Attempt, isAttempt } from '../core/attempt.js';
import type { Scope } from '../core/scope.js';
import { activeScope, scopeStorage } from '../core/storage.js';
import { ledgerOf } from '../repeat-safety/ledger.js';
import { guardStraggler } from '../repeat-safety/repeat-guard.js';
import { Write } from '../repeat-safety/writes.js';

/** The work that an effect belongs to: an attempt, a job or an incoming request. A source only hands it back. */
export type Sender = Scope;

export interface EffectSpec {
  /** Doing it twice may differ from doing it once. */
  readonly write: boolean;
  /** Its verb, such as `POST`, `INSERT` or `publish`. */
  readonly action: string;
  /** An origin, a table or a topic. It is logged, so it holds no value, key or credential. */
  readonly target: string;
}

export type Ending = 'done' | 'undone' | 'in-doubt';

/** Until it ends, a write is in doubt. A source that learns better may end it again. */
export interface Effect {
  end(ending: Ending): void;
}

/** Whose code is running, or `undefined` if no one needs to hear from a driver. */
export function currentSender(): Sender | undefined {
  const scope = activeScope();
  return scope?.runtime?.drivers === false ? undefined : scope;
}

/** Makes a callback that a pool or a queue will run belong to the code that is running now, or to no one. */
export function bindToSender<Args extends unknown[], Result>(
  callback: (...args: Args) => Result,
): (...args: Args) => Result {
  const scope = scopeStorage.getStore();
  return function (this: unknown, ...args): Result {
    return scopeStorage.run(scope, () => callback.apply(this, args));
  };
}

export function beginEffect(sender: Sender, { write, action, target }: EffectSpec): Effect {
  if (!write) return { end: () => undefined };
  const made = new Write(sender, 'none');
  for (const scope of sender.nearby()) ledgerOf(scope).lastWrite = `${action} ${target}`;
  return { end: (ending) => made.settle(ending === 'undone' ? { kind: 'refused' } : undefined) };
}

/** The error to fail a write with, unsent, because the attempt that it is left over from is being retried. */
export function refusalOfWrite(sender: Sender): Error | undefined {
  try {
    guardStraggler(sender);
    return undefined;
  } catch (error) {
    return error as Error;
  }
}

/** Aborts when the sender's protected call is cancelled. `undefined` unless the application lets statements be cancelled. */
export function cancelSignalOf(sender: Sender): AbortSignal | undefined {
  const attempt = sender.closest(isAttempt);
  return attempt?.call.method.isEnforced && attempt.runtime?.cancelStatements ? attempt.signal : undefined;
}

/** A transaction on one connection, from its BEGIN. One that began outside every call has no `owner`. */
export class Transaction {
  private readonly attempt: Attempt | undefined;
  private effects: Effect[] = [];

  constructor(private readonly owner: Sender | undefined) {
    this.attempt = owner?.closest(isAttempt);
    if (owner) (ledgerOf(owner).transactions ??= new Set()).add(this);
  }

  /** Why it must not commit: the caller of the attempt that began it has been told of a failure. */
  get refusal(): Error | undefined {
    const { attempt } = this;
    if (!attempt?.call.method.isEnforced || !(attempt.cancellation || attempt.superseded)) return undefined;
    return new Error(
      `${attempt.call.method.label}: its transaction was given up, because the attempt that began it has timed out or been cancelled.`,
    );
  }

  /** As `beginEffect`, for a statement inside it. A write that is ended as `done` still waits for the transaction. */
  begin(sender: Sender, spec: EffectSpec): Effect {
    for (const scope of sender.nearby()) {
      if (scope.depth > (this.owner?.depth ?? -1)) ledgerOf(scope).hasJoinedTransaction = true;
    }
    const effect = beginEffect(sender, spec);
    if (spec.write) this.effects.push(effect);
    return effect;
  }

  /** `done` for a commit, and `undone` for a rollback. */
  end(ending: Ending): void {
    if (this.owner) ledgerOf(this.owner).transactions?.delete(this);
    if (ending === 'undone') for (const effect of this.effects) effect.end(ending);
    this.effects = [];
  }
}
