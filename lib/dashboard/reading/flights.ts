import type { CallRun } from '../../core/call-run.js';
import type { Flight } from '../report.js';

/** An attempt hangs once it has had no answer for this long, and for this many times the dependency's median. */
const HANG = { ms: 5000, medians: 5 };
const WAIT_MS = 1000;

/** The calls in flight of one dependency. */
export interface Flights {
  readonly all: Flight | undefined;
  readonly byKey: ReadonlyMap<string, Flight>;
}

const noFlight = (): Flight => ({ running: 0, hung: 0, endless: 0, waiting: 0 });

export function byDependency(runs: CallRun[]): Map<string, CallRun[]> {
  const found = new Map<string, CallRun[]>();
  for (const run of runs) {
    const { dependency } = run.call.method;
    if (!found.get(dependency)?.push(run)) found.set(dependency, [run]);
  }
  return found;
}

/** `now` is on the runtime's clock. */
export function readFlights(runs: CallRun[], medianMs: number, now: number): Flights {
  const all = noFlight();
  const byKey = new Map<string, Flight>();
  const hangMs = Math.max(HANG.ms, HANG.medians * medianMs);
  const epoch = Date.now() - now;
  for (const run of runs) {
    const { call, answered } = run;
    const attempt = run.openAttempts > 0 ? run.lastAttempt : undefined;
    // A stream that has begun may last as long as it likes, and so may a call that was asked to wait.
    const isHung = !answered && attempt !== undefined && now - attempt.startedAt >= hangMs;
    const isWaiting = !answered && !attempt && !call.values.wait && now - call.startedAt >= WAIT_MS;
    const startedAt = Math.round(epoch + call.startedAt);
    const count = (flight: Flight): void => {
      // Work that was detached for a caller who waits is that caller's call.
      if (run.worksFor?.closed !== false) flight.running++;
      if (isHung) {
        flight.hung++;
        if (!attempt.bindingLimit) flight.endless++;
        flight.hungSince = Math.min(flight.hungSince ?? Infinity, startedAt);
      } else if (isWaiting) {
        flight.waiting++;
        flight.waitingSince = Math.min(flight.waitingSince ?? Infinity, startedAt);
      }
    };
    count(all);
    for (const key of [run.states?.partition, attempt?.target]) {
      if (key !== undefined) count(byKey.get(key) ?? byKey.set(key, noFlight()).get(key)!);
    }
  }
  return { all: runs.length > 0 ? all : undefined, byKey };
}
