import type { MeterProvider } from '@opentelemetry/api';
import * as z from 'zod/mini';
import { type Flag, flag, optionsOf, type Schema } from '../support/options.js';
import { dig } from '../support/shapes.js';

/** The options of `BreakwaterOtelModule`. */
export interface BreakwaterOtelOptions {
  /** Where the metrics go. Default: the global provider, whenever the SDK registers it. */
  meterProvider?: MeterProvider;
  /** Adds retries, refusals, timeouts and fallbacks to the caller's span as events. Default true. */
  spanEvents?: Flag;
}

export interface OtelSettings {
  readonly meterProvider?: MeterProvider;
  readonly spanEvents?: boolean;
}

export const otelSchema: Schema<OtelSettings> = optionsOf({
  meterProvider: z.custom<MeterProvider>(
    (value) => typeof dig(value, 'getMeter') === 'function',
    'a MeterProvider. With NodeSDK, leave it out',
  ),
  spanEvents: flag,
});
