import type { Quota } from './world.js';

interface Ruling {
  readonly isAllowed: boolean;
  readonly remaining: number;
  /** Until the quota next grows. */
  readonly resetMs: number;
}

type Enforcer = (atMs: number) => Ruling;

function fixedWindow({ limit, windowMs }: Quota): Enforcer {
  let [endsAtMs, used] = [0, 0];
  return (atMs) => {
    if (atMs >= endsAtMs) [endsAtMs, used] = [atMs - (atMs % windowMs) + windowMs, 0];
    return { isAllowed: ++used <= limit, remaining: limit - used, resetMs: endsAtMs - atMs };
  };
}

function slidingWindow({ limit, windowMs, countsRefused }: Quota): Enforcer {
  const times: number[] = [];
  let oldest = 0;
  return (atMs) => {
    while (oldest < times.length && times[oldest]! + windowMs <= atMs) oldest++;
    const isAllowed = times.length - oldest < limit;
    if (isAllowed || countsRefused) times.push(atMs);
    const nextToLeave = times[Math.max(oldest, times.length - limit)]!;
    return { isAllowed, remaining: limit - (times.length - oldest), resetMs: nextToLeave + windowMs - atMs };
  };
}

/** Refused requests that count can put it one window in debt. */
function bucket({ limit, windowMs, countsRefused }: Quota): Enforcer {
  let [level, lastMs] = [limit, 0];
  return (atMs) => {
    [level, lastMs] = [Math.min(limit, level + ((atMs - lastMs) * limit) / windowMs), atMs];
    const isAllowed = level >= 1;
    if (isAllowed || countsRefused) level = Math.max(-limit, level - 1);
    const remaining = Math.floor(level);
    return { isAllowed, remaining, resetMs: ((Math.max(0, remaining) + 1 - level) * windowMs) / limit };
  };
}

/** Rules on each request. Like real servers, it rounds the times in its headers up to whole seconds. */
export function quotaOf(quota: Quota): (atMs: number) => { isAllowed: boolean; headers?: Record<string, string> } {
  const enforce = { fixed: fixedWindow, sliding: slidingWindow, bucket }[quota.window](quota);
  return (atMs) => {
    const { isAllowed, remaining, resetMs } = enforce(atMs);
    const reset = String(Math.ceil(resetMs / 1000));
    if (quota.says === 'nothing') return { isAllowed };
    if (quota.says === 'retry-after') return { isAllowed, headers: isAllowed ? undefined : { 'retry-after': reset } };
    const headers = {
      'x-ratelimit-limit': String(quota.limit),
      'x-ratelimit-remaining': String(Math.max(0, remaining)),
      'x-ratelimit-reset': reset,
    };
    return { isAllowed, headers };
  };
}
