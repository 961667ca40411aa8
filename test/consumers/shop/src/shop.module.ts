import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { BreakwaterModule } from 'nestjs-breakwater';
import { BreakwaterOtelModule } from 'nestjs-breakwater/otel';
import { ShopController } from './shop.controller.js';
import { StockClient } from './stock.client.js';

@Module({
  imports: [
    BreakwaterModule.forRoot({
      defaults: { retry: { delayMs: 1 }, breaker: { minCalls: 6, failureRate: 1, windowCalls: 6, openMs: 600_000 } },
      inbound: { trustDeadline: true },
    }),
    BreakwaterOtelModule,
    TerminusModule.forRoot({ logger: false }),
  ],
  controllers: [ShopController],
  providers: [StockClient],
})
export class ShopModule {}
