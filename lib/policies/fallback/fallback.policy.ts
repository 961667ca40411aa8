import { z } from 'zod';
import type { Policy, PolicyOf } from '../../core/policy.js';
import type { Labels } from '../../core/policy-metrics.js';
import type { Flag } from '../../support/options.js';
import { type FallbackEvent, fallbackStage, type FallbackWithheldEvent } from './fallback.operator.js';
import {
  executeSchema,
  type FallbackHandler,
  type FallbackOptions,
  type FallbackSettings,
} from './fallback.options.js';

const noOptions = z.strictObject({}, 'left out');
const labels = ({ reason }: FallbackWithheldEvent): Labels => ({ reason });

export const fallbackPolicy: Policy<{
  configured: { fallback?: Flag };
  execute: {
    /** Called with the error. */
    fallback?: FallbackHandler | (FallbackOptions & { handler: FallbackHandler });
  };
  event: FallbackEvent | FallbackWithheldEvent;
  callOutcome: 'fallback';
}> = {
  name: 'fallback',
  decorator: 'Fallback',
  // Runs once, after everything else has given up, and outside the deadline.
  order: 100,
  options: { execute: executeSchema, configured: noOptions, resolve: (given) => given as FallbackSettings },
  stage: fallbackStage,
  metrics: {
    incidents: [
      { event: 'fallback', onlyObserved: true, kind: () => 'fallback', say: () => 'answered by its fallback' },
    ],
    counters: [
      { name: 'fallbacks', unit: '{fallback}', description: 'Fallbacks that ran.', event: 'fallback' },
      {
        name: 'fallback.withheld',
        unit: '{fallback}',
        description: 'Fallbacks that a write held back.',
        event: 'fallback-withheld',
        labels,
      },
    ],
    spanEvents: [
      { name: 'fallback', event: 'fallback' },
      { name: 'fallback_withheld', event: 'fallback-withheld', labels },
    ],
  },
} satisfies PolicyOf<Partial<FallbackSettings>, FallbackSettings>;
