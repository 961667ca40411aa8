import { definePolicy, type Partitioned, type PolicyDecorator } from '../../core/contract.js';
import type { Flag } from '../../support/options.js';
import type { CircuitState, StateChangeEvent } from './breaker.events.js';
import { breakerTelemetry } from './breaker.metrics.js';
import { breakerStage } from './breaker.operator.js';
import {
  type BreakerOptions,
  breakerSchema,
  type BreakerSettings,
  type GivenBreaker,
  overlayBreaker,
  resolveBreaker,
} from './breaker.options.js';
import { type BreakerHandle, Circuit } from './circuit.js';
import type { CircuitOpening } from './reason.js';

export interface BreakerTypes {
  configured: { breaker?: BreakerOptions | Flag };
  execute: { breaker?: BreakerOptions | boolean };
  handle: { readonly breaker: BreakerHandle };
  snapshot: {
    readonly breaker: {
      readonly state: CircuitState;
      /** Those in the breaker's window. */
      readonly calls: number;
      readonly failures: number;
      /** Present while the circuit is not closed. */
      readonly opened?: CircuitOpening;
    };
  };
  totals: {
    /** Keys whose circuit is open. */
    readonly open: number;
    readonly halfOpen: number;
  };
  event: StateChangeEvent;
  refusal: 'circuit-open';
  callOutcome: 'circuit-open';
  errorCode: 'CIRCUIT_OPEN';
}

export const breakerPolicy = definePolicy<BreakerSettings, Circuit, GivenBreaker>({
  name: 'breaker',
  decorator: 'CircuitBreaker',
  // Refuses before a call can take a place in the bulkhead's queue.
  order: 400,
  observes: true,
  options: { given: breakerSchema, overlay: overlayBreaker, resolve: resolveBreaker },
  state: {
    create: (settings, host) => new Circuit(settings, host),
    configure: ({ breaker }, settings) => breaker.configure(settings),
    handle: (circuit): BreakerHandle => ({
      get state() {
        return circuit.state;
      },
      forceOpen: () => circuit.forceOpen(),
      reset: () => circuit.reset(),
    }),
    snapshot: ({ breaker }) => ({
      state: breaker.state,
      ...breaker.tally,
      ...(breaker.reason && { opened: breaker.opening }),
    }),
    // With no calls to probe it, it would stay open, and refuse a healthy dependency when it is switched on again.
    switchOff: ({ breaker }): void => {
      if (!breaker.forced) breaker.reset();
    },
    totals: (circuits) => ({
      open: circuits.filter(({ state }) => state === 'open').length,
      halfOpen: circuits.filter(({ state }) => state === 'half-open').length,
    }),
  },
  stage: breakerStage,
  telemetry: breakerTelemetry,
});

/** Refuses calls with `CircuitOpenError` while the dependency is failing. It needs no numbers. */
export function CircuitBreaker(options?: BreakerOptions & Partitioned): PolicyDecorator;
/** The same, with the state of the named dependency. */
export function CircuitBreaker(dependency: string, options?: BreakerOptions & Partitioned): PolicyDecorator;
export function CircuitBreaker(...args: unknown[]): PolicyDecorator {
  return breakerPolicy(...(args as []));
}
