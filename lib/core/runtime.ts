import type { Unsubscribable } from 'rxjs';
import { type Clock, systemClock } from '../support/clock.js';
import { Timers } from '../support/timers.js';
import { runCallback } from '../support/user-callback.js';
import { Coverage } from './coverage.js';
import { EventStream } from './event-stream.js';
import type { AnyEvent } from './events.js';
import { Pacing } from './pacing.js';
import { RunningCalls } from './running-calls.js';

/** What a policy may use of its application. There is one for each, so it can be the key of a `WeakMap`. */
export interface PolicyRuntime {
  readonly clock: Clock;
  readonly timers: Timers;
  /** For housekeeping, which must never keep the process alive. */
  readonly backgroundTimers: Timers;
  /** Shutdown has begun. Calls go on as before, but none should wait without a limit. */
  readonly shuttingDown: boolean;
  whenShuttingDown(listener: () => void): Unsubscribable;
  /**
   * Set by tests, whose retries and loops should not wait.
   * @internal
   */
  readonly skipsBackoff: boolean;
}

/** What all the calls of one application share. */
export class Runtime implements PolicyRuntime {
  readonly timers: Timers;
  readonly backgroundTimers: Timers;
  readonly events = new EventStream<AnyEvent>();
  readonly traffic = new EventStream<AnyEvent>();
  readonly running = new RunningCalls();
  readonly coverage = new Coverage();
  /** The instances that last as long as the application. */
  readonly providers = new WeakSet<object>();
  readonly pacing = new Pacing();
  /** Each says whether the running code is inside a database transaction. */
  readonly transactionProbes: (() => unknown)[] = [];
  /** Whether database and broker clients report their effects. */
  drivers = true;
  /** Whether a statement is cancelled with its attempt. */
  cancelStatements = false;
  /** The patterns of the requests that no call's policies are to see. Only classify/ reads it. */
  ignoreRequests: unknown = undefined;
  shuttingDown = false;
  skipsBackoff = false;

  private readonly shutdownListeners = new Set<() => void>();

  constructor(readonly clock: Clock = systemClock) {
    this.timers = new Timers(clock);
    this.backgroundTimers = new Timers(clock, false);
  }

  whenShuttingDown(listener: () => void): Unsubscribable {
    this.shutdownListeners.add(listener);
    return { unsubscribe: () => void this.shutdownListeners.delete(listener) };
  }

  beginShutdown(): void {
    if (this.shuttingDown) return;
    this.shuttingDown = true;
    for (const listener of this.shutdownListeners) runCallback('A policy’s shutdown listener', listener);
  }
}
