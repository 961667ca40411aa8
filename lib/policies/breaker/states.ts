import type { Outage } from './waiting.js';

interface Closed {
  readonly name: 'closed';
  /** Attempts that were admitted and have no verdict yet. */
  pending: number;
}

interface Open {
  readonly name: 'open';
  /** `Infinity` when forced open. */
  readonly until: number;
  readonly outage: Outage;
}

export interface HalfOpen {
  readonly name: 'half-open';
  readonly outage: Outage;
  readonly running: Set<Probe>;
  successes: number;
  /** Every call is a probe, since the failures are too old to refuse it for. */
  isStale: boolean;
}

export interface Probe {
  readonly name: 'probe';
  readonly halfOpen: HalfOpen;
  readonly startedAt: number;
}

export type State = Closed | Open | HalfOpen;

/** Permission for one attempt. It holds the state that gave it, so that a result from before a change is ignored. */
export type Permit = Closed | Probe;

export const closed = (): Closed => ({ name: 'closed', pending: 0 });
export const halfOpenAfter = (outage: Outage): HalfOpen => ({
  name: 'half-open',
  outage,
  running: new Set(),
  successes: 0,
  isStale: false,
});
