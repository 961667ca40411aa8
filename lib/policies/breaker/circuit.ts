import { randomUUID } from 'node:crypto';
import type { PolicyHost } from '../../core/contract.js';
import type { CircuitState, StateChangeEvent } from './breaker.events.js';
import { Breaker } from './breaker.js';
import type { BreakerSettings } from './breaker.options.js';
import { StateLog } from './state-log.js';

/** A live view of a circuit. */
export interface BreakerHandle {
  readonly state: CircuitState;
  /** Refuses every call, with no probes, until `reset`. */
  forceOpen(): void;
  /** Closes the circuit and forgets its counts. */
  reset(): void;
}

/** A `forceOpen` or a `reset`, by the state that it calls for. */
export interface Order {
  readonly id: string;
  readonly name: 'forced' | 'closed';
  readonly at: number;
}

/** The breaker of a dependency or of one of its keys, with its events, its log and an operator's orders. */
export class Circuit implements BreakerHandle {
  readonly breaker: Breaker;
  /** For a fleet to pass on. */
  lastOrder: Order | undefined = undefined;

  private readonly log: StateLog;

  constructor(
    settings: BreakerSettings,
    private readonly host: PolicyHost<Circuit>,
  ) {
    this.breaker = new Breaker(settings, host.runtime.clock, (from, to) => this.onChange(from, to));
    this.log = host.whole?.log ?? new StateLog(host.runtime.clock);
  }

  get state(): CircuitState {
    return this.breaker.state;
  }

  /** The breaker that decides on a call. A dependency that is forced open refuses every key. */
  get deciding(): Breaker {
    const whole = this.host.whole?.breaker;
    return whole?.forced ? whole : this.breaker;
  }

  forceOpen(): void {
    const changesOnlyReason = this.state !== 'closed' && !this.breaker.forced;
    this.noteOrder('forced');
    this.breaker.forceOpen();
    for (const { breaker } of this.host.partitions()) breaker.wakeFollowers();
    if (changesOnlyReason) this.log.write(this.host, this.breaker);
  }

  reset(): void {
    this.noteOrder('closed');
    this.closeAll();
  }

  /** Closes this circuit and those of its keys. */
  closeAll(): void {
    for (const { breaker } of [this, ...this.host.partitions()]) breaker.reset();
  }

  private noteOrder(name: Order['name']): void {
    this.lastOrder = { id: randomUUID(), name, at: this.host.runtime.clock.now() };
  }

  private onChange(from: CircuitState, to: CircuitState): void {
    const { host } = this;
    host.setNotable(to !== 'closed');
    if (from === 'closed' || to === 'closed') this.log.write(host, this.breaker);
    host.emit<StateChangeEvent>({ type: 'state-change', from, to });
  }
}
