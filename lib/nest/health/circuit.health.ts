import { Inject, Injectable } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { RecordKeeper } from '../../idempotency/record-keeper.js';
import { Fleet } from '../../replicas/fleet.js';
import { DependencyRegistry } from '../../registry/dependency.registry.js';
import { type CircuitReport, type CircuitStatus, reportOn } from './circuit-report.js';

interface TerminusIndicatorService {
  check(key: string): object;
}

/** Reports open circuits in the shape that `@nestjs/terminus` takes. Inject it. */
@Injectable()
export class CircuitHealthIndicator {
  private dropsDegraded: boolean | undefined = undefined;

  /** @internal */
  constructor(
    @Inject(DependencyRegistry) private readonly registry: DependencyRegistry,
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(Fleet) private readonly fleet: Fleet | null,
    @Inject(RecordKeeper) private readonly keeper: RecordKeeper | null,
  ) {}

  /**
   * The report, under `key` (default `'circuits'`). Terminus 11 drops a `'degraded'` result whole,
   * so in an app that has it the status stays `'up'`, with the open circuits listed.
   */
  check<Key extends string = 'circuits', Status extends CircuitStatus = CircuitStatus>(
    key: Key = 'circuits' as Key,
  ): Record<Key, CircuitReport<Status>> {
    const report = this.report();
    const status =
      report.status === 'degraded' && (this.dropsDegraded ??= this.hasOldTerminus()) ? 'up' : report.status;
    return { [key]: { ...report, status } } as Record<Key, CircuitReport<Status>>;
  }

  /** The report itself, whatever version of Terminus is there. */
  report(): CircuitReport {
    const { fleet } = this;
    const isOpenAt = (dependency: string, target: string): boolean =>
      this.registry.get(dependency).partition(target)?.breaker.state === 'open';
    const report = reportOn(this.registry.snapshot(), this.keeper?.room(), isOpenAt);
    return { ...report, ...(fleet && { store: { connected: fleet.connected } }) };
  }

  /** For a readiness probe: `'down'` from the start of a shutdown, and while a critical dependency's circuit is open. */
  ready<Key extends string = 'ready'>(
    key: Key = 'ready' as Key,
  ): Record<Key, { status: 'up' | 'down'; shuttingDown: boolean }> {
    const shuttingDown = this.registry.shutdown.aborted;
    const status = shuttingDown || this.report().status === 'down' ? 'down' : 'up';
    return { [key]: { status, shuttingDown } } as ReturnType<typeof this.ready<Key>>;
  }

  /** For a liveness probe: always `'up'`, since a restart mends no dependency. */
  live<Key extends string = 'live'>(key: Key = 'live' as Key): Record<Key, { status: 'up' }> {
    return { [key]: { status: 'up' } } as Record<Key, { status: 'up' }>;
  }

  private hasOldTerminus(): boolean {
    const service = this.discovery.getProviders().find(({ name }) => name === 'HealthIndicatorService')?.instance as
      Partial<TerminusIndicatorService> | undefined;
    return service?.check !== undefined && !('degraded' in service.check('circuits'));
  }
}
