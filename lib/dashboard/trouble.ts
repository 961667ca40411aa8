import type { DependencySnapshot } from '../registry/policy-types.js';
import type { Traffic } from './view.js';

/** A rare failure is ordinary, and would put every busy dependency in trouble. */
const TROUBLING_SHARE = 0.01;

/** Worst first. They are coarse, so that rows keep their places while the numbers move. */
export enum Rank {
  Open,
  HalfOpen,
  KeysOpen,
  LosingCalls,
  Well,
  Idle,
}

export function rankOf({ breaker, partitions, rateLimit, recent = {} }: DependencySnapshot, traffic?: Traffic): Rank {
  if (breaker.state !== 'closed') return breaker.state === 'open' ? Rank.Open : Rank.HalfOpen;
  if (partitions?.open || partitions?.halfOpen) return Rank.KeysOpen;
  const answered = traffic?.answered ?? 0;
  // The snapshot also knows of the time before the page was opened, and of what was only observed.
  const noted = Object.values(recent).reduce((sum, count) => sum + count, 0);
  const lost = Math.max(noted, traffic ? traffic.fallback + traffic.refused + traffic.failed : 0);
  if (rateLimit?.pausedForMs || lost > (answered + lost) * TROUBLING_SHARE) return Rank.LosingCalls;
  return answered > 0 ? Rank.Well : Rank.Idle;
}
