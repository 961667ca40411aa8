import { isAttempt } from '../core/attempt.js';
import type { Scope } from '../core/scope.js';

export interface EffectSpec {
  /** Doing it twice may differ from doing it once. */
  readonly write: boolean;
  /** Its verb, such as `POST`, `INSERT` or `publish`. */
  readonly action: string;
  /** An origin, a table or a topic. It is logged, so it holds no value, key or credential. */
  readonly target: string;
  /** It is an HTTP or gRPC request. */
  readonly isRequest?: boolean;
  /** Tells it from other writes on its target, as a Redis key does. It is never logged. */
  readonly subject?: string;
  /** It is a wait that may end in a write, which will then be reported by itself. */
  readonly isTentative?: boolean;
}

export type Ending = 'done' | 'undone' | 'in-doubt';

/** Until it ends, a write is in doubt. A source that learns better may end it again. */
export interface Effect {
  end(ending: Ending): void;
}

/** The key that a repeat of a write would carry: none, one that the library `derived`, or the user's `own`. */
export type KeyUse = 'none' | 'derived' | 'own';

const MAX_EXAMPLES = 8;
const MAX_NAME_LENGTH = 200;

/** Counts writes, and keeps a few of them for the advice to name. */
export class Tally {
  count = 0;
  readonly examples: EffectSpec[] = [];

  add(spec: EffectSpec, change: number): void {
    const { examples } = this;
    this.count += change;
    if (change > 0 && examples.length < MAX_EXAMPLES) examples.push(spec);
    if (change < 0 && examples.includes(spec)) examples.splice(examples.indexOf(spec), 1);
  }
}

export interface OpenTransaction {
  readonly startedAt: number;
  whenEnded(listener: () => void): void;
}

/** What a scope's work has done to the outside world, with that of the calls inside it. */
export class EffectLog {
  /** Writes, keyed or not, that may have taken effect. */
  readonly writes = new Tally();
  /** Writes without a key that were not turned away. */
  readonly unkeyedWrites = new Tally();
  /** Waits that may end in a write. */
  readonly waits = new Tally();
  /** A write was made too far below for its fate to be followed. */
  hasDistantWrite = false;
  /** The effects that have yet to end. */
  pending: Set<Entry> | undefined = undefined;
  /** An attempt's latest requests, in the order in which they began. */
  readonly requests: Entry[] = [];
  /** An effect ended after the work had been cancelled, so the body went on. */
  outlivedCancellation = false;
  /** The work was cancelled. A retry makes its scope forget that. */
  wasCutOff = false;
  /** Set once a repeat has taken the work's place. It hears of each write without a key that is still made. */
  onLateWrite: ((spec: EffectSpec) => void) | undefined = undefined;
  /** In a call's log: those writes of its attempts, by `identityOf`. */
  lateWrites: Map<string, true> | undefined = undefined;
  /** The transactions that began here and are open. */
  transactions: Set<OpenTransaction> | undefined = undefined;
  /** It has run a statement in a transaction that began further out. */
  hasJoinedTransaction = false;
}

export function logOf(scope: Scope): EffectLog {
  return (scope.log ??= new EffectLog()) as EffectLog;
}

/** `undefined` until the work does something worth recording. */
export function knownLog(scope: Scope | undefined): EffectLog | undefined {
  return scope?.log as EffectLog | undefined;
}

/** The attempt whose body the scope's code belongs to, or else the scope itself. */
export function ownerOf(scope: Scope): Scope {
  return scope.closest(isAttempt) ?? scope;
}

/** The scopes for which a write counts, innermost first. */
interface Reach {
  readonly near: Scope[];
  /** It has a key for the scopes from this index on. */
  readonly keyedFrom: number;
  /** And up to this one. A repeat of work further out may go to another target, where the key means nothing. */
  readonly keyedTo: number;
  /** The first scope that is too far up to be followed. */
  readonly beyond?: Scope;
}

/** From an idempotent method outwards it is no write, unless that method gave it a key. */
export function reachOf(scope: Scope, key: KeyUse): Reach {
  const near = scope.nearby();
  let keyedFrom = key === 'none' ? Infinity : 0;
  let keyedTo = Infinity;
  let hasOwnKey = key === 'own';
  for (const [index, around] of near.entries()) {
    const traits = isAttempt(around) ? around.call.method.traits : undefined;
    if (around.kind === 'keyed') keyedFrom = Math.min(keyedFrom, index);
    hasOwnKey ||= around.kind === 'keyed' || (key === 'derived' && traits?.keyed === true);
    if (traits?.idempotent && !hasOwnKey) return { near: near.slice(0, index), keyedFrom, keyedTo };
    if (traits && around.target !== undefined && !traits.idempotent) keyedTo = Math.min(keyedTo, index + 1);
  }
  return { near, keyedFrom, keyedTo, beyond: near.at(-1)?.enclosing };
}

/** One effect in the logs. A write counts against every scope that a repeat would run again, from when it is made. */
export class Entry implements Effect {
  readonly owner: Scope;
  /** It was made in a callback of its owner's `sendWithKey`. */
  readonly isCovered: boolean;
  /** An adapter sent it, and so guards the writes that follow it. */
  isAdapted = false;

  private readonly written: EffectLog[] = [];
  private readonly keyedFrom: number = 0;
  private readonly keyedTo: number = Infinity;
  private waiting: EffectLog[] = [];
  private mayHaveEffect = false;
  private wasDelivered = false;

  constructor(
    readonly scope: Scope,
    readonly spec: EffectSpec,
    key: KeyUse = 'none',
  ) {
    this.owner = ownerOf(scope);
    this.isCovered = scope.closest(isAttemptOrKeyed)?.kind === 'keyed';
    if (!spec.write) return;
    const { near, keyedFrom, keyedTo, beyond } = reachOf(scope, key);
    this.written = near.map(logOf);
    this.keyedFrom = keyedFrom;
    this.keyedTo = keyedTo;
    this.count(true, true);
    if (spec.isTentative) return;
    this.written.forEach((log, index) => index < keyedFrom && log.onLateWrite?.(spec));
    // Stopping at those that an earlier write reached, so that depth adds nothing to the cost.
    for (let far = beyond; far && !knownLog(far)?.hasDistantWrite; far = far.enclosing) {
      const log = logOf(far);
      log.hasDistantWrite = true;
      log.writes.add(spec, 1);
      log.unkeyedWrites.add(spec, 1);
    }
  }

  /** Marks it as pending. The caller must go on to report how it ends. */
  begin(): this {
    this.waiting = this.scope.nearby().filter(mayBeRepeated).map(logOf);
    for (const log of this.waiting) (log.pending ??= new Set()).add(this);
    return this;
  }

  end(ending: Ending): void {
    this.count(ending !== 'undone', ending !== 'undone');
    if (ending === 'done') this.noteLateAnswer();
    this.close();
  }

  /** The attempt around it is going to be retried. */
  onRetry(): void {
    // Only `sendWithKey` can stop the code that waits for it.
  }

  protected count(mayHaveEffect: boolean, wasDelivered: boolean): void {
    const effects = Number(mayHaveEffect) - Number(this.mayHaveEffect);
    const deliveries = Number(wasDelivered) - Number(this.wasDelivered);
    this.mayHaveEffect = mayHaveEffect;
    this.wasDelivered = wasDelivered;
    this.written.forEach((log, index) => {
      if (this.spec.isTentative) return log.waits.add(this.spec, effects);
      log.writes.add(this.spec, effects);
      if (index < this.keyedFrom || index > this.keyedTo) log.unkeyedWrites.add(this.spec, deliveries);
    });
  }

  protected noteLateAnswer(): void {
    if (!this.scope.cancellation || this.isCovered) return;
    for (const scope of this.scope.nearby()) if (scope.cancellation) logOf(scope).outlivedCancellation = true;
  }

  protected close(): void {
    for (const log of this.waiting.splice(0)) log.pending?.delete(this);
  }
}

/** The name may come from outside, so it is escaped. */
export function nameOf({ action, target }: EffectSpec): string {
  return JSON.stringify(`${action} ${target}`.trim().slice(0, MAX_NAME_LENGTH)).slice(1, -1);
}

export function identityOf(spec: EffectSpec): string {
  return `${nameOf(spec)} ${spec.subject ?? ''}`;
}

const isAttemptOrKeyed = ({ kind }: Scope): boolean => kind === 'attempt' || kind === 'keyed';

const mayBeRepeated = ({ kind }: Scope): boolean => kind === 'attempt' || kind === 'handler';
