import type { AttemptEndEvent } from '../../core/events.js';
import type { Policy, PolicyOf } from '../../core/policy.js';
import { toSeconds } from '../../core/policy-metrics.js';
import { type Flag, switchable } from '../../support/options.js';
import type { RetryEvent, RetryWithheldEvent } from './retry.events.js';
import { describingStage, retryStage } from './retry.operator.js';
import {
  type GivenRetry,
  resolveRetry,
  type RetryOptions,
  retrySchema,
  type RetrySettings,
  type RetryTuning,
  retryTuningSchema,
} from './retry.options.js';

const MADE = { name: 'retry.made', unit: '{retry}', description: 'Attempts after the first.' };

export const retryPolicy: Policy<{
  configured: { retry?: RetryTuning | Flag };
  execute: { retry?: RetryOptions | boolean };
  event: RetryEvent | RetryWithheldEvent;
}> = {
  name: 'retry',
  decorator: 'Retry',
  // Outside the breaker, so that it sees each attempt, and the bulkhead, so that a backoff holds no slot.
  order: 300,
  options: { execute: switchable(retrySchema), configured: retryTuningSchema, resolve: resolveRetry },
  stage: retryStage,
  stageWhenOff: (given) => given && describingStage(given),
  metrics: {
    incidents: [
      {
        event: 'retry-withheld',
        kind: ({ reason }: RetryWithheldEvent) =>
          reason === 'budget' || reason === 'failure-rate' ? 'no-budget' : undefined,
        say: ({ reason }: RetryWithheldEvent) =>
          `denied a retry: ${reason === 'budget' ? 'the retry budget is empty' : 'the failure rate is above maxFailureRate'}`,
      },
      { event: 'retry', onlyObserved: true, kind: () => 'retry', say: () => 'retried' },
    ],
    counters: [
      // Not the `retry` event, since a retry can still be cancelled or refused after its backoff starts.
      {
        ...MADE,
        event: 'attempt',
        labels: ({ attempt, hedge }: AttemptEndEvent) => (attempt > 1 && !hedge ? {} : undefined),
      },
      { ...MADE, event: 'retry', labels: ({ observed }: RetryEvent) => observed && {} },
      {
        name: 'retry.withheld',
        unit: '{retry}',
        description: 'Retries not made, by reason.',
        event: 'retry-withheld',
        labels: ({ reason }: RetryWithheldEvent) => ({ reason }),
      },
    ],
    spanEvents: [
      {
        name: 'retry',
        event: 'retry',
        labels: ({ attempt, delayMs }: RetryEvent) => ({ attempt, delay: toSeconds(delayMs) }),
      },
      {
        name: 'retry_withheld',
        event: 'retry-withheld',
        labels: ({ attempt, reason }: RetryWithheldEvent) => ({ attempt, reason }),
      },
    ],
  },
} satisfies PolicyOf<GivenRetry, RetrySettings>;
