import type { Execution } from '../../core/execution.js';
import type { Policy, PolicyOf, Stage } from '../../core/policy.js';
import { toSeconds } from '../../core/policy-metrics.js';
import { connect, onSubscribe } from '../../core/source.js';
import { BreakwaterConfigError, type Flag, switchable } from '../../support/options.js';
import { HedgeAllowance } from './allowance.js';
import { type HedgeEvent, type HedgeWonEvent, Race } from './hedge.operator.js';
import {
  type HedgeOptions,
  hedgeSchema,
  type HedgeSettings,
  type HedgeTuning,
  hedgeTuningSchema,
} from './hedge.options.js';
import { Latencies } from './latencies.js';

class Hedging {
  /** By label, of which a dependency has a bounded number. */
  byMethod: Map<string, Latencies> | undefined = undefined;

  constructor(readonly allowance: HedgeAllowance) {}

  latenciesOf(method: string): Latencies {
    const latencies = this.byMethod?.get(method) ?? new Latencies();
    (this.byMethod ??= new Map()).set(method, latencies);
    return latencies;
  }
}

const hedgingOf = (execution: Execution): Hedging => execution.stateOf(hedgePolicy);

function hedgeStage({ delayMs, idempotent }: HedgeSettings): Stage {
  return {
    operator: (next) =>
      onSubscribe((execution, downstream) => {
        const { call } = execution;
        // Nothing inside a retry or a hedge hedges, so that they do not multiply.
        const isRepeat = call.highestAttempt > 1 || (call.lastAttempt && !call.lastAttempt.parked);
        if (isRepeat) return connect(next, execution, downstream);
        const hedging = hedgingOf(execution);
        const latencies = hedging.latenciesOf(call.method.label);
        new Race({ next, delayMs, allowance: hedging.allowance, latencies }, execution, downstream).start();
      }),
    beforeAttempt: (attempt, execution) => Race.noteStart(hedgingOf(execution).allowance, attempt, execution),
    traits: { repeats: true, ...(idempotent && { idempotent }) },
    check(traits, place): void {
      if (traits.idempotent) return;
      throw new BreakwaterConfigError(
        place,
        'a hedge runs the method twice at once. If that does no harm, say idempotent: true, here or on its retry.',
      );
    },
  };
}

export const hedgePolicy: Policy<{
  configured: { hedge?: HedgeTuning | Flag };
  execute: { hedge?: HedgeOptions | boolean };
  snapshot: {
    /** Present once a method has used `@Hedge`. `helping` is false while hedges are held back as useless. */
    readonly hedge?: { readonly tokens: number; readonly helping: boolean };
  };
  event: HedgeEvent | HedgeWonEvent;
}> = {
  name: 'hedge',
  decorator: 'Hedge',
  // Inside the retry, which then sees one result, and outside the breaker and the limits, which see each attempt.
  order: 350,
  options: {
    execute: switchable(hedgeSchema),
    configured: hedgeTuningSchema,
    perMethod: ['delayMs', 'idempotent'],
    resolve: (given) => given,
  },
  state: {
    create: (_settings, { partition }) => new Hedging(new HedgeAllowance(partition !== undefined)),
    configure: () => undefined,
    snapshot: ({ allowance, byMethod }) => byMethod && { tokens: allowance.tokens, helping: allowance.isHelping },
  },
  stage: hedgeStage,
  stageWhenOff: (given) => (given?.idempotent ? { traits: { idempotent: true } } : undefined),
  metrics: {
    incidents: [
      {
        event: 'hedge',
        onlyObserved: true,
        kind: () => 'hedge',
        say: ({ delayMs }: HedgeEvent) => `hedged after ${delayMs} ms`,
      },
    ],
    counters: [
      { name: 'hedge.made', unit: '{hedge}', description: 'Second attempts started beside the first.', event: 'hedge' },
      { name: 'hedge.won', unit: '{hedge}', description: 'Hedges that answered first.', event: 'hedge-won' },
    ],
    spanEvents: [
      { name: 'hedge', event: 'hedge', labels: ({ delayMs }: HedgeEvent) => ({ delay: toSeconds(delayMs) }) },
    ],
  },
} satisfies PolicyOf<HedgeSettings, HedgeSettings, Hedging>;
