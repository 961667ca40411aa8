import { type Observer, Subscription } from 'rxjs';
import { discardBody } from '../../classify/responses.js';
import { type PolicyExecution, PolicyFailure, PRIORITIES } from '../../core/contract.js';
import type { CacheSettings } from './cache.options.js';
import { Kept, UnshareableError } from './kept.js';
import type { Loading, Shelf } from './shelf.js';

/** With no deadline, a call that hangs must not take every later one with it. */
const JOINABLE_MS = 10_000;
/** An Observable with more values than this is passed on, but neither kept nor joined. */
const MAX_VALUES = 1000;

const NOTHING = new Kept(undefined);

type Call = PolicyExecution<{ readonly isObserved: boolean }>;

/** One call of the dependency, and the callers that share it. It belongs to none of them. */
export class Flight implements Loading, Observer<unknown> {
  isVoid = false;
  readonly startedAt: number;

  private readonly members = new Set<Observer<unknown>>();
  private readonly subscription = new Subscription();
  private readonly values: Kept[] = [];
  private joinableUntil: number;
  private isGood = true;

  constructor(
    private readonly starter: Call,
    private readonly shelf: Shelf<Flight>,
    private readonly id: string,
    private readonly settings: CacheSettings,
    /** It refreshes an entry, and so goes on with no callers. */
    private readonly isRefresh = false,
  ) {
    this.startedAt = starter.now();
    this.joinableUntil = this.startedAt + JOINABLE_MS;
    shelf.addFlight(id, this);
  }

  /** Its work has the starter's place in every queue, which must be no worse than the call's own. */
  suits(call: Call): boolean {
    const { starter } = this;
    if (this.isVoid || call.now() >= this.joinableUntil || call.partition !== starter.partition) return false;
    return (
      !call.values.wait === !starter.values.wait &&
      PRIORITIES.indexOf(starter.priority) <= PRIORITIES.indexOf(call.priority)
    );
  }

  start(): void {
    this.subscription.add(this.starter.fork({ detached: true }).subscribe(this));
  }

  /** Gives the function with which it leaves. */
  join(member: Observer<unknown>): () => void {
    this.members.add(member);
    for (const value of this.values) member.next(value.copy());
    return () => {
      this.members.delete(member);
      if (this.members.size > 0 || this.isRefresh || this.subscription.closed) return;
      // A caller who takes only the first value leaves just before the end.
      if (this.values.length > 0) void Promise.resolve().then(() => this.members.size === 0 && this.end(false));
      else this.end(false);
    };
  }

  /** A caller's time has run out, so it may be hanging. */
  closeToNewcomers(): void {
    this.joinableUntil = -Infinity;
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
    this.isGood &&= !starter.isFailure(value) && values.length < MAX_VALUES;
    if (this.isGood) values.push(starter.state.isObserved ? NOTHING : kept);
    else this.closeToNewcomers();
    for (const member of [...this.members]) member.next(kept.copy());
  }

  error(failure: PolicyFailure): void {
    const isGone = failure.outcome.kind === 'answered';
    if (isGone && !this.isVoid) this.shelf.delete(this.id);
    for (const member of this.end(isGone)) member.error(failure);
  }

  complete(): void {
    const { starter, values, settings } = this;
    if (this.isGood && !this.isVoid && settings.ttlMs + settings.staleMs > 0) {
      const at = starter.runtime.clock.now();
      const entry = { values, partition: starter.partition, at, tookMs: at - this.startedAt, triedAt: -Infinity };
      this.shelf.set(this.id, entry, settings.max);
    }
    for (const member of this.end(this.isGood)) member.complete();
  }

  /** Gives the callers that are left. */
  private end(answered: boolean): Observer<unknown>[] {
    this.shelf.removeFlight(this.id, this, answered);
    this.isVoid = true;
    this.subscription.unsubscribe();
    return [...this.members];
  }
}

export function unshareable(method: string, cause: unknown): TypeError {
  const what = cause instanceof UnshareableError ? cause.message : 'a value that failed to be read';
  return new TypeError(
    `${method}: @Cached cannot share an answer that is or holds ${what}. Return its data, such as the parsed body.`,
    cause instanceof UnshareableError ? undefined : { cause },
  );
}
