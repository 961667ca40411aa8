import type { NestApplicationOptions } from '@nestjs/common';
import { ControlsModule } from './controls/controls.module.js';
import { type Server, Servers } from './servers.js';
import { FaultSwitches } from './services/fault-switch.js';
import { PaymentsModule } from './services/payments.module.js';
import { SearchModule } from './services/search.module.js';
import { ShopModule } from './shop/shop.module.js';

/** The options of `startSample`. */
export interface SampleOptions {
  /** The shop's port. Default: any free one, as the services always take. */
  port?: number;
  /** Default: Nest's logger, as it is. */
  logger?: NestApplicationOptions['logger'];
}

/** The three servers, running. */
export interface Sample extends Record<'shop' | 'payments' | 'search', Server> {
  close(): Promise<void>;
}

/** Starts payments, search and the shop. If one cannot start, none is left running. */
export async function startSample({ port, logger }: SampleOptions = {}): Promise<Sample> {
  const servers = new Servers(logger);
  const switches = new FaultSwitches();
  const close = (): Promise<void> => servers.close();
  try {
    const payments = await servers.start([PaymentsModule], { middleware: switches.payments.middleware });
    const search = await servers.start([SearchModule], { middleware: switches.search.middleware });
    const urls = { payments: payments.url, search: search.url };
    const shop = await servers.start([ShopModule.register(urls), ControlsModule.register(switches)], { port });
    return { shop, payments, search, close };
  } catch (error) {
    await close();
    throw error;
  }
}
