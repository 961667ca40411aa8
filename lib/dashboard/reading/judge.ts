import type { Span } from '../recording/stopwatch.js';
import type { Tally } from '../recording/tally.js';
import { callsOf, lostOf } from '../counts.js';
import type { Flight, Guards, Reading } from '../report.js';
import { earliest, heldOf, levelOf, scoreOf, shareOf } from '../trouble.js';
import type { Since } from '../view.js';

/** What is known of a dependency or a key. */
export interface Evidence {
  readonly name: string;
  readonly isKey: boolean;
  readonly guards: Guards;
  readonly tally: Tally | undefined;
  readonly flight: Flight | undefined;
  /** When its circuit opened. */
  readonly openedAt: number | undefined;
}

const exactly = (at: number | undefined): Since | undefined => (at === undefined ? undefined : { at });

/** Says how bad it is, and since when. */
export function judge({ name, isKey, guards, tally, flight, openedAt }: Evidence, span: Span): Reading {
  const { counts, lately, rate } = tally?.read(span) ?? { counts: {}, lately: {}, rate: 0 };
  const reading: Reading = { name, score: 0, since: undefined, guards, flight, counts, lately, rate };
  reading.score = scoreOf(reading, isKey);
  const level = levelOf(reading.score);
  if (level === 'would') reading.since = exactly(openedAt);
  if (level !== 'trouble') return reading;
  reading.since = earliest([
    lostOf(callsOf(counts)) > 0 ? tally?.since(shareOf(reading).share, span) : undefined,
    exactly(flight?.hungSince),
    exactly(heldOf(reading) > 0 ? flight?.waitingSince : undefined),
    // Real trouble is not dated by what only would have happened.
    exactly(guards.observed ? undefined : openedAt),
  ]);
  return reading;
}
