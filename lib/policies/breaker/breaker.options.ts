import { overlayAlternatives } from '../../support/alternatives.js';
import { clamp } from '../../support/clamp.js';
import {
  BreakwaterConfigError,
  callback,
  numberThat,
  type Numeric,
  optionsOf,
  positiveDuration,
  rate,
  type Schema,
  wholeNumber,
} from '../../support/options.js';
import type { UserValue } from '../../support/shapes.js';

/**
 * When a dependency's circuit opens, and how it closes again. By default it opens after an unbroken run of failures that
 * is too long for chance. With `failureRate`, `slo`, `minCalls` or `windowCalls`, it opens exactly when those numbers say.
 */
export interface BreakerOptions {
  /** Opens at or above this share of failures. Default 0.5. */
  failureRate?: Numeric;
  /** In place of `failureRate`: a success target such as 0.999. Opens at (1 − slo) × `burnRate`, and 5 failures. */
  slo?: Numeric;
  /** How many times faster than `slo` allows the error budget must burn. Default 10. */
  burnRate?: Numeric;
  /** Milliseconds of outcomes that are judged. Default 10000. */
  windowMs?: Numeric;
  /** In place of `windowMs`: judge the last this many outcomes. */
  windowCalls?: Numeric;
  /** Outcomes needed for a judgement. With fewer in the window, the last this many are used. Default 10. */
  minCalls?: Numeric;
  /** Milliseconds before the first probe, plus up to 10%. Doubles after each failed probe. Default: up to a tenth of the outage so far, 250 at least. */
  openMs?: Numeric;
  /** The longest wait for a probe, in milliseconds. Default 5000. With `openMs`: 60000, or `openMs` if that is larger. */
  maxOpenMs?: Numeric;
  /** Calls admitted while half-open. All must succeed to close the circuit. Default 1. */
  probes?: Numeric;
  /** A call slower than this many milliseconds counts as a failure. Default: off. */
  slowCallMs?: Numeric;
  /** Whether an error counts against the dependency. Not asked about local refusals or callers who left. */
  isFailure?: (error: UserValue) => boolean;
}

type NumericName = Exclude<keyof BreakerOptions, 'isFailure'>;
export type GivenBreaker = Partial<Record<NumericName, number>> & Pick<BreakerOptions, 'isFailure'>;

export type BreakerSettings = GivenBreaker &
  Record<'failureRate' | 'minFailures' | 'windowMs' | 'minCalls' | 'maxOpenMs' | 'probes', number> & {
    /** No number says when to open, so the breaker judges by chance and by runs of failures. */
    readonly weighsEvidence: boolean;
  };

const DEFAULTS = {
  failureRate: 0.5,
  burnRate: 10,
  windowMs: 10_000,
  minCalls: 10,
  probes: 1,
};

const MAX_OPEN_MS = 5000;
const MAX_DOUBLED_OPEN_MS = 60_000;

/** A strict SLO gives a rate that one unlucky call would pass. */
const SLO_MIN_FAILURES = 5;

const ALTERNATIVES = [
  ['failureRate', 'slo'],
  ['windowMs', 'windowCalls'],
] as const;

export const breakerSchema: Schema<GivenBreaker> = optionsOf({
  failureRate: rate,
  slo: numberThat('a fraction above 0 and below 1 (0.999 is 99.9%)', (n) => n > 0 && n < 1),
  burnRate: numberThat('a number above 0', (n) => n > 0),
  windowMs: positiveDuration,
  windowCalls: wholeNumber(1),
  minCalls: wholeNumber(1),
  openMs: positiveDuration,
  maxOpenMs: positiveDuration,
  probes: wholeNumber(1),
  slowCallMs: positiveDuration,
  isFailure: callback<NonNullable<BreakerOptions['isFailure']>>(),
});

export function overlayBreaker(lower: GivenBreaker, upper: GivenBreaker, place: string): GivenBreaker {
  const conflict = (one: string, other: string): Error =>
    new BreakwaterConfigError(place, `the breaker has both "${one}" and "${other}". Keep one of them.`);
  return overlayAlternatives(lower, upper, ALTERNATIVES, conflict);
}

export function resolveBreaker(given: GivenBreaker, place: string): BreakerSettings {
  const settings = { ...DEFAULTS, ...given };
  const { slo, burnRate, openMs, windowCalls = Infinity } = settings;
  // Rounded, because (1 − 0.99) × 10 is a hair above 0.1 in floating point.
  const failureRate = slo === undefined ? settings.failureRate : Number(((1 - slo) * burnRate).toPrecision(9));
  if (failureRate > 1) {
    throw new BreakwaterConfigError(
      place,
      `"slo" ${slo} with "burnRate" ${burnRate} opens at a failure rate of ${failureRate}, which is never reached. Lower "burnRate".`,
    );
  }
  const minFailures = slo === undefined ? 1 : Math.min(SLO_MIN_FAILURES, windowCalls);
  return {
    ...settings,
    failureRate,
    minFailures,
    minCalls: clamp(settings.minCalls, minFailures, windowCalls),
    maxOpenMs: Math.max(given.maxOpenMs ?? (openMs === undefined ? MAX_OPEN_MS : MAX_DOUBLED_OPEN_MS), openMs ?? 0),
    weighsEvidence: (given.failureRate ?? slo ?? given.minCalls ?? given.windowCalls) === undefined,
  };
}
