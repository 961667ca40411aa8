// What one process knows, as numbers that add up over a fleet. Replicas exchange it, so a change that an older one
// would misread needs a new FORMAT.
import type { PriorityLevel } from '../core/priority.js';
import type { Counts } from './counts.js';
import type { Entry, Frame, Health, Instance, Since, State, Trend } from './view.js';

export const FORMAT = 1;

export interface Traffic {
  /** Over the last minute, and over its last quarter. */
  counts: Counts;
  lately: Counts;
  rate: number;
}

/** The calls that have yet to end. */
export interface Flight {
  running: number;
  /** Those whose attempt is long overdue, and of them the ones that no deadline will end. */
  hung: number;
  endless: number;
  /** When the oldest of those began. */
  hungSince?: number;
  /** Those that have waited a while for their first attempt, and when the oldest began. */
  waiting: number;
  waitingSince?: number;
}

export interface Slots {
  active: number;
  queued: number;
  /** Absent if each key has its own. */
  limit?: number;
}

export interface Quota {
  limit?: number;
  remaining?: number;
  learnedRate?: number;
  queued: number;
  pausedForMs: number;
}

/** The state of the policies. */
export interface Guards {
  /** It is only what they would have had. */
  observed?: true;
  state: State | 'none';
  slots?: Slots;
  quota?: Quota;
  /** In sentences, which do not add up. */
  notes: string[];
}

/** A dependency, or one of its keys. */
export interface Reading extends Traffic {
  name: string;
  /** See `trouble.ts`. */
  score: number;
  since?: Since;
  guards: Guards;
  flight?: Flight;
  isTarget?: true;
}

export interface KeyCounts {
  all: number;
  sick: number;
  open: number;
  halfOpen: number;
}

export interface DependencyReading extends Reading {
  critical: boolean;
  tags: string[];
  /** The snapshot's `recent`, in `observe` mode. */
  wouldHave?: Record<string, number>;
  /** Otherwise its kinds, until there are figures. Its counts would not match theirs. */
  earlier?: string[];
  /** The buckets of a `Histogram`. */
  durations?: number[];
  trend?: Trend;
  frames?: Frame[];
  keyCounts?: KeyCounts;
  keys: Reading[];
}

export interface Shedding {
  since: number;
  observed: boolean;
  shed: Record<PriorityLevel, number>;
  queued: number;
}

export interface Report {
  format: typeof FORMAT;
  instance: Instance;
  health: Health;
  shedding?: Shedding;
  /** Of all its dependencies. It may list fewer. */
  total: number;
  troubled: number;
  rate: number;
  /** Worst first. */
  dependencies: DependencyReading[];
  /** Newest first. */
  events: Entry[];
}
