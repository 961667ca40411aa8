import { Inject, Injectable, type OnModuleDestroy } from '@nestjs/common';
import { OWNER_TOKEN } from '../core/decorators/ownership.js';
import { type BreakwaterSettings, SETTINGS } from '../nest/breakwater.options.js';
import { CircuitHealthIndicator } from '../nest/health/circuit.health.js';
import { DependencyRegistry } from '../registry/dependency.registry.js';
import { InboundGate } from '../transports/inbound/gate.js';
import { composeView } from './compose.js';
import { Peers } from './fleet/peers.js';
import { Reporter } from './reading/reporter.js';
import type { Coverage, Query, View } from './view.js';

/** Answers the page's requests for data. */
@Injectable()
export class Monitor implements OnModuleDestroy {
  /** The application is shutting down. */
  closed = false;

  private readonly reporter: Reporter;
  private readonly peers: Peers | undefined;

  constructor(
    // First, since its name is the remedy when there is no BreakwaterModule.
    @Inject(OWNER_TOKEN) _owner: unknown,
    @Inject(DependencyRegistry) private readonly registry: DependencyRegistry,
    @Inject(CircuitHealthIndicator) health: CircuitHealthIndicator,
    @Inject(InboundGate) gate: InboundGate,
    @Inject(SETTINGS) { store }: BreakwaterSettings,
  ) {
    this.reporter = new Reporter(registry, health, gate);
    this.peers = store?.reports && new Peers(store.reports, this.reporter);
  }

  async view(query: Query, replica: string): Promise<View> {
    const others = this.peers ? ((await this.peers.ask(query)) ?? 'cut-off') : 'process';
    return composeView(this.reporter.report([query]), others, query, replica);
  }

  coverage(): Coverage {
    return this.registry.describe();
  }

  onModuleDestroy(): void {
    this.closed = true;
    this.peers?.stop();
    this.reporter.stop();
  }
}
