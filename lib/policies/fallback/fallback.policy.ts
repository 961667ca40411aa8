import * as z from 'zod/mini';
import { definePolicy, type MetricLabels, type PolicyDecorator } from '../../core/contract.js';
import { BreakwaterConfigError, type Flag, parseOptions } from '../../support/options.js';
import { type FallbackEvent, fallbackStage, type FallbackWithheldEvent } from './fallback.operator.js';
import {
  executeSchema,
  type FallbackHandler,
  type FallbackOptions,
  fallbackSchema,
  type FallbackSettings,
} from './fallback.options.js';

const noOptions = z.strictObject(
  {},
  { error: ({ code }) => (code === 'unrecognized_keys' ? 'A fallback’s options go on its method' : 'left out') },
);
const labels = ({ reason }: FallbackWithheldEvent): MetricLabels => ({ reason });

export interface FallbackTypes {
  configured: { fallback?: Flag };
  execute: {
    /** Called with the error. */
    fallback?: FallbackHandler | (FallbackOptions & { handler: FallbackHandler });
  };
  event: FallbackEvent | FallbackWithheldEvent;
  callOutcome: 'fallback';
}

export const fallbackPolicy = definePolicy<FallbackSettings>({
  name: 'fallback',
  decorator: 'Fallback',
  // Runs once, after everything else has given up, and outside the deadline.
  order: 100,
  observes: true,
  options: { given: executeSchema, configured: noOptions },
  stage: fallbackStage,
  telemetry: {
    words: {
      fallback: () => ['Fell back', 'fallen back'],
      'fallback-withheld': ({ reason }: FallbackWithheldEvent) => [
        `Withheld a fallback: ${reason}`,
        `withheld a fallback: ${reason}`,
      ],
    },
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
});

/**
 * Answers in the method's place once every other policy has given up. `handler` is a function or the name
 * of a method. It gets the error, then the method's arguments, with the instance as `this`.
 */
export function Fallback(handler: FallbackHandler | string | symbol, options?: FallbackOptions): PolicyDecorator {
  return fallbackPolicy.reading((place, prototype) => {
    const isName = typeof handler === 'string' || typeof handler === 'symbol';
    if (typeof (isName ? Reflect.get(prototype, handler) : handler) !== 'function') {
      throw new BreakwaterConfigError(
        place,
        `"${String(handler)}" is not a method of ${prototype.constructor.name}. Give the name of a method (not of a property), or a function.`,
      );
    }
    return { ...parseOptions(fallbackSchema, options, place), handler };
  });
}
