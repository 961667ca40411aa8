import type { PolicyAttempt, PolicyExecution } from '../../core/contract.js';
import type { Bulkhead } from './bulkhead.js';
import type { Slot } from './slot.js';

interface OpenStream {
  readonly slot: Slot;
  /** Its reader is busy with a value. */
  isPaused: boolean;
}

/** By the work that opened them. */
const open = new WeakMap<object, Set<OpenStream>>();

/** For a stream that has just given its first value. */
export function offerWhilePaused(
  slot: Slot,
  attempt: PolicyAttempt,
  { caller, state }: PolicyExecution<Bulkhead>,
): void {
  const key = caller ?? state;
  const stream = { slot, isPaused: true };
  const streams = open.get(key) ?? new Set();
  open.set(key, streams.add(stream));
  attempt.watchFlow((isAwaited) => (stream.isPaused = !isAwaited));
  attempt.whenEnded(() => streams.delete(stream));
}

/**
 * The slot that a call borrows if the same work has a stream that is paused: one that is not lent, if there is one. The
 * stream's reader may be the one who calls, and the stream keeps its slot until that call is done.
 */
export function pausedStreamOf({ caller, state, isStream }: PolicyExecution<Bulkhead>): Slot | undefined {
  const offered = open.get(caller ?? state);
  // Another stream borrows none, or the limit would not hold for open streams.
  if (!offered || isStream) return undefined;
  const slots = [...offered]
    .filter(({ slot, isPaused }) => isPaused && slot.owner === state && !slot.released)
    .map(({ slot }) => slot);
  return slots.find(({ lent }) => !lent) ?? slots[0];
}
