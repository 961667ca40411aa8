// What the server sends and the page draws. It imports nothing, since both compile it. Times are milliseconds since 1970.

export const FRAME_MS = 1000;
/** The frames kept for a dependency: one minute. */
export const MAX_FRAMES = 60;
/** The columns of a row's trend, over the same minute. */
export const TREND_COLUMNS = 20;
/** The dependencies whose charts one page may show at once. */
export const MAX_OPEN = 8;
export const MAX_ROWS = 250;
export const MAX_FILTER_LENGTH = 200;

export type State = 'closed' | 'open' | 'half-open';
export type Health = 'up' | 'degraded' | 'down';
/** `would` is trouble that only the policies of `observe` mode would have made. */
export type Level = 'trouble' | 'would' | 'well';

/** How calls ended for their callers. */
export type Calls = Record<'answered' | 'cached' | 'fallback' | 'refused' | 'failed', number>;

/** Of attempts, in milliseconds. Absent if there were none. */
export interface Latency {
  p50?: number;
  p99?: number;
}

/** What happened to one dependency in `FRAME_MS`. Its calls and attempts are rates, for each second. */
export interface Frame extends Calls, Latency {
  /** Attempts that ended, retries included. */
  attempts: number;
  /** The rest is what the policies would have had. */
  observed: boolean;
  /** Absent if no breaker applies. */
  state?: State;
  /** The most slots in use. */
  active: number;
  /** The most calls waiting for a slot. */
  queued: number;
  /** Absent if no bulkhead applies, or each key has its own. */
  limit?: number;
  tokens: number;
}

/** Calls in each column, oldest first. */
export type Trend = Record<'answered' | 'lost', number[]>;

export interface Since {
  at: number;
  /** It was under way when the recording began. */
  orEarlier?: true;
}

/** One event, or a run of like ones. */
export interface Entry {
  /** When the first and the last of them happened. */
  at: number;
  lastAt: number;
  dependency: string;
  key?: string;
  text: string;
  count: number;
  isStateChange: boolean;
  observed?: true;
  /** It began an outage that has not ended. */
  isOngoing?: boolean;
  /** In a fleet's list, which replicas had it. */
  where?: string;
}

/** The figures of a dependency, of one of its keys, or of either on one replica. */
export interface Line extends Latency, Pick<Calls, 'failed' | 'refused' | 'fallback'> {
  name: string;
  level: Level;
  tags: string[];
  /** The circuit in words, and the state that colours them. */
  circuit: string;
  state: State | 'none';
  /** The circuit, `bulkhead` and `rateLimit` are what the policies would have had. */
  observed?: true;
  /** Of calls, from 0 to 1: those that failed, were refused, fell back, hang or are stuck in a queue. */
  share: number;
  since?: Since;
  rate: number;
  running: number;
  bulkhead: string;
  rateLimit: string;
  /** What has happened, and what would have, in sentences. */
  notes: string[];
  would: string[];
}

export interface Row extends Line {
  /** Higher is worse. */
  score: number;
  trend?: Trend;
  /** Its targets, and its sick keys or those that match the filter. */
  keys: Line[];
  /** Says what `keys` leaves out. */
  moreKeys?: string;
  /** These two only for a dependency that is open on the page. Frames are oldest first. */
  replicas?: Line[];
  frames?: Frame[];
}

export interface Query {
  /** A part of a name or a key, in lower case. */
  filter: string;
  /** The names whose charts are wanted. */
  open: string[];
}

export interface Instance {
  /** New with each boot. */
  id: string;
  /** The host and the process. */
  name: string;
  startedAt: number;
}

export interface Replica extends Instance {
  troubled: number;
  rate: number;
  isShedding: boolean;
  /** It has stopped reporting, and is left out of the totals. */
  silentSince?: number;
}

/** An overload of this service itself. */
export interface Overload {
  since: number;
  observed: boolean;
  text: string;
}

export interface View {
  now: number;
  /** The process that answered. */
  instance: Instance;
  /** Whose figures these are. It is `cut-off` from the fleet while Redis cannot be read. */
  scope: 'process' | 'fleet' | 'replica' | 'cut-off';
  replicas: Replica[];
  /** There is room for no more replicas, so some may be missing. */
  isFull: boolean;
  health: Health;
  overloads: Overload[];
  total: number;
  troubled: number;
  wouldBeTroubled: number;
  /** How many match the filter. There may be fewer `rows`. */
  matching: number;
  /** Worst first. */
  rows: Row[];
  /** Newest first. */
  events: Entry[];
}

/** What the page reads of `registry.describe()`. */
export interface Coverage {
  methods: {
    method: string;
    dependency: string;
    mode: string;
    policies: Record<string, Record<string, { value: unknown; from: string }>>;
  }[];
  unprotected: { kind: string; target: string; outside: number; noDeadline: number }[];
}
