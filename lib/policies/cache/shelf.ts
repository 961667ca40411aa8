import { LRUCache } from 'lru-cache';
import type { Kept } from './kept.js';

/** For each method, by an estimate. */
export const MAX_BYTES = 64 * 2 ** 20;

/** One answer of the dependency: a Promise's value, or all of an Observable's. */
export interface Entry {
  readonly values: readonly Kept[];
  readonly partition: string | undefined;
  readonly at: number;
  /** How long it took to come. */
  readonly tookMs: number;
  /** When a refresh last began. */
  triedAt: number;
}

/** A call of the dependency that is under way. */
export interface Loading {
  /** Its answer is too old to be kept or joined. */
  isVoid: boolean;
}

/** The entries of one method, and the calls that are loading them, oldest first. */
export class Shelf<Flight extends Loading> {
  readonly flights = new Map<string, Flight[]>();

  /** Made for the first entry, since it takes all its room at once. */
  private entries: LRUCache<string, Entry> | undefined = undefined;

  get size(): number {
    return this.entries?.size ?? 0;
  }

  get(id: string, partition: string | undefined): Entry | undefined {
    const entry = this.entries?.get(id);
    return entry?.partition === partition ? entry : undefined;
  }

  set(id: string, entry: Entry, max: number): void {
    const earlier = this.entries;
    if (earlier?.max !== max) {
      const sizeCalculation = ({ values }: Entry): number => values.reduce((sum, { bytes }) => sum + bytes, 1);
      this.entries = new LRUCache({ max, maxSize: MAX_BYTES, sizeCalculation });
      for (const [key, kept] of earlier?.rentries() ?? []) this.entries.set(key as string, kept as Entry);
    }
    this.entries?.set(id, entry);
  }

  delete(id: string): void {
    this.entries?.delete(id);
  }

  addFlight(id: string, flight: Flight): void {
    this.flights.set(id, [...(this.flights.get(id) ?? []), flight]);
  }

  /** What an older flight brings must not replace what this one has, if it has `answered`. */
  removeFlight(id: string, flight: Flight, answered: boolean): void {
    const flights = this.flights.get(id) ?? [];
    if (answered) for (const older of flights.slice(0, Math.max(0, flights.indexOf(flight)))) older.isVoid = true;
    const rest = flights.filter((other) => other !== flight && !other.isVoid);
    if (rest.length > 0) this.flights.set(id, rest);
    else this.flights.delete(id);
  }

  /** With no id, every entry. */
  invalidate(id?: string): void {
    if (id === undefined) this.entries = undefined;
    else this.delete(id);
    for (const key of id === undefined ? [...this.flights.keys()] : [id]) {
      for (const flight of this.flights.get(key) ?? []) flight.isVoid = true;
      this.flights.delete(key);
    }
  }
}
