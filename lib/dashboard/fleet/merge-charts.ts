import { rounded, sumOf } from '../counts.js';
import type { Frame, State, Trend } from '../view.js';

const WORST_FIRST = ['open', 'half-open', 'closed'] as const;

export const worstState = (states: (string | undefined)[]): State | undefined =>
  WORST_FIRST.find((state) => states.includes(state));

export function mergeTrends(trends: Trend[]): Trend | undefined {
  const add = (series: keyof Trend): number[] =>
    columnsOf(trends.map((trend) => trend[series])).map((counts) => sumOf(counts, (count) => count));
  return trends[0] && { answered: add('answered'), lost: add('lost') };
}

export function mergeFrames(lists: Frame[][]): Frame[] {
  return columnsOf(lists).map((frames) => {
    const observed = frames.every((frame) => frame.observed);
    const deciding = frames.filter((frame) => frame.observed === observed);
    const sum = (name: keyof Frame, of = frames): number => rounded(sumOf(of, (frame) => Number(frame[name] ?? 0)));
    // Quantiles do not add up, so they are the slowest replica's.
    const slowest = (name: 'p50' | 'p99'): number | undefined =>
      Math.max(...frames.map((frame) => frame[name] ?? 0)) || undefined;
    return {
      answered: sum('answered'),
      cached: sum('cached'),
      fallback: sum('fallback'),
      refused: sum('refused'),
      failed: sum('failed'),
      attempts: sum('attempts'),
      p50: slowest('p50'),
      p99: slowest('p99'),
      observed,
      state: worstState(deciding.map(({ state }) => state)),
      active: sum('active', deciding),
      queued: sum('queued', deciding),
      limit: sum('limit', deciding) || undefined,
      tokens: sum('tokens', deciding),
    };
  });
}

/** Each list ends at about the present, and some began later than others. */
function columnsOf<Item>(lists: Item[][]): Item[][] {
  const length = Math.max(0, ...lists.map((list) => list.length));
  return Array.from({ length }, (_, index) => lists.flatMap((list) => list.at(index - length) ?? []));
}
