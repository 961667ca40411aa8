import type { DependencyReading, Reading } from './report.js';
import { shareOf } from './trouble.js';
import type { Entry, Query } from './view.js';

// What a query picks out. A replica picks before it reports, and the one that answers picks again from the sum.

const MAX_KEYS = { closed: 3, open: 20 };
const MAX_EVENTS = 50;
/** Of those, the places kept for the starts of outages. */
const MAX_ONGOING = 25;

export const matches = (text: string | undefined, filter: string): boolean =>
  text !== undefined && text.toLowerCase().includes(filter);

export function isFound({ name, keys }: DependencyReading, filter: string): boolean {
  return matches(name, filter) || keys.some((key) => matches(key.name, filter));
}

export function keysShown(dependency: string, { open }: Query): number {
  return open.includes(dependency) ? MAX_KEYS.open : MAX_KEYS.closed;
}

/** Worst first: the sick keys and the targets, or else the keys that the filter found the dependency by. */
export function pickKeys(dependency: string, keys: Reading[], { filter }: Query): Reading[] {
  const isByName = matches(dependency, filter);
  return keys
    .filter(({ name, score, isTarget }) => (isByName ? score > 0 || isTarget : matches(name, filter)))
    .map((key) => ({
      key,
      isExact: Number(!isByName && key.name.length === filter.length),
      // Coarse, so that keys of a kind keep their places.
      size: 32 - Math.clz32(shareOf(key).calls),
    }))
    .sort(
      (a, b) =>
        b.isExact - a.isExact || b.key.score - a.key.score || b.size - a.size || (a.key.name < b.key.name ? -1 : 1),
    )
    .map(({ key }) => key);
}

/** It keeps their order, which is newest first. */
export function pickEvents(entries: Entry[], filter: string): Entry[] {
  const found = entries.filter(({ dependency, key }) => matches(dependency, filter) || matches(key, filter));
  const kept = new Set(found.filter(({ isOngoing }) => isOngoing).slice(-MAX_ONGOING));
  for (const entry of found.toSorted((a, b) => b.lastAt - a.lastAt)) if (kept.size < MAX_EVENTS) kept.add(entry);
  return found.filter((entry) => kept.has(entry));
}
