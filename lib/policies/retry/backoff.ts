import { reportCallback } from '../../support/user-callback.js';
import type { BackoffFunction, RetrySettings } from './retry.options.js';

type BackoffSettings = Pick<RetrySettings, 'backoff' | 'delayMs' | 'maxDelayMs' | 'jitter'>;

/** Past this step every curve is over any cap. Stopping here keeps the numbers finite. */
const LAST_STEP = 128;

/** The wait after attempt number `attempt` failed. `random` is uniform in [0, 1). */
export function backoffMs(
  settings: BackoffSettings,
  attempt: number,
  error: unknown,
  random: number,
  instance?: unknown,
): number {
  const { maxDelayMs, jitter } = settings;
  const delayMs = Math.min(maxDelayMs, uncappedMs(settings, attempt, error, instance));
  if (jitter === 'none') return delayMs;
  if (jitter === 'full') return delayMs * random;
  // Narrowing the range, and not clipping the result, keeps callers from bunching up at the cap.
  const shortest = delayMs / 2;
  return shortest + (Math.min(maxDelayMs, delayMs * 1.5) - shortest) * random;
}

function uncappedMs({ backoff, delayMs }: BackoffSettings, attempt: number, error: unknown, instance: unknown): number {
  const step = Math.min(attempt, LAST_STEP);
  if (backoff === 'constant') return delayMs;
  if (backoff === 'fibonacci') return delayMs * fibonacci(step);
  const exponential = delayMs * 2 ** (step - 1);
  return backoff === 'exponential' ? exponential : (askBackoff(backoff, attempt, error, instance) ?? exponential);
}

function fibonacci(step: number): number {
  let [previous, current] = [0, 1];
  for (let left = step; left > 1; left--) [previous, current] = [current, previous + current];
  return current;
}

function askBackoff(backoff: BackoffFunction, attempt: number, error: unknown, instance: unknown): number | undefined {
  try {
    const delayMs = backoff.call(instance, attempt, error);
    if (typeof delayMs === 'number' && delayMs >= 0) return delayMs;
    throw new RangeError(`It returned ${String(delayMs)}. Return a number of milliseconds, 0 or more.`);
  } catch (cause) {
    reportCallback(backoff, 'The backoff function', cause);
    return undefined;
  }
}
