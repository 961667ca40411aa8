import { Module } from '@nestjs/common';
import { BreakwaterModule } from 'nestjs-breakwater';
import { PaymentsController } from './payments.controller.js';

/** The payments service. Only the shop calls it, so it trusts the deadline that it is sent. */
@Module({
  imports: [BreakwaterModule.forRoot({ inbound: { trustDeadline: true } })],
  controllers: [PaymentsController],
})
export class PaymentsModule {}
