import type { Contender } from './contenders/contender.js';

// Every time here is in milliseconds from the start of the scenario.

/** A request that the load generator is to send. */
export interface Arrival {
  readonly dueMs: number;
  /** The dependencies it passes through. All but the last are further layers of the service. */
  readonly route: readonly string[];
}

/** A request as its user saw it. */
export interface UserRequest extends Arrival {
  readonly id: number;
  readonly sentMs: number;
  readonly endedMs: number;
  /** Answered 200 before the user gave up. */
  readonly ok: boolean;
}

/** An attempt as the dependency saw it. */
export interface Hit {
  readonly requestId: number;
  readonly dependency: string;
  /** 1 for the first hit of its request. */
  readonly number: number;
  readonly atMs: number;
}

/** All that was recorded of one contender in one scenario. */
export interface Run {
  readonly contender: Contender;
  readonly requests: readonly UserRequest[];
  readonly hits: readonly Hit[];
  /** The p99 of how late its service's event loop ran. */
  readonly serviceLagMs: number;
}
