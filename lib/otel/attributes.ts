import type { Attributes } from '@opentelemetry/api';
import type { Labels, PolicyMetrics } from '../core/policy-metrics.js';
import { POLICIES } from '../registry/policies.js';
import type { CallEndEvent, RefusedEvent } from '../registry/policy-types.js';

export const prefixed = (name: string): string => `breakwater.${name}`;

/** What the engine reports itself, whichever policies there are. */
const ENGINE_METRICS: PolicyMetrics = {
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
};

export const ALL_METRICS: PolicyMetrics[] = [ENGINE_METRICS, ...POLICIES.flatMap(({ metrics }) => metrics ?? [])];

export function attributesOf(
  { dependency, method, observed }: { dependency: string; method?: string; observed?: boolean },
  more?: Labels,
): Attributes {
  const attributes: Attributes = { 'breakwater.dependency': dependency };
  if (method !== undefined) attributes['breakwater.method'] = method;
  if (observed) attributes['breakwater.mode'] = 'observe';
  for (const name in more) attributes[prefixed(name)] = more[name];
  return attributes;
}
