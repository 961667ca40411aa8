import { type Clock, systemClock } from '../support/clock.js';
import { Timers } from '../support/timers.js';
import { EventStream } from './event-stream.js';
import type { AnyEvent } from './events.js';

export interface ShutdownListener {
  onShutdown(): void;
}

/** What all the calls of one application share. */
export class Runtime {
  readonly timers: Timers;
  /** For housekeeping, which must never keep the process alive. */
  readonly backgroundTimers: Timers;
  readonly events = new EventStream<AnyEvent>();
  readonly traffic = new EventStream<AnyEvent>();
  readonly shutdownListeners = new Set<ShutdownListener>();
  /** Each says whether the running code is inside a database transaction. */
  readonly transactionProbes: (() => unknown)[] = [];
  /** By the name of a policy, its link to the other replicas. Empty without a shared store. */
  readonly replicaLinks = new Map<string, object>();
  /** Whether database and broker clients report their effects. */
  drivers = true;
  /** Whether a statement is cancelled with its attempt. */
  cancelStatements = false;
  /** The patterns of the requests that no call's policies are to see. Only classify/ reads it. */
  ignoreRequests: unknown = undefined;
  shuttingDown = false;
  /** Set by tests: retries start without their wait. */
  skipBackoff = false;

  constructor(readonly clock: Clock = systemClock) {
    this.timers = new Timers(clock);
    this.backgroundTimers = new Timers(clock, false);
  }

  shutDown(): void {
    this.shuttingDown = true;
    this.timers.unref();
    for (const listener of this.shutdownListeners) listener.onShutdown();
  }
}
