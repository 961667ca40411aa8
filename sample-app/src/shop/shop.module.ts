import { HttpModule } from '@nestjs/axios';
import { type DynamicModule, Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { BreakwaterModule, type BreakwaterStore } from 'nestjs-breakwater';
import { BreakwaterDashboardModule } from 'nestjs-breakwater/dashboard';
import { Pool } from 'pg';
import { AdviceController } from './advice.controller.js';
import { AdviserClient } from './adviser.client.js';
import { CheckoutService } from './checkout.service.js';
import { OrdersRepository } from './orders.repository.js';
import { PaymentsClient } from './payments.client.js';
import { SaleController } from './sale.controller.js';
import { SearchClient } from './search.client.js';
import { ServiceUrls } from './service-urls.js';
import { ShopController } from './shop.controller.js';
import { StatusController } from './status.controller.js';

/** The application that the library protects. */
@Module({
  imports: [
    // The services are on loopback, which a proxy named in the environment could not reach.
    HttpModule.register({ proxy: false }),
    TerminusModule,
    // The sample listens on loopback only. A real application gives it `guards`.
    BreakwaterDashboardModule.forRoot({ public: true }),
  ],
  controllers: [AdviceController, SaleController, ShopController, StatusController],
  providers: [AdviserClient, CheckoutService, OrdersRepository, PaymentsClient, SearchClient],
})
export class ShopModule {
  static register(urls: ServiceUrls, pool: Pool, store?: BreakwaterStore): DynamicModule {
    return {
      module: ShopModule,
      // A short window and a long pause, so that a circuit opens, and stays open, while you watch.
      imports: [
        BreakwaterModule.forRoot({
          store,
          inbound: { shed: true },
          defaults: { breaker: { windowCalls: 20, openMs: 5000 } },
        }),
      ],
      providers: [
        { provide: ServiceUrls, useValue: urls },
        { provide: Pool, useValue: pool },
      ],
    };
  }
}
