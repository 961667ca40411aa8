import { definePolicy, type PolicyDecorator } from '../../core/contract.js';
import { toSeconds } from '../../support/clock.js';
import { BreakwaterConfigError, type Numeric, parseOptions } from '../../support/options.js';
import type { DeadlineEvent } from './deadline.events.js';
import { deadlineStage } from './deadline.operator.js';
import { type DeadlineOptions, deadlineSchema, type DeadlineSettings, resolveDeadline } from './deadline.options.js';

/** Every call has its caller's deadline. */
export const inheritedDeadline = deadlineStage({});

export interface DeadlineTypes {
  configured: {
    /** A bare number is `ms`. */
    deadline?: DeadlineOptions | Numeric | boolean;
  };
  execute: {
    /** A bare number is `ms`. */
    deadline?: DeadlineOptions | Numeric | boolean;
  };
  event: DeadlineEvent;
  refusal: 'no-time';
  callOutcome: 'deadline';
  errorCode: 'DEADLINE_EXCEEDED';
}

export const deadlinePolicy = definePolicy<DeadlineSettings>({
  name: 'deadline',
  decorator: 'Deadline',
  // Covers every attempt, backoff and wait for a slot.
  order: 200,
  observes: true,
  options: { given: deadlineSchema, resolve: resolveDeadline },
  declares: () => ({ hasDeadline: true }),
  stage: deadlineStage,
  telemetry: {
    words: {
      deadline({ limit, ms }: DeadlineEvent): [string, string] {
        const what = `work at its ${limit} deadline of ${ms} ms`;
        return [`Cut ${what}`, `cut ${what}`];
      },
    },
    incidents: [
      {
        event: 'deadline',
        kind: () => 'timeout',
        say: ({ limit, ms }: DeadlineEvent) => `cut off by its ${limit} deadline of ${ms} ms`,
      },
    ],
    counters: [
      {
        name: 'timeouts',
        unit: '{timeout}',
        description: 'Calls and attempts that ran out of time.',
        event: 'deadline',
        labels: ({ limit }: DeadlineEvent) => ({ limit }),
      },
    ],
    spanEvents: [
      {
        name: 'timeout',
        event: 'deadline',
        labels: ({ limit, ms }: DeadlineEvent) => ({ limit, duration: toSeconds(ms) }),
      },
    ],
  },
});

/**
 * Fails the call with `DeadlineExceededError` when its time is up, and aborts `currentCall().signal`.
 * A bare number is the milliseconds for the whole call. With no argument, the times come from the configuration.
 */
export function Deadline(limit?: Numeric | DeadlineOptions): PolicyDecorator;
export function Deadline(limit?: unknown, ...more: unknown[]): PolicyDecorator {
  return deadlinePolicy.reading((place) => {
    if (more.length > 0)
      throw new BreakwaterConfigError(place, 'it takes no name. Put that on another decorator, or on @Dependency.');
    return parseOptions(deadlineSchema, limit, place);
  });
}
