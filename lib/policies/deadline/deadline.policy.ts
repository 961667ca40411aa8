import type { Policy, PolicyOf } from '../../core/policy.js';
import { toSeconds } from '../../core/policy-metrics.js';
import { type Numeric, switchable } from '../../support/options.js';
import type { CallerDeadlineEvent, DeadlineEvent } from './deadline.events.js';
import { deadlineStage } from './deadline.operator.js';
import { type DeadlineOptions, deadlineSchema, type DeadlineSettings, resolveDeadline } from './deadline.options.js';

/** Every call has its caller's deadline. */
const inheritedDeadline = deadlineStage({});

export const deadlinePolicy: Policy<{
  configured: {
    /** A bare number is `ms`. */
    deadline?: DeadlineOptions | Numeric | boolean;
  };
  execute: {
    /** A bare number is `ms`. */
    deadline?: DeadlineOptions | Numeric | boolean;
  };
  event: DeadlineEvent | CallerDeadlineEvent;
  refusal: 'no-time';
  callOutcome: 'deadline';
  errorCode: 'DEADLINE_EXCEEDED';
}> = {
  name: 'deadline',
  decorator: 'Deadline',
  // Covers every attempt, backoff and wait for a slot.
  order: 200,
  options: { execute: switchable(deadlineSchema), configured: deadlineSchema, resolve: resolveDeadline },
  stage: deadlineStage,
  defaultStage: inheritedDeadline,
  stageWhenOff: () => inheritedDeadline,
  metrics: {
    incidents: [
      {
        event: 'deadline',
        kind: () => 'timeout',
        say: ({ limit, ms }: DeadlineEvent) => `cut off by its ${limit} deadline of ${ms} ms`,
      },
      {
        event: 'caller-deadline',
        kind: () => 'caller-timeout',
        say: ({ ms }: CallerDeadlineEvent) => `cut off by its caller’s deadline of ${ms} ms`,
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
} satisfies PolicyOf<DeadlineSettings, DeadlineSettings>;
