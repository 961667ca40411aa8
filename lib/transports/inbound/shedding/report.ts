import type { DependencyEventSource } from '../../../core/events.js';
import type { PriorityLevel } from '../../../core/priority.js';
import type { Runtime } from '../../../core/runtime.js';
import type { PolicyTelemetry } from '../../../core/telemetry.js';
import { LogLine } from '../../../support/log-line.js';
import { logger } from '../../../support/logger.js';

/** What stands for this service itself in the `dependency` of an event. */
export const INBOUND = '(inbound)';

/** It waited too long in an overload, found the queue full, or outlived its caller's deadline there. */
export type ShedReason = 'overloaded' | 'queue-full' | 'deadline';

/** An incoming request was refused. Its `dependency` is `'(inbound)'`. */
export interface ShedEvent extends DependencyEventSource {
  readonly type: 'shed';
  readonly priority: PriorityLevel;
  readonly reason: ShedReason;
}

/** This process has begun or ceased to shed. Its `dependency` is `'(inbound)'`. */
export interface OverloadEvent extends DependencyEventSource {
  readonly type: 'overload';
  readonly state: 'started' | 'ended';
}

export const shedTelemetry: PolicyTelemetry = {
  counters: [
    {
      name: 'inbound.shed',
      unit: '{request}',
      description: 'Incoming requests that were refused, by priority and reason.',
      event: 'shed',
      labels: ({ priority, reason }: ShedEvent) => ({ priority, reason }),
    },
  ],
  words: {
    shed: ({ priority }: ShedEvent) => [`Shed a ${priority} request`, `shed a ${priority} request`],
    overload: ({ state }: OverloadEvent) =>
      state === 'started' ? ['Began to shed', 'begun to shed'] : ['Ceased to shed', 'ceased to shed'],
  },
};

/** One overload, from its start. */
export interface Episode {
  /** On the runtime's clock. */
  readonly since: number;
  readonly shed: Record<PriorityLevel, number>;
}

/** Tells the log and the listeners what the shedder does. */
export class ShedReport {
  episode: Episode | undefined = undefined;

  private readonly source: DependencyEventSource;

  constructor(
    private readonly runtime: Runtime,
    readonly isObserving: boolean,
  ) {
    this.source = { dependency: INBOUND, ...(isObserving && { observed: true }) };
  }

  noteOverload(isOn: boolean): void {
    const { episode, isObserving, source } = this;
    if (isOn === (episode !== undefined)) return;
    const now = this.runtime.clock.now();
    this.episode = isOn ? { since: now, shed: { critical: 0, normal: 0, background: 0 } } : undefined;
    if (episode) {
      const { shed } = episode;
      const lastedMs = Math.round(now - episode.since);
      const counts = `${shed.critical} critical, ${shed.normal} normal and ${shed.background} background requests`;
      const text = `The overload ended after ${Math.round(lastedMs / 1000)} s. ${counts} ${isObserving ? 'would have been' : 'were'} shed.`;
      logger.log(new LogLine(text, 'overload-ended', source, { lastedMs, shed }));
    } else {
      const text = `Requests come faster than this process can serve them, so the lowest priorities ${isObserving ? 'would be' : 'are'} shed.`;
      logger.warn(new LogLine(text, 'overload-started', source));
    }
    this.emit({ type: 'overload', state: isOn ? 'started' : 'ended', ...source });
  }

  noteShed(priority: PriorityLevel, reason: ShedReason): void {
    if (this.episode) this.episode.shed[priority]++;
    this.emit({ type: 'shed', priority, reason, ...this.source });
  }

  private emit(event: ShedEvent | OverloadEvent): void {
    this.runtime.events.emit(event);
  }
}
