import { Injectable } from '@nestjs/common';
import { type Order, type Receipt, ReusedIdException } from './order.js';
import { OrdersRepository } from './orders.repository.js';
import { PaymentsClient } from './payments.client.js';

/** Each step is safe to repeat, so an order that failed anywhere is finished by sending it again. */
@Injectable()
export class CheckoutService {
  constructor(
    private readonly orders: OrdersRepository,
    private readonly payments: PaymentsClient,
  ) {}

  async pay(order: Order): Promise<Receipt> {
    // The row comes first, so that no charge is ever without one.
    const { cents, chargeId } = await this.orders.place(order);
    if (cents !== order.cents) throw new ReusedIdException();
    if (chargeId) return { chargeId, cents };

    const receipt = await this.payments.charge(order);
    await this.orders.markPaid(order, receipt);
    return receipt;
  }
}
