import type { Attempt } from '../core/attempt.js';
import { systemClock } from '../support/clock.js';
import { processWide } from '../support/process-wide.js';
import { setBounded } from './bounded.js';
import type { MethodInterpreter } from './interpreter.js';

/** What has been seen of a method over all its calls. */
export class MethodHistory {
  /** Where its last request went. `undefined` for a method that was never seen to make one. */
  origin: string | undefined = undefined;
  /** Where its last write went. */
  writeOrigin: string | undefined = undefined;
  /** The fewest requests that an attempt has made before its first write. */
  requestsBeforeWrite = Infinity;
  /** When one of its writes was last seen in the context of another call. */
  crossedAt = -Infinity;
}

export function historyOf(attempt: Attempt): MethodHistory {
  return (attempt.call.method.interpreter as MethodInterpreter).history;
}

/** Something that was seen at an origin, in any context. It matters to a call whose request was sent from another's. */
type Sighting = 'failure' | 'stray write' | 'second write';

const sightings = processWide('sightings', () => new Map<string, number>());

export function noteSighting(sighting: Sighting, origin: string): void {
  setBounded(sightings, `${sighting} ${origin}`, systemClock.now());
}

/** Whether that happened while the attempt ran, at the origin that its method uses. */
export function wasSightedDuring(sighting: Sighting, attempt: Attempt): boolean {
  const { origin, writeOrigin } = historyOf(attempt);
  const seenAt = sightings.get(`${sighting} ${sighting === 'failure' ? origin : writeOrigin}`);
  return (seenAt ?? -Infinity) >= attempt.startedAt;
}
