import { addCounts, type Counts, sumOf } from '../counts.js';
import { Histogram } from '../recording/histogram.js';
import type { DependencyReading, Flight, Guards, KeyCounts, Reading, Report } from '../report.js';
import { earliest, levelOf, shareOf, SLIGHT } from '../trouble.js';
import { mergeFrames, mergeTrends, worstState } from './merge-charts.js';

interface Part<Read> {
  readonly replica: string;
  readonly reading: Read;
}

/** A dependency over the replicas that have it. */
export interface Merged extends DependencyReading {
  readonly parts: Part<DependencyReading>[];
}

export function mergeDependencies(reports: Report[]): Merged[] {
  const parts = reports.flatMap(({ instance, dependencies }) =>
    dependencies.map((reading) => ({ replica: instance.name, reading })),
  );
  return byName(parts).map(mergeDependency);
}

function mergeDependency(parts: Part<DependencyReading>[]): Merged {
  const all = parts.map(({ reading }) => reading);
  if (all.length === 1) return { ...all[0]!, parts };
  const keys = parts.flatMap(({ replica, reading }) => reading.keys.map((key) => ({ replica, reading: key })));
  const durations = all.reduce((sum, one) => sum.addBuckets(one.durations ?? []), new Histogram());
  return {
    ...mergeReadings(parts),
    parts,
    critical: all.some(({ critical }) => critical),
    tags: [...new Set(all.flatMap(({ tags }) => tags))],
    wouldHave: all.reduce<Record<string, number>>((sums, { wouldHave = {} }) => addCounts(sums, wouldHave), {}),
    earlier: [...new Set(all.flatMap(({ earlier = [] }) => earlier))],
    durations: durations.toBuckets(),
    trend: mergeTrends(all.flatMap(({ trend }) => trend ?? [])),
    frames: mergeFrames(all.map(({ frames = [] }) => frames)),
    keyCounts: mergeKeyCounts(deciding(parts).flatMap(({ reading }) => reading.keyCounts ?? [])),
    keys: byName(keys).map(mergeReadings),
  };
}

function mergeReadings(parts: Part<Reading>[]): Reading {
  const all = parts.map(({ reading }) => reading);
  const total = (read: (one: Reading) => Counts): Counts => all.reduce((sums, one) => addCounts(sums, read(one)), {});
  const merged: Reading = {
    name: all[0]!.name,
    isTarget: all[0]!.isTarget,
    score: sumOf(all, ({ score }) => score) / all.length,
    counts: total(({ counts }) => counts),
    lately: total(({ lately }) => lately),
    rate: sumOf(all, ({ rate }) => rate),
    flight: mergeFlights(all.flatMap(({ flight }) => flight ?? [])),
    guards: mergeGuards(deciding(parts)),
  };
  // Trouble on one replica is trouble, however well the others are.
  if (all.some(({ score }) => levelOf(score) === 'trouble')) {
    merged.score = Math.max(merged.score, shareOf(merged).share, SLIGHT);
  }
  const causes = all.filter(({ score }) => levelOf(score) === levelOf(merged.score));
  return { ...merged, since: earliest(causes.map(({ since }) => since)) };
}

/** A state that is only observed is never added to one that is real. */
function deciding<Read extends Reading>(parts: Part<Read>[]): Part<Read>[] {
  const enforcing = parts.filter(({ reading }) => !reading.guards.observed);
  return enforcing.length > 0 ? enforcing : parts;
}

/** Sentences do not add up, so they are those of the worst replica. */
function mergeGuards(parts: Part<Reading>[]): Guards {
  const all = parts.map(({ reading }) => reading.guards);
  const slots = all.flatMap((guards) => guards.slots ?? []);
  const quotas = all.flatMap((guards) => guards.quota ?? []);
  const { replica, reading } = parts.reduce((worst, part) => (part.reading.score > worst.reading.score ? part : worst));
  const { observed, notes } = reading.guards;
  const isOneOfMany = all.filter((guards) => guards.notes.length > 0).length > 1;
  return {
    observed,
    state: worstState(all.map(({ state }) => state)) ?? 'none',
    slots: slots[0] && {
      active: sumOf(slots, ({ active }) => active),
      queued: sumOf(slots, ({ queued }) => queued),
      limit: slots.some(({ limit }) => limit === undefined) ? undefined : sumOf(slots, ({ limit }) => limit),
    },
    // The replicas share one limit, and none knows how much of it is left.
    quota: quotas[0] && {
      limit: quotas.find(({ limit }) => limit !== undefined)?.limit,
      learnedRate: sumOf(quotas, ({ learnedRate }) => learnedRate) || undefined,
      queued: sumOf(quotas, ({ queued }) => queued),
      pausedForMs: Math.max(...quotas.map(({ pausedForMs }) => pausedForMs)),
    },
    notes: notes.length > 0 && isOneOfMany ? [`On ${replica}:`, ...notes] : notes,
  };
}

function mergeFlights(flights: Flight[]): Flight | undefined {
  const oldest = (times: (number | undefined)[]): number | undefined =>
    times.filter((at) => at !== undefined).sort((a, b) => a - b)[0];
  return (
    flights[0] && {
      running: sumOf(flights, ({ running }) => running),
      hung: sumOf(flights, ({ hung }) => hung),
      endless: sumOf(flights, ({ endless }) => endless),
      waiting: sumOf(flights, ({ waiting }) => waiting),
      hungSince: oldest(flights.map(({ hungSince }) => hungSince)),
      waitingSince: oldest(flights.map(({ waitingSince }) => waitingSince)),
    }
  );
}

/** Replicas mostly have the same keys, so each count is that of the one with the most. */
function mergeKeyCounts(counts: KeyCounts[]): KeyCounts | undefined {
  const most = (name: keyof KeyCounts): number => Math.max(...counts.map((one) => one[name]));
  return counts[0] && { all: most('all'), sick: most('sick'), open: most('open'), halfOpen: most('halfOpen') };
}

function byName<Read extends Reading>(parts: Part<Read>[]): Part<Read>[][] {
  const groups = new Map<string, Part<Read>[]>();
  for (const part of parts) if (!groups.get(part.reading.name)?.push(part)) groups.set(part.reading.name, [part]);
  return [...groups.values()];
}
