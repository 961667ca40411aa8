import type { PolicyExecution, PolicyHost } from '../../core/contract.js';
import type { Flight } from './flight.js';
import { type CacheKey, idOf } from './key.js';
import { Shelf } from './shelf.js';

/** As many as can be told apart in events and metrics. */
const MAX_OPERATIONS = 100;

/** How the calls of a dependency's cached methods have been answered, since the boot. */
export interface CacheSnapshot {
  readonly entries: number;
  readonly hits: number;
  /** Calls that asked the dependency, and calls that shared such a call's answer. */
  readonly misses: number;
  readonly joined: number;
  /** Of those two, the calls that got an old value. */
  readonly stale: number;
}

/** A live view of the caches of a dependency's methods. */
export interface CacheHandle {
  /** Forgets the key in each of them, or with no argument every key. What calls in flight bring is not kept. */
  invalidate(key?: CacheKey): void;
}

/** The shelves of one dependency. Its partitions share it. */
export class CacheState implements CacheHandle {
  readonly counts = { hits: 0, misses: 0, joined: 0, stale: 0 };

  private readonly shelves = new Set<Shelf<Flight>>();
  private readonly byMethod = new Map<unknown, Map<object | undefined, Shelf<Flight>>>();
  private operations = 0;
  private wasObserved: boolean;

  constructor(private readonly host: PolicyHost<CacheState>) {
    this.wasObserved = host.observed;
  }

  get isObserved(): boolean {
    return this.host.observed;
  }

  /** Two providers of one class, such as clients of two accounts, have a shelf each. */
  shelfOf({ methodId, provider, dependency }: PolicyExecution<CacheState>): Shelf<Flight> {
    const byProvider = this.byMethod.get(methodId);
    const known = byProvider?.get(provider);
    if (known) return known;
    if (typeof methodId === 'string' && ++this.operations > MAX_OPERATIONS)
      throw new TypeError(
        `"${dependency}" has ${MAX_OPERATIONS} cached operations already. Put what varies in the key.`,
      );
    const shelf = new Shelf<Flight>();
    this.byMethod.set(methodId, (byProvider ?? new Map()).set(provider, shelf));
    this.shelves.add(shelf);
    return shelf;
  }

  // A property, so that it may be passed around on its own.
  readonly invalidate = (...key: [CacheKey?]): void => {
    const id = key.length === 0 ? undefined : idOf(key[0], 'cache.invalidate');
    for (const shelf of this.shelves.values()) shelf.invalidate(id);
  };

  /** Entries that were only observed have no values. */
  followMode(): void {
    if (this.wasObserved !== this.isObserved) this.invalidate();
    this.wasObserved = this.isObserved;
  }

  snapshot(): CacheSnapshot | undefined {
    if (this.shelves.size === 0) return undefined;
    return { entries: [...this.shelves.values()].reduce((sum, { size }) => sum + size, 0), ...this.counts };
  }
}
