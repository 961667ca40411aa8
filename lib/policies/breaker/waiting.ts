import { clamp } from '../../support/clamp.js';
import type { BreakerSettings } from './breaker.options.js';

/** The time since a circuit last was closed. */
export interface Outage {
  readonly since: number;
  /** How often `openMs` has doubled. */
  readonly doublings: number;
}

/** The calls that a breaker has had. */
export interface Traffic {
  readonly inOutage: number;
  readonly ever: number;
}

/** A recovery is noticed, at worst, this share of the outage late. */
const SHARE_OF_OUTAGE = { most: 1 / 10, least: 1 / 100 };
/**
 * Those that come between two probes are lost if the outage has just ended. So the wait is shortened until they are
 * few, and a small share of all the calls that there have been.
 */
const CALLS_PER_PROBE = { most: 20, shareOfAll: 1 / 100 };
const SHORTEST_WAIT_MS = 250;

const NO_TRAFFIC: Traffic = { inOutage: 0, ever: 1 };

/** How long the circuit stays open before its next probe. */
export function waitMs(
  { since, doublings }: Outage,
  now: number,
  settings: BreakerSettings,
  calls = NO_TRAFFIC,
): number {
  const { openMs, maxOpenMs } = settings;
  if (openMs !== undefined) return Math.min(maxOpenMs, openMs * 2 ** doublings);
  const perProbe = clamp(calls.ever * CALLS_PER_PROBE.shareOfAll, 1, CALLS_PER_PROBE.most);
  const share = clamp(perProbe / calls.inOutage, SHARE_OF_OUTAGE.least, SHARE_OF_OUTAGE.most);
  return clamp((now - since) * share, SHORTEST_WAIT_MS, maxOpenMs);
}

/** How long a probe may go without a verdict before another is let through. */
export function probePatienceMs(outage: Outage, now: number, settings: BreakerSettings, calls?: Traffic): number {
  return settings.openMs ?? waitMs(outage, now, settings, calls);
}

/** Numbers that a user set are kept to, so only a breaker with none lets further probes through where it is in doubt. */
export function hasNoNumbers({ weighsEvidence, openMs, probes }: BreakerSettings): boolean {
  return weighsEvidence && openMs === undefined && probes === 1;
}

export function afterFailedProbe({ since, doublings }: Outage, { openMs }: BreakerSettings): Outage {
  return { since, doublings: openMs === undefined ? 0 : doublings + 1 };
}
