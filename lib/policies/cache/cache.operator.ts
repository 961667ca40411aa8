import { Observable, type Observer, type Subscriber } from 'rxjs';
import type { CallEventSource, PolicyExecution, PolicyFailure, PolicyStage } from '../../core/contract.js';
import type { CacheSettings } from './cache.options.js';
import type { CacheState } from './cache.state.js';
import { Flight, unshareable } from './flight.js';
import { UnshareableError } from './kept.js';
import { idOf } from './key.js';
import type { Entry, Shelf } from './shelf.js';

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

export function cacheStage(settings: CacheSettings): PolicyStage<CacheState> {
  return {
    traits: { readsValues: true },

    run(call): void {
      if (call.cancellation) return call.fail(call.cancellation);
      if (call.isStream) throw unshareable(call.method, new UnshareableError('a stream'));
      const id = keyOf(call, settings);
      const shelf = call.state.shelfOf(call);
      const entry = shelf.get(id, call.partition);
      const leftMs = entry ? entry.at + settings.ttlMs - call.now() : 0;
      if (!entry || leftMs <= 0) return new Lookup(call, shelf, id, settings).load();
      call.state.counts.hits++;
      if (isDue(entry, leftMs, call.now(), settings.ttlMs) && !shelf.flights.has(id) && call.mayDetach()) {
        entry.triedAt = call.now();
        new Flight(call, shelf, id, settings, true).start();
      }
      call.answer('cached', copiesOf(entry));
    },
  };
}

const copiesOf = ({ values }: Entry): unknown[] => values.map((value) => value.copy());

function keyOf({ instance, args, method }: Call, settings: CacheSettings): string {
  const key = settings.key.apply(instance, args as unknown[]);
  // A forgotten `return`, or a misspelt member, would give every caller the same answer.
  if (key === undefined && args.some((arg) => arg !== undefined))
    throw new TypeError(`${method}: its cache key is undefined. If that is meant, return it in an array.`);
  return idOf(key, method);
}

/** A refresh that fails is tried again half way to the end. */
function isDue({ tookMs, triedAt }: Entry, leftMs: number, now: number, ttlMs: number): boolean {
  const leadMs = Math.min(LEAD.most * ttlMs, Math.max(LEAD.least * ttlMs, LEAD.loads * tookMs));
  return leftMs <= leadMs && now - triedAt >= leftMs;
}

/** A call that found no fresh value. */
class Lookup implements Observer<unknown> {
  private flight!: Flight;
  private subscriber!: Subscriber<unknown>;
  private leave: (() => void) | undefined = undefined;
  private isStarter = false;
  private hasValue = false;

  constructor(
    private readonly call: Call,
    private readonly shelf: Shelf<Flight>,
    private readonly id: string,
    private readonly settings: CacheSettings,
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

  private findFlight(): Flight | undefined {
    return this.shelf.flights.get(this.id)?.findLast((flight) => flight.suits(this.call));
  }

  private join(): void {
    const running = this.findFlight();
    const flight = (this.flight = running ?? new Flight(this.call, this.shelf, this.id, this.settings));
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
    const leftMs = expired ? call.startedAt + expired.ms - call.now() : Infinity;
    if (leftMs < LEAST_TIME_LEFT * (expired?.ms ?? 0) || call.objectionToSubstitute(failure)) return false;
    if (expired) call.setLimit({ ms: Math.ceil(leftMs), name: 'what was left of the call’s deadline' });
    return true;
  }

  private answerStale(failure: PolicyFailure | undefined): boolean {
    const { call } = this;
    const { ttlMs, staleMs, onStale } = this.settings;
    const entry = this.shelf.get(this.id, call.partition);
    const ageMs = entry ? call.now() - entry.at : Infinity;
    if (!entry || ageMs >= ttlMs + staleMs || this.hasValue) return false;
    if (failure && (!call.isOutage(failure) || call.objectionToSubstitute(failure))) return false;
    const staleness = { ageMs: Math.round(ageMs), ...(failure && { error: failure.error }) };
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
