import { randomUUID } from 'node:crypto';
import { Body, Controller, Get, Headers, Post } from '@nestjs/common';
import { orderSchema, type Receipt } from '../shop/order.js';

const MAX_RECEIPTS = 10_000;

/** Stands in for a payment provider. */
@Controller('charges')
export class PaymentsController {
  private readonly receipts = new Map<string, Receipt>();
  private charges = 0;

  @Post()
  charge(
    @Body('cents', { schema: orderSchema.shape.cents }) cents: number,
    @Headers('idempotency-key') key: string = randomUUID(),
  ): Receipt {
    const known = this.receipts.get(key);
    if (known) return known;
    this.charges++;
    const receipt = { chargeId: randomUUID(), cents };
    const [oldest = key] = this.receipts.set(key, receipt).keys();
    if (this.receipts.size > MAX_RECEIPTS) this.receipts.delete(oldest);
    return receipt;
  }

  /** How many times money has really moved. */
  @Get()
  count(): { charges: number } {
    return { charges: this.charges };
  }
}
