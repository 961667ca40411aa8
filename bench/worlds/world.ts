// A world is plain data, so that it can be printed, shrunk and pasted into a test. Times are in ms from its start.

export type PolicyName = 'retry' | 'breaker' | 'bulkhead' | 'rateLimit';

/** When a method is called. All but a fan-out and a loop are Poisson arrivals, each at a replica chosen at random. */
export type Arrivals =
  | { readonly kind: 'steady'; readonly perSecond: number }
  | { readonly kind: 'ramp'; readonly fromPerSecond: number; readonly toPerSecond: number }
  | { readonly kind: 'bursts'; readonly perSecond: number; readonly forMs: number; readonly everyMs: number }
  | { readonly kind: 'fan-out'; readonly calls: number; readonly firstAtMs: number; readonly everyMs: number }
  /** One list at one replica. Each worker takes the next item when its last has ended, well or badly. */
  | { readonly kind: 'loop'; readonly items: number; readonly workers: number };

export interface Method {
  readonly deadline: { readonly ms: number; readonly attemptMs?: number };
  /** The mean time that the server works on a call, and the σ of its log-normal spread. */
  readonly latencyMs: number;
  readonly sigma: number;
  /** The share of the calls that take a fortieth of that, like hits in a cache. */
  readonly quickShare?: number;
  readonly arrivals: readonly Arrivals[];
}

export interface Quota {
  readonly kind: 'quota';
  readonly limit: number;
  readonly windowMs: number;
  readonly window: 'fixed' | 'sliding' | 'bucket';
  readonly countsRefused: boolean;
  readonly says: 'nothing' | 'retry-after' | 'headers';
}

export type Capacity =
  | { readonly kind: 'unlimited' }
  /** First in, first out. It does the work of callers that have left, and gives 503 to one that would wait too long. */
  | { readonly kind: 'queue'; readonly workers: number; readonly shedsAfterMs?: number }
  /** It gives 429 to a call that finds every worker busy. */
  | { readonly kind: 'cap'; readonly workers: number }
  | Quota;

export type Trouble =
  /** Connections are refused, or never answered, or answered once it is over. */
  | { readonly kind: 'dead' | 'hung' | 'stalled' }
  | { readonly kind: 'errors'; readonly share: number }
  | { readonly kind: 'stray-429s'; readonly share: number; readonly retryAfter?: boolean }
  /** Latency is `factor` times as long: throughout, or at the middle of a rise and a fall, or at the start of a fall. */
  | { readonly kind: 'slower' | 'swell' | 'warming'; readonly factor: number }
  /** Only this share of its workers is left. */
  | { readonly kind: 'shrunk'; readonly share: number };

export type Fault = Trouble & {
  readonly fromMs: number;
  readonly toMs: number;
  /** The index of the one method that it strikes. Default: all. */
  readonly method?: number;
};

export interface World {
  /** Seeds its luck. */
  readonly name: string;
  readonly durationMs: number;
  readonly replicas: number;
  readonly policies: readonly PolicyName[];
  readonly methods: readonly Method[];
  readonly capacity: Capacity;
  readonly faults: readonly Fault[];
}

/** The longest that an attempt can take and still be of use. */
export function timeoutOf({ deadline }: Pick<Method, 'deadline'>): number {
  return deadline.attemptMs ?? deadline.ms;
}

export function hasLoop({ methods }: World): boolean {
  return methods.some(({ arrivals }) => arrivals.some(({ kind }) => kind === 'loop'));
}
