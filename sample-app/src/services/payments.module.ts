import { type DynamicModule, Module } from '@nestjs/common';
import { BreakwaterModule, type BreakwaterStore } from 'nestjs-breakwater';
import { PaymentsController } from './payments.controller.js';

/** The payments service. Only the shop calls it, so it trusts the deadline that it is sent. */
@Module({ controllers: [PaymentsController] })
export class PaymentsModule {
  static register(store?: BreakwaterStore): DynamicModule {
    return { module: PaymentsModule, imports: [BreakwaterModule.forRoot({ store, inbound: { trustDeadline: true } })] };
  }
}
