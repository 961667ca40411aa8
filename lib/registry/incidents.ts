import { isPolicyError } from '../core/errors.js';
import type { AnyEvent, CallEventSource } from '../core/events.js';
import type { Incident } from '../core/policy-metrics.js';
import { LogLine, methodInLog } from '../support/log-line.js';
import { logger } from '../support/logger.js';
import { POLICIES } from './policies.js';
import type { RefusedEvent } from './policy-types.js';
import type { Counts } from './recent.js';

// Which events are incidents, and the words that they are logged in. The journal decides when.

const REFUSAL: Incident = {
  event: 'refused',
  kind: ({ reason }: RefusedEvent) => reason,
  say: ({ reason, error }: RefusedEvent) =>
    isPolicyError(error) && error.limit ? `refused (${reason}): ${error.limit}` : `refused (${JSON.stringify(reason)})`,
};

/** The incidents of one dependency in one period. */
export interface Summary {
  readonly dependency: string;
  readonly observed: boolean;
  readonly counts: Counts;
}

const INCIDENTS = new Map(
  [REFUSAL, ...POLICIES.flatMap(({ metrics }) => metrics?.incidents ?? [])].map((incident) => [
    incident.event,
    incident,
  ]),
);

export function incidentOf({ type, observed }: AnyEvent): Incident | undefined {
  const incident = INCIDENTS.get(type);
  return observed || !incident?.onlyObserved ? incident : undefined;
}

export function logFirst(event: AnyEvent & CallEventSource, kind: string, incident: Incident): void {
  const { dependency, method, observed } = event;
  const subject = `A call of ${methodInLog(method, dependency)}`;
  const text = `${subject} ${observed ? 'would have been' : 'was'} ${incident.say(event)}. More are summed up each minute.`;
  logger.warn(new LogLine(text, kind, event, { method }));
}

export function logSummary(summary: Summary, periodMs: number): void {
  const { dependency, observed, counts } = summary;
  const list = Object.entries(counts).map(([kind, count]) => `${count} ${kind}`);
  const period = `in the last ${Math.ceil(periodMs / 1000)} s`;
  const text = `Dependency ${JSON.stringify(dependency)} ${observed ? 'would have had' : 'had'}, ${period}: ${list.join(', ')}.`;
  logger.warn(new LogLine(text, 'summary', summary, { periodMs, counts }));
}
