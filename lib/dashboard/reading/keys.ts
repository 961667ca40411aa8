import { specOf } from '../../core/decorators/definitions.js';
import { breakerPolicy } from '../../policies/breaker/breaker.policy.js';
import type { Circuit } from '../../policies/breaker/circuit.js';
import { type BulkheadHandle, bulkheadPolicy } from '../../policies/bulkhead/bulkhead.policy.js';
import { rateLimitPolicy } from '../../policies/rate-limit/rate-limit.policy.js';
import type { RateLimitState } from '../../policies/rate-limit/rate-limit.state.js';
import type { DependencyState } from '../../registry/dependency.js';
import type { StateSet } from '../../registry/state-set.js';
import type { KeyTallies } from '../recording/key-tallies.js';
import type { Span } from '../recording/stopwatch.js';
import { targetsOf } from '../recording/targets.js';
import type { Guards, Reading } from '../report.js';
import { keysShown, matches, pickKeys } from '../select.js';
import type { Query } from '../view.js';
import { describeOpening } from '../words/opening.js';
import type { Flights } from './flights.js';
import { judge } from './judge.js';

// Not their snapshots, which cost too much for each of 10,000 keys.
const [BREAKER, BULKHEAD, RATE_LIMIT] = [specOf(breakerPolicy), specOf(bulkheadPolicy), specOf(rateLimitPolicy)];

export interface KeyContext {
  readonly dependency: DependencyState;
  readonly uses: (policy: string) => boolean;
  readonly tallies: KeyTallies;
  readonly flights: Flights;
  readonly span: Span;
  readonly queries: readonly Query[];
}

export interface Keys {
  readonly sick: Reading[];
  /** Those that the queries ask for, and one more to show that there are others. */
  readonly picked: Reading[];
  /** The calls that wait for a permit, over all keys. */
  readonly queued: number;
}

/** It reads only the keys that may be sick, and those that a filter finds. */
export function readKeys(context: KeyContext): Keys {
  const { dependency, tallies, flights, queries } = context;
  const { name, partitions } = dependency;
  const wanted = new Set([...targetsOf(dependency), ...tallies.suspectsOf(name)]);
  for (const [key, { hung }] of flights.byKey) if (hung > 0) wanted.add(key);
  let queued = 0;
  for (const states of partitions?.reporting() ?? []) {
    const quota = states.of<RateLimitState>(RATE_LIMIT);
    queued += quota.queued;
    if (quota.queued > 0 || quota.pausedForMs > 0 || isStrained(states)) wanted.add(states.partition!);
  }
  for (const query of queries) for (const key of findKeys(dependency, query)) wanted.add(key);

  const readings = [...wanted].map((key) => readKey(key, context));
  const picked = new Set(
    queries.flatMap((query) => pickKeys(name, readings, query).slice(0, keysShown(name, query) + 1)),
  );
  for (const { name: key, guards } of picked) {
    const opening = partitions?.find(key)?.of<Circuit>(BREAKER).breaker.opening;
    if (opening) guards.notes.push(describeOpening(opening, guards.observed));
  }
  return { sick: readings.filter(({ score }) => score > 0), picked: [...picked], queued };
}

function isStrained(states: StateSet): boolean {
  return states.of<Circuit>(BREAKER).state !== 'closed' || states.of<BulkheadHandle>(BULKHEAD).queued > 0;
}

/** Enough of them to fill the row, with any that is the whole filter. */
function findKeys(dependency: DependencyState, query: Query): string[] {
  const { filter } = query;
  if (matches(dependency.name, filter)) return [];
  const room = keysShown(dependency.name, query) + 1;
  const found: string[] = [];
  for (const { partition: key = '' } of dependency.partitionStates()) {
    if ((found.length < room || key.length === filter.length) && matches(key, filter)) found.push(key);
  }
  return found;
}

function readKey(key: string, { dependency, uses, tallies, flights, span }: KeyContext): Reading {
  const states = dependency.partitions?.find(key);
  const guards: Guards = { state: 'none', notes: [], observed: dependency.mode === 'observe' || undefined };
  const circuit = states?.of<Circuit>(BREAKER);
  if (states && circuit) {
    const { active, queued, limit } = states.of<BulkheadHandle>(BULKHEAD);
    if (uses('breaker') || circuit.state !== 'closed') guards.state = circuit.state;
    if (uses('bulkhead')) guards.slots = { active, queued, limit };
    if (uses('rateLimit')) guards.quota = states.of<RateLimitState>(RATE_LIMIT).snapshot();
  }
  const opening = circuit?.breaker.opening;
  const openedAt = opening && Date.now() - opening.agoMs;
  const [tally, flight] = [tallies.of(dependency.name, key), flights.byKey.get(key)];
  const reading = judge({ name: key, isKey: true, guards, tally, flight, openedAt }, span);
  if (targetsOf(dependency).includes(key)) reading.isTarget = true;
  return reading;
}
