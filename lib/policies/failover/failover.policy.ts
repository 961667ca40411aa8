import { definePolicy, type MetricLabels, type Partitioned, type PolicyDecorator } from '../../core/contract.js';
import type { Flag } from '../../support/options.js';
import { type FailoverEvent, failoverStage, type FailoverState } from './failover.operator.js';
import {
  type FailoverOptions,
  failoverSchema,
  type FailoverSettings,
  targetsOf,
  targetsSchema,
} from './failover.options.js';

export interface FailoverTypes {
  configured: { failover?: Pick<FailoverOptions, 'targets'> | Flag };
  execute: { failover?: FailoverOptions | boolean };
  snapshot: {
    /** Present once the dependency has targets. `partition(target)` of its handle has the state of each. */
    readonly failover?: { readonly targets: readonly string[] };
  };
  event: FailoverEvent;
  callOutcome: 'all-targets-failed';
  errorCode: 'ALL_TARGETS_FAILED';
}

const labels = ({ from, to }: FailoverEvent): MetricLabels => ({ from, to });
const route = ({ from, to }: FailoverEvent): string => `from ${JSON.stringify(from)} to ${JSON.stringify(to)}`;

export const failoverPolicy = definePolicy<FailoverSettings, FailoverState>({
  name: 'failover',
  decorator: 'Failover',
  // Inside the hedge, whose second attempt then gets the next target, and outside all that each target has of its own.
  order: 370,
  observes: true,
  brings: ['breaker'],
  options: { given: failoverSchema, configured: targetsSchema },
  declares: ({ idempotent }) => ({ idempotent }),
  state: {
    create: ({ targets }, host) => host.whole ?? { targets, host },
    targets: ({ targets }) => targets,
    perMethod: ['idempotent', 'when'],
    configure: (state, { targets }) => void (state.targets = targets),
    snapshot: ({ targets }) => targets && { targets: [...targets] },
  },
  stage: failoverStage,
  whenOff(settings) {
    const [first] = targetsOf(settings);
    return { traits: { choosesTargets: true }, run: (call) => void call.proceed(undefined, first) };
  },
  telemetry: {
    words: { failover: (event: FailoverEvent) => [`Moved a call ${route(event)}`, `moved a call ${route(event)}`] },
    incidents: [{ event: 'failover', kind: () => 'failover', say: (event: FailoverEvent) => `moved ${route(event)}` }],
    counters: [
      { name: 'failovers', unit: '{move}', description: 'Moves to another target.', event: 'failover', labels },
    ],
    spanEvents: [{ name: 'failover', event: 'failover', labels }],
  },
});

/** Tries each of `targets` in turn, within one deadline and with a circuit for each. The method reads `currentCall().target`. */
export function Failover(options?: FailoverOptions & Partitioned): PolicyDecorator;
/** The same, for a method of the named dependency. */
export function Failover(dependency: string, options?: FailoverOptions & Partitioned): PolicyDecorator;
export function Failover(...args: unknown[]): PolicyDecorator {
  return failoverPolicy(...(args as []));
}
