import type { Policy, PolicyOf } from '../../core/policy.js';
import { gauge } from '../../core/policy-metrics.js';
import { onSubscribe } from '../../core/source.js';
import { type Flag, switchable } from '../../support/options.js';
import { Bulkhead } from './bulkhead.js';
import type { LimitChangeEvent, LimitReason } from './bulkhead.events.js';
import { enterBulkhead } from './bulkhead.operator.js';
import {
  type BulkheadOptions,
  bulkheadSchema,
  type BulkheadSettings,
  type GivenBulkhead,
  overlayBulkhead,
  resolveBulkhead,
} from './bulkhead.options.js';

/** A live view of a bulkhead. */
export interface BulkheadHandle {
  /** Slots in use, including those of work that was cut off but has not ended. */
  readonly active: number;
  readonly queued: number;
  /** The limit as it stands now. */
  readonly limit: number;
  /** Why the limit last moved, if it has. */
  readonly limitReason?: LimitReason;
}

function viewOf(bulkhead: Bulkhead): BulkheadHandle {
  return {
    get active() {
      return bulkhead.active;
    },
    get queued() {
      return bulkhead.queued;
    },
    get limit() {
      return bulkhead.limit;
    },
    get limitReason() {
      return bulkhead.limitReason;
    },
  };
}

export const bulkheadPolicy: Policy<{
  configured: { bulkhead?: BulkheadOptions | Flag };
  execute: { bulkhead?: BulkheadOptions | boolean };
  handle: { readonly bulkhead: BulkheadHandle };
  snapshot: { readonly bulkhead: BulkheadHandle };
  totals: {
    /** Slots in use, over all keys. */
    readonly active: number;
    readonly queued: number;
  };
  event: LimitChangeEvent;
  refusal: 'bulkhead-full';
  callOutcome: 'bulkhead-full';
  errorCode: 'BULKHEAD_FULL';
}> = {
  name: 'bulkhead',
  decorator: 'Bulkhead',
  order: 500,
  options: {
    execute: switchable(bulkheadSchema),
    configured: bulkheadSchema,
    overlay: overlayBulkhead,
    resolve: resolveBulkhead,
  },
  state: {
    create: (settings, host) => new Bulkhead(settings, host.clock, (change) => host.emit<LimitChangeEvent>(change)),
    configure: (bulkhead, settings) => bulkhead.configure(settings),
    handle: viewOf,
    snapshot: ({ active, queued, limit, limitReason }) => ({
      active,
      queued,
      limit,
      ...(limitReason && { limitReason }),
    }),
    totals: (bulkheads) => ({
      active: bulkheads.reduce((sum, { active }) => sum + active, 0),
      queued: bulkheads.reduce((sum, { queued }) => sum + queued, 0),
    }),
  },
  stage: () => ({
    operator: (next) =>
      onSubscribe((execution, downstream) =>
        enterBulkhead(execution.stateOf(bulkheadPolicy), execution, next, downstream),
      ),
    readyInMs(execution): number {
      const bulkhead = execution.stateOf<Bulkhead>(bulkheadPolicy);
      return bulkhead.hasSpareSlot(execution.attachedOutside(bulkhead)) ? 0 : Infinity;
    },
  }),
  metrics: {
    counters: [
      {
        name: 'bulkhead.limit_changes',
        unit: '{change}',
        description: 'Moves of the limit by a tenth or more, by reason.',
        event: 'limit-change',
        // One tenant's limit must not read as the whole dependency's.
        labels: ({ partition, reason }: LimitChangeEvent) => (partition === undefined ? { reason } : undefined),
      },
    ],
    gauges: [
      gauge('bulkhead.active', '{slot}', 'Slots in use.', ({ bulkhead }) => bulkhead.active),
      gauge('bulkhead.queued', '{attempt}', 'Attempts that wait for a slot.', ({ bulkhead }) => bulkhead.queued),
      gauge('bulkhead.limit', '{slot}', 'Slots in all, as the limit stands now.', ({ bulkhead }) => bulkhead.limit),
      gauge('partition.active', '{slot}', 'Slots in use, over all keys.', ({ partitions }) => partitions?.active),
      gauge(
        'partition.queued',
        '{attempt}',
        'Attempts that wait for a slot, over all keys.',
        ({ partitions }) => partitions?.queued,
      ),
    ],
  },
} satisfies PolicyOf<GivenBulkhead, BulkheadSettings, Bulkhead>;
