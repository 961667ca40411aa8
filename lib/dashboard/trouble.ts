import { callsOf, type Counts, lostOf } from './counts.js';
import type { DependencyReading, Guards, Reading } from './report.js';
import type { Level, Since } from './view.js';

// How bad things are, as a score from 0 to 1: the share of calls that go wrong, or what stands in for it.

/** A rare failure is ordinary, and would put every busy dependency in trouble. What only would have happened scores below it. */
const TROUBLING = 0.01;
/** The lowest score of real trouble. */
export const SLIGHT = 0.011;
/** Among thousands of keys, or in a few seconds, less than this comes by chance. */
const TELLING = { calls: 3, share: 0.1 };
/** So that one key ranks above a dependency that loses a few calls, and below one that loses most. */
export const KEY_WEIGHT = 0.25;
const STATES = { open: 1, 'half-open': 0.5, closed: 0, none: 0 };
const PAUSED = 0.5;
/** Calls that nothing will end are trouble, however many others are answered. */
const ENDLESS = 0.1;

type Figures = Omit<Reading, 'score' | 'name'>;

export const levelOf = (score: number): Level => (score > TROUBLING ? 'trouble' : score > 0 ? 'would' : 'well');

/** The calls that are stuck in a queue. A bulkhead's often holds a few for a moment. */
export function heldOf({ guards: { slots, quota, observed }, flight }: Figures): number {
  const forSlots = slots?.queued ?? 0;
  return (quota?.queued ?? 0) + (observed ? forSlots : Math.min(forSlots, flight?.waiting ?? 0));
}

/** Over the last minute, unless its last quarter was clearly worse: a busy minute would hide an outage's start. */
export function shareOf(figures: Figures): { share: number; calls: number; isLately: boolean } {
  const stuck = (figures.flight?.hung ?? 0) + (figures.guards.observed ? 0 : heldOf(figures));
  const over = (counts: Counts): { share: number; calls: number } => {
    const ended = callsOf(counts);
    const calls = lostOf(ended) + stuck;
    return { share: calls && calls / (calls + ended.answered), calls };
  };
  const [minute, lately] = [over(figures.counts), over(figures.lately)];
  const isLately = isTelling(lately.calls, lately.share) && lately.share > minute.share * 1.2;
  return { ...(isLately ? lately : minute), isLately };
}

export function scoreOf(figures: Figures, isKey: boolean): number {
  const { guards, flight, counts } = figures;
  const weigh = (calls: number, share: number): number => (!isKey || isTelling(calls, share) ? share : 0);
  const { calls, share } = shareOf(figures);
  const real = Math.max(
    weigh(calls, share),
    flight?.endless ? ENDLESS : 0,
    guards.observed ? 0 : scoreOfGuards(guards),
  );
  if (real > TROUBLING) return Math.max(real, SLIGHT);
  if (!guards.observed) return 0;
  const stopped = (counts.would ?? 0) + heldOf(figures);
  const would = Math.max(scoreOfGuards(guards), weigh(stopped, stopped / Math.max(1, stopped, counts.answered ?? 0)));
  return would > TROUBLING ? would * TROUBLING : 0;
}

/** The score of trouble whose share is not known. */
export const unknownScore = ({ observed }: Guards): number => (observed ? TROUBLING * TROUBLING : SLIGHT);

export function earliest(times: (Since | undefined)[]): Since | undefined {
  return times.reduce((found, since) => (since && !(found && found.at <= since.at) ? since : found), undefined);
}

const byName = new Intl.Collator('en', { numeric: true }).compare;
const isIdle = ({ rate, flight }: Reading): number => Number(rate === 0 && !flight);

export function worstFirst(a: DependencyReading, b: DependencyReading): number {
  return (
    b.score - a.score || isIdle(a) - isIdle(b) || Number(b.critical) - Number(a.critical) || byName(a.name, b.name)
  );
}

function scoreOfGuards({ state, quota }: Guards): number {
  return Math.max(STATES[state], quota?.pausedForMs ? PAUSED : 0);
}

function isTelling(calls: number, share: number): boolean {
  return calls >= TELLING.calls && share >= TELLING.share;
}
