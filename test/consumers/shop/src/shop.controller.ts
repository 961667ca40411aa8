import { Controller, Get, Query } from '@nestjs/common';
import { MessagePattern } from '@nestjs/microservices';
import { HealthCheck, HealthCheckService } from '@nestjs/terminus';
import { CircuitHealthIndicator } from 'nestjs-breakwater';
import { StockClient } from './stock.client.js';

@Controller()
export class ShopController {
  constructor(
    private readonly stock: StockClient,
    private readonly health: HealthCheckService,
    private readonly circuits: CircuitHealthIndicator,
  ) {}

  @Get('stock')
  overHttp(@Query('url') url: string) {
    return this.stock.promise(url);
  }

  @MessagePattern('stock')
  overTcp(url: string) {
    return this.stock.promise(url);
  }

  @Get('health')
  @HealthCheck()
  check() {
    return this.health.check([() => this.circuits.check()]);
  }
}
