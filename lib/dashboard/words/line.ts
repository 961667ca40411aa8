import { allOf, callsOf, type Ending, GROUPS, lostOf, rounded } from '../counts.js';
import type { Quota, Reading, Slots } from '../report.js';
import { heldOf, levelOf, shareOf } from '../trouble.js';
import type { Line } from '../view.js';
import { counted, figure, present, span } from './phrases.js';
import { reasonOf } from './reasons.js';

/** A reading in words. What only would have happened goes in `would`, or begins with that word. */
export function lineOf(reading: Reading, now: number): Line {
  const { name, score, since, rate, flight, guards, counts } = reading;
  const { observed, state, slots, quota } = guards;
  const { failed, refused, fallback } = callsOf(counts);
  const cell = (words: string): string => (observed && words ? `would be ${words}` : words);
  const held = heldOf(reading);
  const queue = held > 0 && score > 0 && counted(held, 'call');
  return {
    name,
    level: levelOf(score),
    tags: present(reading.isTarget && 'target'),
    circuit: state === 'none' ? state : cell(state),
    state,
    observed,
    share: rounded(shareOf(reading).share),
    since,
    rate: rounded(rate),
    running: flight?.running ?? 0,
    failed,
    refused,
    fallback,
    bulkhead: cell(slots ? describeSlots(slots) : ''),
    rateLimit: cell(quota ? describeQuota(quota) : ''),
    notes: present(
      describeHang(reading, now),
      ...(observed ? [] : [...guards.notes, queue && `${queue} held in a queue.`]),
      ...describeCalls(reading),
    ),
    would: observed ? present(...guards.notes, queue && `Would have ${queue} held in a queue.`) : [],
  };
}

function describeHang({ flight }: Reading, now: number): string | undefined {
  if (flight?.hungSince === undefined) return undefined;
  const { hung, endless, hungSince } = flight;
  const deadlines = endless === 0 ? '' : `, ${endless < hung ? `${figure(endless)} ` : ''}with no deadline`;
  return `${counted(hung, 'call')} hanging${deadlines}. The oldest has run for ${span(now - hungSince)}.`;
}

/** They split the columns' own counts, so that the row has one count of each thing. */
function describeCalls(reading: Reading): string[] {
  const { counts } = reading;
  const { timeout, stale, cached } = counts;
  const refusals = Object.entries(counts)
    .filter(([ending]) => GROUPS[ending as Ending] === 'refused')
    .map(([ending, count]) => `${figure(count)} ${reasonOf(ending)}`);
  return present(
    shareOf(reading).isLately && 'Worse in the last 15 s.',
    hasRecovered(reading) && 'None failed in the last 15 s.',
    timeout && `Timed out: ${figure(timeout)}.`,
    refusals.length > 0 && `Refused: ${refusals.join(', ')}.`,
    stale && `Stale values served: ${figure(stale)}.`,
    cached && `The cache answered ${Math.floor((100 * cached) / allOf(callsOf(counts)))}% of calls.`,
  );
}

/** The minute's counts keep it among the troubled for a while. */
function hasRecovered(reading: Reading): boolean {
  const { score, counts, lately } = reading;
  const isServing = Boolean(lately.answered) && lostOf(callsOf(lately)) === 0;
  return isServing && levelOf(score) === 'trouble' && lostOf(callsOf(counts)) > 0;
}

function describeSlots({ active, queued, limit }: Slots): string {
  const load = limit === undefined ? `${active} in use` : `${active} of ${limit}`;
  return present(load, queued && `${figure(queued)} queued`).join(', ');
}

function describeQuota({ limit, remaining, learnedRate, queued, pausedForMs }: Quota): string {
  return present(
    limit !== undefined && (remaining === undefined ? `limit ${limit}` : `${Math.floor(remaining)} of ${limit} left`),
    learnedRate !== undefined && `learned ${Number(learnedRate.toPrecision(2))}/s`,
    queued && `${figure(queued)} queued`,
    pausedForMs && `paused ${span(pausedForMs)}`,
  ).join(', ');
}
