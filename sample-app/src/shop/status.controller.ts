import { Controller, Get } from '@nestjs/common';
import { HealthCheck, type HealthCheckResult, HealthCheckService } from '@nestjs/terminus';
import { CircuitHealthIndicator, DependencyRegistry, type DependencySnapshot, Priority } from 'nestjs-breakwater';

/** The routes that operators use. */
@Controller()
@Priority('critical')
export class StatusController {
  constructor(
    private readonly terminus: HealthCheckService,
    private readonly circuits: CircuitHealthIndicator,
    private readonly registry: DependencyRegistry,
  ) {}

  @Get('health')
  @HealthCheck()
  health(): Promise<HealthCheckResult> {
    return this.terminus.check([() => this.circuits.check()]);
  }

  @Get('dependencies')
  dependencies(): Record<string, DependencySnapshot> {
    return this.registry.snapshot();
  }
}
