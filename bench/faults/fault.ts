import type { Timeouts } from '../support/peers.js';
import type { Chance } from '../support/chance.js';

// Every time here is in milliseconds from the start of the run.

/** What a dependency does with an attempt. It never answers if `afterMs` is `Infinity`. */
export interface Reply {
  readonly afterMs: number;
  readonly error?: 'ECONNREFUSED' | 'ECONNRESET' | 503;
}

export type Server = (atMs: number) => Reply;

export interface Span {
  readonly fromMs: number;
  readonly toMs: number;
}

/** The sizes that every family of faults is tried at. */
export interface Sizes {
  /** Requests a second at the busiest, over all replicas. */
  readonly rate: number;
  readonly replicas: number;
  /** What the contenders are told. It may be both limits, `callMs` alone, or nothing. */
  readonly timeouts: Partial<Timeouts>;
  /** A request succeeds if it is answered within this time. */
  readonly patienceMs: number;
  /** The longest that an attempt can take and still be of use. */
  readonly usefulMs: number;
}

/** One fault at one size. */
export interface Fault {
  /** The requests that arrive in this span are counted. Those before it warm the contender up. */
  readonly counted: Span;
  /** When the dependency answers nothing, and whether calls then hang. */
  readonly down?: Span & { readonly hangs: boolean };
  /** Default: the `rate` of its sizes. */
  rateAt?(atMs: number): number;
  createServer(chance: Chance): Server;
  /** How many of the counted requests, given by their times, no client could save. Default: none. */
  floor?(arrivals: readonly number[]): number;
}

export interface Family {
  readonly name: string;
  readonly title: string;
  /** The least and the most requests a second. Default: 1 to 2,000. */
  readonly rates?: readonly [number, number];
  /** Default: 1 in half of the cases, and 2 to 50 in the rest. */
  readonly replicas?: readonly [number, number];
  /** Breakwater gives these requests up on purpose, so the targets leave the family out. */
  readonly isConceded?: boolean;
  create(sizes: Sizes, chance: Chance): Fault;
}

export function isWithin({ fromMs, toMs }: Span, atMs: number): boolean {
  return atMs >= fromMs && atMs < toMs;
}

/** From the first call: 30 s, or longer where calls are slow or rare. */
export function fromCold({ usefulMs, rate }: Sizes): Span {
  return { fromMs: 0, toMs: Math.max(30_000, 20 * usefulMs, 200_000 / rate) };
}

/** Longer than every breaker's window, as in a service that has been up for a while. */
export const WARM_MS = 12_000;

/** The same length of time, after a healthy start. */
export function afterWarmUp(sizes: Sizes): Span {
  return { fromMs: WARM_MS, toMs: WARM_MS + fromCold(sizes).toMs };
}

/** A mean latency that leaves plenty of time. */
export function easyLatencyMs({ usefulMs }: Sizes, chance: Chance): number {
  return usefulMs * chance.between(0.02, 0.2);
}
