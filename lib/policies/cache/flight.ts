import { type Observer, Subscription } from 'rxjs';
import { discardBody } from '../../classify/responses.js';
import { type PolicyExecution, PolicyFailure, type PolicyWatcher, PRIORITIES } from '../../core/contract.js';
import type { CacheSettings } from './cache.options.js';
import { copyOfError, Kept, UnshareableError } from './kept.js';
import { idOf } from './key.js';
import type { Loading, Shelf } from './shelf.js';

/** With no deadline, a call that hangs must not take every later one with it. */
export const JOINABLE_MS = 10_000;
/** An Observable with more values than this is passed on, but neither kept nor joined. */
const MAX_VALUES = 1000;

const NOTHING = new Kept(undefined);
/** Among a call's values, the flights that it is a part of. */
const AROUND = Symbol('flights') as never;

type Call = PolicyExecution<{ readonly isObserved: boolean }>;

/** What a flight loads. */
export interface Cargo {
  readonly shelf: Shelf<Flight>;
  readonly id: string;
  readonly settings: CacheSettings;
}

/** Its entry, unless that is too old even for an outage. */
export function usableEntryOf({ shelf, id, settings }: Cargo, call: Call): ReturnType<Shelf<Flight>['get']> {
  const entry = shelf.get(id, call.partition);
  return entry && call.now() - entry.at < settings.ttlMs + settings.staleMs ? entry : undefined;
}

/** A caller that waits for a flight. */
export interface Member extends Observer<unknown> {
  /** The answer has turned out to be for the starter alone. */
  loadAgain(): void;
}

/** One call of the dependency, and the callers that share it. It belongs to none of them. */
export class Flight implements Loading, Observer<unknown>, PolicyWatcher {
  isVoid = false;

  private readonly startedAt: number;
  private readonly members = new Set<Member>();
  private readonly subscription = new Subscription();
  private readonly values: Kept[] = [];
  private readonly keyNow: () => unknown;
  private joinableUntil: number;
  private hasBegun = false;
  private isGood = true;

  constructor(
    private readonly starter: Call,
    private readonly cargo: Cargo,
    /** A refresh has none, and goes on with no callers. */
    private readonly owner: Member | undefined,
    /** For a method with no deadline of its own. */
    private readonly limitMs: number | undefined,
  ) {
    const { instance, args } = starter;
    this.keyNow = () => cargo.settings.key.apply(instance, args as unknown[]);
    this.startedAt = starter.now();
    this.joinableUntil = this.startedAt + JOINABLE_MS;
    cargo.shelf.addFlight(cargo.id, this);
  }

  suits(call: Call): boolean {
    const { starter } = this;
    if (this.isVoid || call.now() >= this.joinableUntil || call.partition !== starter.partition) return false;
    // It may be waiting for this very call, or for the slot of the call around it.
    if (flightsAround(call).includes(this) || (!this.hasBegun && call.isNested)) return false;
    // Its work has the starter's place in every queue, which must be no worse than the call's own.
    const isAsUrgent = PRIORITIES.indexOf(starter.priority) <= PRIORITIES.indexOf(call.priority);
    return isAsUrgent && !call.values.wait === !starter.values.wait;
  }

  start(): void {
    const { starter, limitMs } = this;
    starter.passOn({ [AROUND]: [...flightsAround(starter).filter(({ isVoid }) => !isVoid), this] });
    this.subscription.add(starter.fork({ detached: true, limitMs, watcher: this }).subscribe(this));
  }

  /** Gives the function with which it leaves. */
  join(member: Member): () => void {
    this.members.add(member);
    for (const value of this.values) member.next(value.copy());
    return () => {
      this.members.delete(member);
      if (this.members.size > 0 || !this.owner || this.subscription.closed) return;
      // A caller who takes only the first value leaves just before the end.
      if (this.values.length > 0) void Promise.resolve().then(() => this.members.size === 0 && this.end(false));
      else this.end(false);
    };
  }

  /** A caller's time has run out, so it may be hanging. */
  closeToNewcomers(): void {
    this.joinableUntil = -Infinity;
  }

  canGoElsewhere(): boolean {
    return usableEntryOf(this.cargo, this.starter) !== undefined;
  }

  onAttempt(): void {
    this.hasBegun = true;
  }

  next(value: unknown): void {
    const { starter, values } = this;
    if (this.subscription.closed) return;
    let kept: Kept;
    try {
      kept = new Kept(value);
    } catch (error) {
      if (!starter.state.isObserved) discardBody(value);
      return this.error(new PolicyFailure(unshareable(starter.method, error), { kind: 'bug' }));
    }
    if (this.isGood && values.length === 0 && !this.isForAll()) this.sendOthersAway();
    this.isGood &&= !starter.isFailure(value) && values.length < MAX_VALUES;
    if (this.isGood) values.push(starter.state.isObserved ? NOTHING : kept);
    else this.closeToNewcomers();
    for (const member of [...this.members]) member.next(kept.copy());
  }

  error(failure: PolicyFailure): void {
    const isGone = failure.outcome.kind === 'answered';
    if (isGone && !this.isForAll()) this.sendOthersAway();
    if (isGone && !this.isVoid) this.cargo.shelf.delete(this.cargo.id);
    const members = this.end(isGone);
    // All are made before the first caller can edit the original.
    const own = members.map((member) =>
      member === this.owner ? failure : new PolicyFailure(copyOfError(failure.error), failure.outcome),
    );
    members.forEach((member, index) => member.error(own[index]));
  }

  complete(): void {
    const { starter, values } = this;
    const { shelf, id, settings } = this.cargo;
    if (this.isGood && !this.isVoid && settings.ttlMs + settings.staleMs > 0) {
      const at = starter.runtime.clock.now();
      shelf.set(
        id,
        { values, partition: starter.partition, at, tookMs: at - this.startedAt, triedAt: -Infinity },
        settings.max,
      );
    }
    for (const member of this.end(this.isGood)) member.complete();
  }

  /** Not if it has read inside a transaction, or if a starter that has left has since put its arguments to another use. */
  private isForAll(): boolean {
    if (!this.starter.mayDetach()) return false;
    try {
      return this.members.has(this.owner as Member) || idOf(this.keyNow(), '') === this.cargo.id;
    } catch {
      return false;
    }
  }

  private sendOthersAway(): void {
    this.isGood = false;
    this.isVoid = true;
    for (const member of [...this.members])
      if (member !== this.owner && this.members.delete(member)) member.loadAgain();
  }

  /** Gives the callers that are left. */
  private end(answered: boolean): Member[] {
    this.cargo.shelf.removeFlight(this.cargo.id, this, answered && !this.isVoid);
    this.isVoid = true;
    this.subscription.unsubscribe();
    return [...this.members];
  }
}

function flightsAround({ values }: Call): readonly Flight[] {
  return (values[AROUND] as Flight[] | undefined) ?? [];
}

export function unshareable(method: string, cause: unknown): TypeError {
  const what = cause instanceof UnshareableError ? cause.message : 'a value that failed to be read';
  return new TypeError(
    `${method}: @Cached cannot share an answer that is or holds ${what}. Return its data, such as the parsed body.`,
    cause instanceof UnshareableError ? undefined : { cause },
  );
}
