import type { Calls } from './view.js';

/** Each way that a call can end, and the column that counts it. */
export const GROUPS = {
  answered: 'answered',
  cached: 'cached',
  fallback: 'fallback',
  stale: 'fallback',
  failed: 'failed',
  timeout: 'failed',
  'circuit-open': 'refused',
  'bulkhead-full': 'refused',
  'rate-limited': 'refused',
  'too-many-waiting': 'refused',
  'shutting-down': 'refused',
  'own-policy': 'refused',
} as const satisfies Record<string, keyof Calls>;

export type Ending = keyof typeof GROUPS;

/** `would` is the refusals and timeouts of `observe` mode. The calls themselves are counted by how they really ended. */
export type Counts = Partial<Record<Ending | 'would', number>>;

export const noCalls = (): Calls => ({ answered: 0, cached: 0, fallback: 0, refused: 0, failed: 0 });

export function callsOf(counts: Counts): Calls {
  const calls = noCalls();
  for (const ending in counts) if (ending !== 'would') calls[GROUPS[ending as Ending]] += counts[ending as Ending] ?? 0;
  return calls;
}

/** Those that the dependency did not answer. A hit of the cache is neither answered nor lost. */
export const lostOf = ({ fallback, refused, failed }: Calls): number => fallback + refused + failed;

export const allOf = (calls: Calls): number => calls.answered + calls.cached + lostOf(calls);

export function addCounts<Sums extends Partial<Record<string, number>>>(sums: Sums, more: Sums): Sums {
  for (const name in more) sums[name] = ((sums[name] ?? 0) + (more[name] ?? 0)) as Sums[typeof name];
  return sums;
}

export function sumOf<Item>(items: readonly Item[], read: (item: Item) => number | undefined): number {
  return items.reduce((sum, item) => sum + (read(item) ?? 0), 0);
}

/** Three figures are all that the page shows, and they keep a poll short. */
export const rounded = (value: number): number => (Number.isInteger(value) ? value : Number(value.toPrecision(3)));
