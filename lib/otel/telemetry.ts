import { type MeterProvider, metrics } from '@opentelemetry/api';
import { Subscription } from 'rxjs';
import type { DependencyRegistry } from '../registry/dependency.registry.js';
import { EventMetrics } from './event-metrics.js';
import type { OtelSettings } from './otel.options.js';
import { addSpanEvent } from './span-events.js';
import { observeState } from './state-metrics.js';

interface Binding {
  readonly provider: MeterProvider;
  readonly eventMetrics: EventMetrics;
  readonly stopObserving: () => void;
}

/** Feeds one application's registry to OpenTelemetry, from its construction until `stop`. */
export class Telemetry {
  private readonly subscription = new Subscription();
  private binding: Binding | undefined = undefined;

  constructor(
    private readonly registry: DependencyRegistry,
    private readonly settings: OtelSettings,
  ) {
    const { events, traffic } = registry;
    this.subscription.add(events.subscribe((event) => this.bind().record(event)));
    this.subscription.add(traffic.subscribe((event) => this.bind().record(event)));
    if (settings.spanEvents ?? true) this.subscription.add(events.subscribe(addSpanEvent));
    this.bind();
  }

  /** An instrument made before the SDK starts stays a no-op for good, so they are made anew for a new provider. */
  bind(): EventMetrics {
    const provider = this.settings.meterProvider ?? metrics.getMeterProvider();
    if (this.binding?.provider !== provider) {
      this.binding?.stopObserving();
      const meter = provider.getMeter('nestjs-breakwater');
      this.binding = {
        provider,
        eventMetrics: new EventMetrics(meter),
        stopObserving: observeState(meter, this.registry),
      };
    }
    return this.binding.eventMetrics;
  }

  stop(): void {
    this.subscription.unsubscribe();
    this.binding?.stopObserving();
  }
}
