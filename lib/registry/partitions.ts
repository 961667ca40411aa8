import { inspect } from 'node:util';
import { LinkedList } from '../support/linked-list.js';
import { sha256 } from '../support/sha256.js';
import type { PartitionsSettings } from './partitions.options.js';
import type { PartitionsSnapshot } from './policy-types.js';
import { type StateOwner, StateSet, viewsOf } from './state-set.js';

/** Longer keys are hashed, so that outside input cannot make the table large. */
const MAX_KEY_LENGTH = 128;

export function toPartitionKey(value: unknown, place: string): string | undefined {
  if (value === undefined || value === null) return undefined;
  if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'bigint') {
    throw new TypeError(`${place}: partitionBy gave ${inspect(value, { depth: 0 })}. Return a string or a number.`);
  }
  const key = String(value);
  return key.length > MAX_KEY_LENGTH ? sha256(key) : key;
}

/** The per-key state of one dependency. Idle keys are evicted as others are used, so there is no timer. */
export class Partitions {
  private readonly byKey = new Map<string | undefined, StateSet>();
  private readonly idle = new LinkedList<StateSet>();
  /** With `notable`, it lets a snapshot visit only the keys that have something to report. */
  private readonly busy = new LinkedList<StateSet>();
  private readonly notable = new Set<StateSet>();

  constructor(
    private settings: PartitionsSettings,
    private readonly owner: StateOwner,
  ) {}

  all(): StateSet[] {
    return [...this.byKey.values()];
  }

  /** Those that are in use, or have something to report. */
  reporting(): StateSet[] {
    return [...this.busy.toArray(), ...[...this.notable].filter(({ users }) => users === 0)];
  }

  find(key: string): StateSet | undefined {
    return this.byKey.get(key);
  }

  /** `undefined` if the table is full of keys that all have calls in flight. */
  findOrCreate(key: string, now: number): StateSet | undefined {
    this.evict(0, now);
    const known = this.find(key);
    if (known) return known;
    this.evict(1, now);
    if (this.byKey.size >= this.settings.max) return undefined;
    const states = new StateSet(key, this.owner);
    this.byKey.set(key, states);
    return states;
  }

  configure(settings: PartitionsSettings): void {
    this.settings = settings;
    this.evict(0);
    for (const states of this.byKey.values()) states.configure();
  }

  snapshot(): PartitionsSnapshot {
    this.evict(0);
    const reporting = this.reporting();
    const { custom, ...listed } = viewsOf(this.owner.policies, (policy) =>
      policy.state?.totals?.(reporting.map((set) => set.of(policy))),
    );
    return Object.assign(
      { keys: this.byKey.size },
      ...Object.values(listed),
      custom && { custom },
    ) as PartitionsSnapshot;
  }

  onChange(states: StateSet, change: 'use' | 'notable'): void {
    if (states.evicted) return;
    if (change === 'notable') {
      if (states.notables > 0) this.notable.add(states);
      else this.notable.delete(states);
      return;
    }
    states.unlink();
    if (states.users > 0) return void this.busy.append(states);
    states.idleSince = this.owner.runtime.clock.now();
    this.idle.append(states);
  }

  private evict(room: number, now: number = this.owner.runtime.clock.now()): void {
    const { max, idleMs } = this.settings;
    const staleBefore = now - idleMs;
    for (let states = this.idle.first; states; states = this.idle.first) {
      if (states.idleSince > staleBefore && this.byKey.size + room <= max) return;
      states.unlink();
      this.byKey.delete(states.partition);
      this.notable.delete(states);
      states.evicted = true;
    }
  }
}
