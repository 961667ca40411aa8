import { AsyncResource } from 'node:async_hooks';
import { isPolicyError } from '../core/errors.js';
import type { AnyEvent, CallEventSource } from '../core/events.js';
import type { Incident } from '../core/policy-metrics.js';
import type { Runtime, ShutdownListener } from '../core/runtime.js';
import { LogLine } from '../support/log-line.js';
import { logger } from '../support/logger.js';
import { type Timer, Timers, type TimerTarget } from '../support/timers.js';
import { POLICIES } from './policies.js';
import type { RefusedEvent } from './policy-types.js';
import { addTo, type Counts, RecentCounts } from './recent.js';

const PERIOD_MS = 60_000;
/** For the whole application, of first lines and of summaries each. A lost network fails every dependency at once. */
const MAX_LINES_PER_PERIOD = 50;
/** A policy of the user's own may make up any reason. */
const MAX_KINDS = 20;
const PLAIN_KIND = /^[a-z][a-z\d -]{0,39}$/i;

const REFUSAL: Incident = {
  event: 'refused',
  kind: ({ reason }: RefusedEvent) => reason,
  say: ({ reason, error }: RefusedEvent) =>
    isPolicyError(error) && error.limit ? `refused (${reason}): ${error.limit}` : `refused (${JSON.stringify(reason)})`,
};

const INCIDENTS = new Map(
  [REFUSAL, ...POLICIES.flatMap(({ metrics }) => metrics?.incidents ?? [])].map((incident) => [
    incident.event,
    incident,
  ]),
);

/** A stretch of one dependency's trouble. It ends with a period that has none. */
interface Spell {
  readonly dependency: string;
  readonly observed: boolean;
  /** The kinds that have had their first line. */
  readonly announced: Set<string>;
  counts: Counts;
  hasUnlogged: boolean;
}

/** Logs the first incident of each kind at once, and the rest as one summary a minute for each dependency. */
export class Journal implements TimerTarget, ShutdownListener {
  private readonly spells = new Map<string, Spell>();
  private readonly recent = new Map<string, RecentCounts>();
  /** So that a summary does not carry the id of whichever request set the timer. */
  private readonly bootContext = new AsyncResource('BreakwaterJournal');
  private timer: Timer | undefined = undefined;
  private periodStartedAt = 0;
  private firstLines = 0;

  constructor(private readonly runtime: Runtime) {
    runtime.events.observable.subscribe((event) => this.record(event));
    runtime.shutdownListeners.add(this);
  }

  recentOf(dependency: string, observed: boolean): Counts | undefined {
    return this.recent.get(keyOf({ dependency, observed }))?.read(this.runtime.clock.now());
  }

  onTimer(): void {
    this.summarize();
  }

  onShutdown(): void {
    this.summarize();
  }

  private record(event: AnyEvent): void {
    const incident = INCIDENTS.get(event.type);
    const given = incident && (event.observed || !incident.onlyObserved) && incident.kind(event);
    if (!given) return;
    const spell = this.spellOf(event);
    const isNew = !spell.announced.has(given);
    const kind = !isNew || (spell.announced.size < MAX_KINDS && isPlain(given)) ? given : 'other';
    addTo(spell.counts, kind, 1);
    const recent = this.recent.get(keyOf(event)) ?? new RecentCounts();
    this.recent.set(keyOf(event), recent);
    recent.add(kind, this.runtime.clock.now());
    const isFirst = isNew && spell.announced.size < spell.announced.add(kind).size;
    if (isFirst && ++this.firstLines <= MAX_LINES_PER_PERIOD)
      logFirst(event as AnyEvent & CallEventSource, kind, incident);
    else spell.hasUnlogged = true;
  }

  private spellOf({ dependency, observed }: AnyEvent): Spell {
    const key = keyOf({ dependency, observed });
    let spell = this.spells.get(key);
    if (spell) return spell;
    spell = { dependency, observed: observed === true, announced: new Set(), counts: {}, hasUnlogged: false };
    this.spells.set(key, spell);
    if (!this.timer) this.startPeriod();
    return spell;
  }

  private startPeriod(): void {
    const { clock, shuttingDown } = this.runtime;
    if (shuttingDown) return;
    this.periodStartedAt = clock.now();
    this.timer = this.bootContext.runInAsyncScope(() => new Timers(clock, false).set(PERIOD_MS, this));
  }

  private summarize(): void {
    const periodMs = Math.round(this.runtime.clock.now() - this.periodStartedAt);
    const due = [...this.spells.values()]
      .filter(({ hasUnlogged }) => hasUnlogged)
      .sort((a, b) => totalOf(b) - totalOf(a));
    for (const spell of due.slice(0, MAX_LINES_PER_PERIOD)) logSummary(spell, periodMs);
    const dependencies = due.length - MAX_LINES_PER_PERIOD;
    if (dependencies > 0) {
      const text = `${dependencies} more dependencies had trouble. The registry’s snapshot has their counts.`;
      logger.warn(new LogLine(text, 'summaries-dropped', {}, { dependencies }));
    }
    for (const [key, spell] of this.spells) {
      for (const kind of spell.announced) if (!(kind in spell.counts)) spell.announced.delete(kind);
      Object.assign(spell, { counts: {}, hasUnlogged: false });
      if (spell.announced.size === 0) this.spells.delete(key);
    }
    this.firstLines = 0;
    this.timer?.cancel();
    this.timer = undefined;
    if (this.spells.size > 0) this.startPeriod();
  }
}

/** What only would have happened is never added to what did. */
function keyOf({ dependency, observed }: { dependency: string; observed?: boolean }): string {
  return observed ? `\0${dependency}` : dependency;
}

function isPlain(kind: string): boolean {
  return PLAIN_KIND.test(kind) && !(kind in Object.prototype);
}

function totalOf({ counts }: Spell): number {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

function logFirst(event: AnyEvent & CallEventSource, kind: string, incident: Incident): void {
  const { dependency, method, observed } = event;
  const subject = `A call of ${JSON.stringify(method).slice(1, -1)} (dependency ${JSON.stringify(dependency)})`;
  const text = `${subject} ${observed ? 'would have been' : 'was'} ${incident.say(event)}. More are summed up each minute.`;
  logger.warn(new LogLine(text, kind, event, { method }));
}

function logSummary(spell: Spell, periodMs: number): void {
  const { dependency, observed, counts } = spell;
  const list = Object.entries(counts).map(([kind, count]) => `${count} ${kind}`);
  const period = `in the last ${Math.ceil(periodMs / 1000)} s`;
  const text = `Dependency ${JSON.stringify(dependency)} ${observed ? 'would have had' : 'had'}, ${period}: ${list.join(', ')}.`;
  logger.warn(new LogLine(text, 'summary', spell, { periodMs, counts }));
}
