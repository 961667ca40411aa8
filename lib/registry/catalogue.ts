import { isPolicyError } from '../core/errors.js';
import type { AnyEvent, CallerDeadlineEvent } from '../core/events.js';
import { type PolicySpec, qualified } from '../core/policy.js';
import type { PolicyIncident, PolicyTelemetry } from '../core/telemetry.js';
import { BreakwaterConfigError } from '../support/options.js';
import { runCallback } from '../support/user-callback.js';
import { shedTelemetry } from '../transports/inbound/shedding/report.js';
import { POLICIES } from './policies.js';
import type { CallEndEvent, RefusedEvent } from './policy-types.js';

/** Their names become those of events and metrics, and are never forgotten. */
const MAX_CUSTOM_POLICIES = 100;

/** What the engine reports itself, whichever policies there are. */
const ENGINE: PolicyTelemetry = {
  incidents: [
    {
      event: 'refused',
      kind: ({ reason }: RefusedEvent) => reason,
      say: ({ reason, error }: RefusedEvent) =>
        isPolicyError(error) && error.limit
          ? `refused (${reason}): ${error.limit}`
          : `refused (${JSON.stringify(reason)})`,
    },
    {
      event: 'caller-deadline',
      kind: () => 'caller-timeout',
      say: ({ ms }: CallerDeadlineEvent) => `cut off by its caller’s deadline of ${ms} ms`,
    },
  ],
  counters: [
    {
      name: 'calls',
      unit: '{call}',
      description: 'Calls that ended, by outcome.',
      event: 'call',
      labels: ({ outcome }: CallEndEvent) => ({ outcome }),
    },
    {
      name: 'refusals',
      unit: '{attempt}',
      description: 'Attempts not started, by reason.',
      event: 'refused',
      labels: ({ reason }: RefusedEvent) => ({ reason }),
    },
  ],
  spanEvents: [{ name: 'refusal', event: 'refused', labels: ({ reason }: RefusedEvent) => ({ reason }) }],
  words: {
    refused: ({ reason }: RefusedEvent) => [`Refused a call: ${reason}`, `refused a call: ${reason}`],
    'caller-deadline': () => ['Cut work at its caller’s deadline', 'cut work at its caller’s deadline'],
  },
};

export interface Reporter extends PolicyTelemetry {
  /** `undefined` for the engine. */
  readonly policy?: PolicySpec;
}

const BUILT_IN: readonly Reporter[] = [ENGINE, shedTelemetry, ...POLICIES.map(reporterOf)];

/** What the policies of one application report, with the `type`s that their events have on the registry's stream. */
export class Catalogue {
  /** Replaced, never changed, so that a reader can tell by identity when a policy has been added. */
  reporters: readonly Reporter[] = BUILT_IN;

  private incidents = incidentsOf(this.reporters);

  /** Of two of the user's policies with one name, the later reports. */
  add(policy: PolicySpec): void {
    if (this.reporters.some((reporter) => reporter.policy === policy)) return;
    const others = this.reporters.filter((reporter) => reporter.policy?.name !== policy.name);
    if (others.length >= BUILT_IN.length + MAX_CUSTOM_POLICIES) {
      throw new BreakwaterConfigError(
        `Policy ${JSON.stringify(policy.name)}`,
        `there are ${MAX_CUSTOM_POLICIES} policies of your own already. Define each once, and give it options.`,
      );
    }
    this.reporters = [...others, reporterOf(policy)];
    this.incidents = incidentsOf(this.reporters);
  }

  incidentOf({ type, observed }: AnyEvent): PolicyIncident | undefined {
    const incident = this.incidents.get(type);
    return observed || !incident?.onlyObserved ? incident : undefined;
  }

  /** The policies' sentences for a dependency's row on the dashboard. */
  notesOn(snapshot: { readonly custom?: object }): string[] {
    return this.reporters.flatMap(({ policy, note }) => {
      const own = policy && ownSnapshot(policy, snapshot);
      return (own && note && runCallback('A policy’s note', () => note(own), note)) || [];
    }) as string[];
  }

  /** An event in words. They hold nothing that differs from call to call, and no error. */
  describe(event: AnyEvent): string {
    const say = this.reporters.find(({ words }) => words && Object.hasOwn(words, event.type))?.words?.[event.type];
    const words = say && runCallback('A policy’s words', () => say(event), say);
    if (!words) return event.observed ? `${event.type} (observed only)` : event.type;
    return event.observed ? `Would have ${words[1]}` : words[0];
  }
}

function reporterOf(policy: PolicySpec): Reporter {
  const { incidents, counters, spanEvents, words = {} } = policy.telemetry;
  const qualify = <Spec extends { event: string }>(spec: Spec): Spec => ({
    ...spec,
    event: qualified(policy, spec.event),
  });
  return {
    ...policy.telemetry,
    policy,
    incidents: incidents?.map(qualify),
    counters: counters?.map(qualify),
    spanEvents: spanEvents?.map(qualify),
    words: Object.fromEntries(Object.entries(words).map(([type, say]) => [qualified(policy, type), say])),
  };
}

function incidentsOf(reporters: readonly Reporter[]): Map<string, PolicyIncident> {
  return new Map(reporters.flatMap(({ incidents = [] }) => incidents).map((incident) => [incident.event, incident]));
}

/** A policy's own part of a dependency's snapshot. */
export function ownSnapshot({ name, slot }: PolicySpec, snapshot: { readonly custom?: object }): unknown {
  return Reflect.get((slot < 0 ? snapshot.custom : snapshot) ?? {}, name);
}
