import { breakwater } from './contenders/breakwater.js';
import type { Contender } from './contenders/contender.js';
import type { Run, UserRequest } from './records.js';

/** The run of one contender: breakwater on its defaults, unless another is named. */
export function runOf(runs: readonly Run[], contender: Contender = breakwater): Run {
  const run = runs.find((candidate) => candidate.contender === contender);
  if (!run) throw new Error(`"${contender.label}" did not run. Add it to the scenario's contenders.`);
  return run;
}

/** How many requests were not answered 200 in time. */
export function failures(requests: readonly UserRequest[]): number {
  return requests.filter(({ ok }) => !ok).length;
}

/** The share of requests that succeeded, from 0 to 1. */
export function successRate({ requests }: Run): number {
  return 1 - failures(requests) / requests.length;
}

/** Hits on the dependency for each request offered. */
export function loadFactor({ hits, requests }: Run): number {
  return hits.length / requests.length;
}

/** The requests that never reached the dependency. */
export function refused({ hits, requests }: Run): UserRequest[] {
  const reached = new Set(hits.map(({ requestId }) => requestId));
  return requests.filter(({ id }) => !reached.has(id));
}

/** The moments at which requests succeeded. */
export function successTimes(requests: readonly UserRequest[]): number[] {
  return requests.filter(({ ok }) => ok).map(({ endedMs }) => endedMs);
}

/** How many of `times` lie in [fromMs, toMs). */
export function countBetween(times: readonly number[], fromMs: number, toMs: number): number {
  return times.filter((time) => time >= fromMs && time < toMs).length;
}

/** The same count, per second. */
export function rateBetween(times: readonly number[], fromMs: number, toMs: number): number {
  return (countBetween(times, fromMs, toMs) * 1000) / (toMs - fromMs);
}
