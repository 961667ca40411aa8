import type { CallRun } from '../../core/call-run.js';
import type { DependencyTable } from '../../registry/dependency-table.js';
import type { DependencySnapshot } from '../../registry/policy-types.js';
import type { EventLog } from '../recording/event-log.js';
import type { Recording } from '../recording/recording.js';
import { slotsOf } from '../recording/slots.js';
import type { Span } from '../recording/stopwatch.js';
import { usesOf } from '../recording/uses.js';
import type { DependencyReading, Guards, Reading } from '../report.js';
import { earliest, KEY_WEIGHT, levelOf, unknownScore } from '../trouble.js';
import type { Query } from '../view.js';
import { describeOpening } from '../words/opening.js';
import { isLoss } from '../words/reasons.js';
import { readFlights } from './flights.js';
import { judge } from './judge.js';
import { readKeys } from './keys.js';

/** What all the dependencies of one report are read from. */
export interface Sources {
  readonly table: DependencyTable;
  readonly recording: Recording;
  readonly log: EventLog;
  readonly runs: ReadonlyMap<string, CallRun[]>;
  readonly span: Span;
  readonly queries: readonly Query[];
}

/** Only the fields that are named here leave the process. */
export function readDependency(snapshot: DependencySnapshot, sources: Sources): DependencyReading {
  const { table, recording, log, runs, span, queries } = sources;
  const { name, critical, mode, off = [], breaker, partitions, recent } = snapshot;
  const dependency = table.get(name);
  const uses = usesOf(dependency, snapshot);
  const isOpen = queries.some(({ open }) => open.includes(name));
  const history = isOpen ? recording.historyOf(name) : recording.histories.get(name);
  const latencies = history?.latencies();
  const flights = readFlights(runs.get(name) ?? [], latencies?.latency().p50 ?? 0, table.runtime.clock.now());
  const keys = readKeys({ dependency, uses, tallies: recording.keys, flights, span, queries });

  const guards = guardsOf(snapshot, uses, keys.queued, table.catalogue.notesOn(snapshot));
  const openedAt = breaker.opened && Date.now() - breaker.opened.agoMs;
  const own = judge({ name, isKey: false, guards, tally: history?.tally, flight: flights.all, openedAt }, span);
  const earlier = Object.keys(own.counts).length === 0 ? Object.keys(recent ?? {}) : [];
  // The page is opened after the trouble began, and until a call ends only the log knows of it.
  if (earlier.some(isLoss)) own.score ||= unknownScore(guards);
  if (own.score > 0 && (!own.since || own.since.orEarlier)) {
    const at = log.lossesSince(name, levelOf(own.score) === 'would');
    if (at !== undefined && (!own.since || at < span.startedAt)) own.since = { at };
  }

  return {
    ...own,
    ...withKeys(own, keys.sick),
    critical,
    tags: [...(mode === 'off' ? ['off'] : []), ...off.map((policy) => `${policy} off`)],
    ...(guards.observed ? { wouldHave: recent } : recent && { earlier }),
    durations: latencies?.toBuckets(),
    trend: history?.trend(),
    frames: isOpen ? (history?.frames ?? []) : undefined,
    keyCounts: partitions && {
      all: partitions.keys,
      sick: keys.sick.length,
      open: partitions.open,
      halfOpen: partitions.halfOpen,
    },
    keys: keys.picked,
  };
}

/** A dependency is as bad as its own figures, or as its worst key makes it. */
function withKeys(own: Reading, sick: Reading[]): Pick<Reading, 'score' | 'since'> {
  const score = sick.reduce((worst, key) => Math.max(worst, key.score * KEY_WEIGHT), own.score);
  const causes = [own, ...sick].filter((one) => levelOf(one.score) === levelOf(score));
  return { score, since: earliest(causes.map(({ since }) => since)) };
}

function guardsOf(
  snapshot: DependencySnapshot,
  uses: (policy: string) => boolean,
  queuedAtKeys: number,
  notes: string[],
): Guards {
  const { mode, breaker, bulkhead, rateLimit, partitions } = snapshot;
  const observed = mode === 'observe' || undefined;
  return {
    observed,
    state: uses('breaker') || breaker.state !== 'closed' ? breaker.state : 'none',
    // Each key has a limit and permits of its own.
    slots: uses('bulkhead') ? { ...slotsOf(snapshot), limit: partitions ? undefined : bulkhead.limit } : undefined,
    quota: rateLimit && {
      ...rateLimit,
      remaining: partitions ? undefined : rateLimit.remaining,
      queued: rateLimit.queued + queuedAtKeys,
    },
    notes: [
      ...(breaker.opened ? [describeOpening(breaker.opened, observed)] : []),
      ...notes.map((note) => (observed ? `If enforced: ${note}` : note)),
    ],
  };
}
