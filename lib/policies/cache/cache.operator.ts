import { Observable, type Subscriber } from 'rxjs';
import type {
  CallEventSource,
  MethodDeclaration,
  PolicyExecution,
  PolicyFailure,
  PolicyStage,
} from '../../core/contract.js';
import type { CacheSettings } from './cache.options.js';
import type { CacheState } from './cache.state.js';
import { type Cargo, Flight, JOINABLE_MS, type Member, unshareable, usableEntryOf } from './flight.js';
import { Kept, UnshareableError } from './kept.js';
import { idOf } from './key.js';
import type { Entry } from './shelf.js';

/** An old value has answered in place of a failure. */
export interface CacheStaleEvent extends CallEventSource {
  readonly type: 'cache-stale';
  readonly ageMs: number;
  readonly error?: unknown;
}

/** A refresh begins this much of `ttlMs` before the end, or more if the dependency is slow. */
const LEAD = { least: 0.2, most: 0.5, loads: 2 };
/** A caller with less of its deadline left than this does not ask again. */
const LEAST_TIME_LEFT = 0.1;

type Call = PolicyExecution<CacheState>;

export function cacheStage(
  settings: CacheSettings,
  { hasDeadline, isStream }: MethodDeclaration,
): PolicyStage<CacheState> {
  if (isStream) throw new Error('@Cached cannot share a stream. Cache a method that returns its values at once.');
  return {
    traits: { readsValues: true },

    run(call): void {
      if (call.cancellation) return call.fail(call.cancellation);
      if (call.isStream) throw unshareable(call.method, new UnshareableError('a stream'));
      const id = keyOf(call, settings);
      const shelf = call.state.shelfOf(call);
      const entry = shelf.get(id, call.partition);
      const leftMs = entry ? entry.at + settings.ttlMs - call.now() : 0;
      if (!entry || leftMs <= 0) return new Lookup(call, { shelf, id, settings }, hasDeadline === true).load();
      call.state.counts.hits++;
      if (isDue(entry, leftMs, call.now(), settings.ttlMs) && !shelf.flights.has(id) && call.mayDetach()) {
        entry.triedAt = call.now();
        const limitMs = hasDeadline ? undefined : Math.max(JOINABLE_MS, Math.ceil(2 * LEAD.loads * entry.tookMs));
        Object.assign(call.args, call.args.map(copyOfArgument));
        new Flight(call, { shelf, id, settings }, undefined, limitMs).start();
      }
      call.answer('cached', copiesOf(entry));
    },
  };
}

/** A refresh outlasts its caller, who is then free to edit its arguments. Any but plain data may matter by its identity. */
function copyOfArgument(arg: unknown): unknown {
  try {
    return Array.isArray(arg) || arg?.constructor === Object ? new Kept(arg).copy() : arg;
  } catch {
    return arg;
  }
}

/** Shared work under a `@Deadline` further out must time out too, and just before it, or no circuit would count a hang. */
function borrowedLimitMs({ deadline, remainingMs }: Call): number | undefined {
  if (deadline?.source !== 'declared') return undefined;
  return remainingMs > deadline.ms / 2 + 1 ? Math.floor(remainingMs - 1) : deadline.ms;
}

const copiesOf = ({ values }: Entry): unknown[] => values.map((value) => value.copy());

function keyOf({ instance, args, method, methodId }: Call, settings: CacheSettings): string {
  if (methodId === 'execute')
    throw new TypeError(
      'execute: "cache" needs an "operation", which keeps its entries apart from those of other work.',
    );
  const key = settings.key.apply(instance, args as unknown[]);
  // A forgotten `return`, or a misspelt member, would give every caller the same answer.
  if (key === undefined && (typeof methodId === 'string' || args.some((arg) => arg !== undefined)))
    throw new TypeError(`${method}: its cache key is undefined. If that is meant, return it in an array.`);
  return idOf(key, method);
}

/** A refresh that fails is tried again half way to the end. */
function isDue({ tookMs, triedAt }: Entry, leftMs: number, now: number, ttlMs: number): boolean {
  const leadMs = Math.min(LEAD.most * ttlMs, Math.max(LEAD.least * ttlMs, LEAD.loads * tookMs));
  return leftMs <= leadMs && now - triedAt >= leftMs;
}

/** A call that found no fresh value. */
class Lookup implements Member {
  private flight!: Flight;
  private subscriber!: Subscriber<unknown>;
  private leave: (() => void) | undefined = undefined;
  private isStarter = false;
  private hasValue = false;

  constructor(
    private readonly call: Call,
    private readonly cargo: Cargo,
    private readonly hasDeadline: boolean,
  ) {}

  load(): void {
    const { call } = this;
    // What a transaction reads may be undone, so it is for no one else.
    if (!call.mayDetach()) return void call.proceed();
    const isJoining = this.findFlight() !== undefined;
    call.state.counts[isJoining ? 'joined' : 'misses']++;
    // That flight is a probe, which may hang.
    if (isJoining && call.wouldRefuse(0) && this.answerStale(undefined)) return;
    call.whenCancelled((failure) => {
      if (failure.outcome.expired) this.flight.closeToNewcomers();
      this.answerStale(failure);
    });
    call.reply(
      new Observable((subscriber) => {
        this.subscriber = subscriber;
        this.join();
        return () => this.leave?.();
      }),
    );
  }

  next(value: unknown): void {
    this.hasValue = true;
    this.call.resume(() => this.subscriber.next(value));
  }

  complete(): void {
    this.call.resume(() => this.subscriber.complete());
  }

  error(failure: PolicyFailure): void {
    this.call.resume(() => {
      if (this.answerStale(failure)) return;
      if (this.hasTimeOfItsOwn(failure)) this.join();
      else this.subscriber.error(failure);
    });
  }

  loadAgain(): void {
    this.call.resume(() => this.join());
  }

  private findFlight(): Flight | undefined {
    return this.cargo.shelf.flights.get(this.cargo.id)?.findLast((flight) => flight.suits(this.call));
  }

  private join(): void {
    const running = this.findFlight();
    const flight = (this.flight =
      running ?? new Flight(this.call, this.cargo, this, this.hasDeadline ? undefined : borrowedLimitMs(this.call)));
    this.isStarter = !running;
    this.leave = flight.join(this);
    if (!running) flight.start();
  }

  /** Whether the flight ended for a reason that was its starter's alone: its deadline, or a signal among its arguments. */
  private hasTimeOfItsOwn(failure: PolicyFailure): boolean {
    const { call } = this;
    const { kind, expired } = failure.outcome;
    if (this.isStarter || this.hasValue || call.runtime.shuttingDown) return false;
    if (kind !== 'cancelled' && (expired?.depth !== 0 || call.values.wait)) return false;
    // One with no deadline of its own is still under its caller's.
    const leftMs = expired && this.hasDeadline ? call.startedAt + expired.ms - call.now() : call.remainingMs;
    if (leftMs < LEAST_TIME_LEFT * (expired?.ms ?? 0) || call.objectionToSubstitute(failure)) return false;
    if (expired && this.hasDeadline)
      call.setLimit({ ms: Math.ceil(leftMs), name: 'what was left of the call’s deadline' });
    return true;
  }

  private answerStale(failure: PolicyFailure | undefined): boolean {
    const { call } = this;
    const { onStale } = this.cargo.settings;
    const entry = usableEntryOf(this.cargo, call);
    if (!entry || this.hasValue) return false;
    if (failure && (!call.isOutage(failure) || call.objectionToSubstitute(failure))) return false;
    const staleness = { ageMs: Math.round(call.now() - entry.at), ...(failure && { error: failure.error }) };
    call.state.counts.stale++;
    call.emit<CacheStaleEvent>({ type: 'cache-stale', ...staleness });
    const marked = (value: unknown): unknown => {
      const given = call.perform(() => onStale?.call(call.instance, value, staleness, ...call.args));
      return given === undefined ? value : given;
    };
    call.resume(() => call.answer('stale', copiesOf(entry).map(marked)));
    return true;
  }
}
