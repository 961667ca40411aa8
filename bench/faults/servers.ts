import type { Chance } from '../support/chance.js';
import { isWithin, type Server, type Span } from './fault.js';

/** How widely latencies vary about their mean, unless a fault says otherwise. */
export const SIGMA = 0.25;

/** Has room for any number of calls. */
export function roomyServer(chance: Chance, meanMsAt: (atMs: number) => number, sigma = SIGMA): Server {
  const spread = chance.spread(sigma);
  return (atMs) => ({ afterMs: meanMsAt(atMs) * spread() });
}

export interface Workers {
  readonly count: number;
  readonly serviceMs: number;
  /** From `atMs` on, only `count` of them are left. */
  readonly cut?: { readonly atMs: number; readonly count: number };
  /** No work is done in this span. */
  readonly stall?: Span;
}

/** Workers, in multiples of three, that serve `perSecond` between them in about `serviceMs` each. */
export function workersFor(perSecond: number, serviceMs: number): Workers {
  const count = 3 * Math.max(1, Math.round((perSecond * serviceMs) / 3000));
  return { count, serviceMs: (count * 1000) / perSecond };
}

/** First in, first out, with no limit. Like most servers, it still does the work of a caller that has left. */
export function queueingServer(spread: () => number, { count, serviceMs, cut, stall }: Workers): Server {
  const freeAtMs = new Array<number>(count).fill(0);
  return (atMs) => {
    if (cut && atMs >= cut.atMs) freeAtMs.length = cut.count;
    const soonestMs = Math.min(...freeAtMs);
    const readyMs = Math.max(atMs, soonestMs);
    const startMs = stall && isWithin(stall, readyMs) ? stall.toMs : readyMs;
    const doneMs = startMs + serviceMs * spread();
    const pausedMs = stall && startMs < stall.fromMs && doneMs > stall.fromMs ? stall.toMs - stall.fromMs : 0;
    freeAtMs[freeAtMs.indexOf(soonestMs)] = doneMs + pausedMs;
    return { afterMs: doneMs + pausedMs - atMs };
  };
}
