// What the server sends and the page draws. It imports nothing, since both compile it.

export const FRAME_MS = 1000;
/** The frames kept for a dependency: one minute. */
export const MAX_FRAMES = 60;
/** The dependencies whose charts one page may show at once. */
export const MAX_OPEN = 8;

export type State = 'closed' | 'open' | 'half-open';

/** How calls ended for their callers. */
export type Calls = Record<'answered' | 'fallback' | 'refused' | 'failed', number>;

/** Of attempts, in milliseconds. Absent if there were none. */
export interface Latency {
  p50?: number;
  p99?: number;
}

/** What happened to one dependency in `FRAME_MS`. */
export interface Frame extends Calls, Latency {
  state: State;
  /** Attempts that ended, retries included. */
  attempts: number;
  /** The most slots in use. */
  active: number;
  /** The most calls waiting for a slot. */
  queued: number;
  /** Absent if no bulkhead applies. */
  limit?: number;
  tokens: number;
}

/** The last `seconds` of a dependency's calls. */
export interface Traffic extends Calls, Latency {
  seconds: number;
  /** For each frame, oldest first: the calls that the dependency answered, and the rest. */
  trend: [answered: number, rest: number][];
}

/** One event, or a run of like ones. */
export interface Entry {
  /** When the first of them happened, in milliseconds since 1970. */
  at: number;
  dependency: string;
  /** The partition key of the first. */
  key?: string;
  /** Some had another key. */
  otherKeys?: true;
  isStateChange: boolean;
  text: string;
  count: number;
}

export interface Row {
  name: string;
  state: State | 'none';
  troubled: boolean;
  tags: string[];
  /** Why it is in trouble, in sentences. */
  notes: string[];
  bulkhead: string;
  rateLimit: string;
  traffic?: Traffic;
  /** Oldest first. Only for a dependency that is open on the page. */
  frames?: Frame[];
}

export interface Query {
  /** A part of a name, in any letter case. */
  filter: string;
  /** The names whose charts are wanted. */
  open: string[];
}

export interface View {
  /** The host and process that answered. */
  instance: string;
  health: 'up' | 'degraded' | 'down';
  total: number;
  troubled: number;
  /** How many match the filter. There may be fewer `rows`. */
  matching: number;
  /** Trouble first. */
  rows: Row[];
  /** Newest first. */
  events: Entry[];
}
