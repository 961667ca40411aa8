import { type MeterProvider, metrics } from '@opentelemetry/api';
import { Subscription } from 'rxjs';
import type { RecordKeeper } from '../idempotency/record-keeper.js';
import type { Reporter } from '../registry/catalogue.js';
import type { DependencyRegistry } from '../registry/dependency.registry.js';
import type { Shedder } from '../transports/inbound/shedding/shedder.js';
import { EventMetrics } from './event-metrics.js';
import { observeInbound } from './inbound-metrics.js';
import type { OtelSettings } from './otel.options.js';
import { observeRoom } from './room-metrics.js';
import { addSpanEvent } from './span-events.js';
import { observeState } from './state-metrics.js';

interface Binding {
  readonly provider: MeterProvider;
  readonly reporters: readonly Reporter[];
  readonly eventMetrics: EventMetrics;
  readonly observing: Subscription;
}

/** Feeds one application's registry to OpenTelemetry, from its construction until `stop`. */
export class Telemetry {
  private readonly subscription = new Subscription();
  private binding: Binding | undefined = undefined;

  constructor(
    private readonly registry: DependencyRegistry,
    private readonly keeper: RecordKeeper | null,
    private readonly shedder: Shedder | undefined,
    private readonly settings: OtelSettings,
  ) {
    const { events, traffic } = registry;
    this.subscription.add(events.subscribe((event) => this.bind().record(event)));
    this.subscription.add(traffic.subscribe((event) => this.bind().record(event)));
    if (settings.spanEvents ?? true)
      this.subscription.add(events.subscribe((event) => addSpanEvent(event, registry.table.catalogue.reporters)));
    this.bind();
  }

  /** An instrument made before the SDK starts stays a no-op for good, so they are made anew for a new provider or policy. */
  bind(): EventMetrics {
    const provider = this.settings.meterProvider ?? metrics.getMeterProvider();
    const { reporters } = this.registry.table.catalogue;
    if (this.binding?.provider !== provider || this.binding.reporters !== reporters) {
      this.binding?.observing.unsubscribe();
      const meter = provider.getMeter('nestjs-breakwater');
      const observing = new Subscription(observeState(meter, this.registry));
      if (this.keeper) observing.add(observeRoom(meter, this.keeper));
      if (this.shedder) observing.add(observeInbound(meter, this.shedder));
      this.binding = { provider, reporters, eventMetrics: new EventMetrics(meter, reporters), observing };
    }
    return this.binding.eventMetrics;
  }

  stop(): void {
    this.subscription.unsubscribe();
    this.binding?.observing.unsubscribe();
  }
}
