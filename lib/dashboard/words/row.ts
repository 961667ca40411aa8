import { rounded } from '../counts.js';
import type { Merged } from '../fleet/merge.js';
import { Histogram } from '../recording/histogram.js';
import type { DependencyReading, Reading } from '../report.js';
import { keysShown, matches, pickKeys } from '../select.js';
import { levelOf } from '../trouble.js';
import type { Line, Query, Row } from '../view.js';
import { lineOf } from './line.js';
import { counted, figure, listed, present } from './phrases.js';
import { deedOf } from './reasons.js';

/** A dependency in words, over however many replicas have it. */
export function rowOf(merged: Merged, query: Query, now: number): Row {
  const { name, score, trend, frames, keyCounts, parts } = merged;
  const line = dependencyLine(merged, now);
  const picked = pickKeys(name, merged.keys, query);
  const shown = picked.slice(0, keysShown(name, query));
  const sick = Math.max(keyCounts?.sick ?? 0, picked.length);
  const isByName = matches(name, query.filter);
  const isFleet = parts.length > 1;
  const more = isByName
    ? `${isFleet ? 'At least ' : ''}${counted(sick - shown.length, 'more key')}.`
    : 'More keys match.';
  return {
    ...line,
    notes: present(isFleet && describeWhere(merged), ...line.notes),
    tags: [...line.tags, ...observingTag(merged)],
    score: rounded(score),
    trend,
    keys: shown.map((key) => keyLine(key, merged, now)),
    moreKeys: (isByName ? sick : picked.length) > shown.length ? more : undefined,
    replicas:
      isFleet && query.open.includes(name)
        ? parts.map(({ replica, reading }) => ({ ...dependencyLine(reading, now), name: replica, tags: [] }))
        : undefined,
    frames: query.open.includes(name) ? (frames ?? []) : undefined,
  };
}

function dependencyLine(reading: DependencyReading, now: number): Line {
  const { critical, tags, keyCounts, durations = [], earlier = [], keys } = reading;
  const line = lineOf(reading, now);
  const targets = keys.filter(({ isTarget }) => isTarget);
  const deeds = earlier.map((kind) => deedOf(kind)).join(', ');
  return {
    ...line,
    ...new Histogram().addBuckets(durations).latency(),
    ...circuitsOfKeys(reading),
    tags: present(
      critical && 'critical',
      ...tags,
      keyCounts && keyCounts.all > targets.length && counted(keyCounts.all, 'key'),
    ),
    notes: present(describeTargets(reading), ...line.notes, deeds && `Before the figures began, calls were ${deeds}.`),
    would: [...line.would, ...describeObserved(reading)],
  };
}

/** The dependency's own circuit stays closed while those of its keys open. */
function circuitsOfKeys({ guards, keyCounts, keys }: DependencyReading): Pick<Line, 'circuit' | 'state'> | undefined {
  const count = keyCounts && (keyCounts.open || keyCounts.halfOpen);
  if (!count || guards.state === 'open' || guards.state === 'half-open') return undefined;
  const state = keyCounts.open > 0 ? 'open' : 'half-open';
  const noun = keys.length > 0 && keys.every(({ isTarget }) => isTarget) ? 'target' : 'key';
  return {
    state,
    circuit: guards.observed ? `would be ${state} for ${figure(count)}` : `${counted(count, noun)} ${state}`,
  };
}

function describeTargets({ keys, counts, lately }: DependencyReading): string | undefined {
  const sick = keys.filter(({ score }) => levelOf(score) === 'trouble');
  const down = sick.filter(({ isTarget }) => isTarget).map(({ name }) => name);
  if (down.length === 0) return undefined;
  const isServed = lately.answered && !counts.failed;
  return `${down.length === 1 ? 'Target' : 'Targets'} in trouble: ${listed(down)}.${isServed ? ' Calls are still served.' : ''}`;
}

function describeObserved({ wouldHave = {} }: DependencyReading): string[] {
  const deeds = Object.entries(wouldHave).map(([kind, count]) => deedOf(kind, count));
  return deeds.length > 0 ? [`Would have had, in the last minute: ${deeds.join(', ')}.`] : [];
}

/** A key's figures are those of the replicas that listed it. */
function keyLine(key: Reading, { parts }: Merged, now: number): Line {
  const line = lineOf(key, now);
  const listing = parts.filter(({ reading }) => reading.keys.some(({ name }) => name === key.name)).length;
  const { would } = key.counts;
  return {
    ...line,
    tags: present(...line.tags, listing < parts.length && `on ${listing} of ${parts.length} replicas`),
    would: present(...line.would, would && `Would have refused or timed out ${counted(would, 'call')}.`),
  };
}

function describeWhere({ parts }: Merged): string | undefined {
  const sick = parts.filter(({ reading }) => levelOf(reading.score) === 'trouble').map(({ replica }) => replica);
  if (sick.length === 0) return undefined;
  return sick.length === parts.length
    ? 'On every replica.'
    : `On ${sick.length} of ${parts.length} replicas: ${listed(sick)}.`;
}

function observingTag({ parts }: Merged): string[] {
  const observing = parts.filter(({ reading }) => reading.guards.observed).length;
  return present(
    observing > 0 && (observing < parts.length ? `observing on ${observing} of ${parts.length}` : 'observing'),
  );
}
