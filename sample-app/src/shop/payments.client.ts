import { HttpStatus, Injectable } from '@nestjs/common';
import { breakwaterFetch, Bulkhead, CircuitBreaker, Deadline, Dependency, Retry } from 'nestjs-breakwater';
import { type Order, type Receipt, ReusedIdException } from './order.js';
import { ServiceUrls } from './service-urls.js';

/** A write, as a Promise. It is safe to retry because every attempt carries the order's key. */
@Injectable()
@Dependency('payments')
export class PaymentsClient {
  constructor(private readonly urls: ServiceUrls) {}

  @Deadline({ ms: 3000, attemptMs: 1000 })
  @Retry({ idempotencyKey: (order: Order) => order.id })
  @CircuitBreaker()
  @Bulkhead({ limit: 5, queue: 5 })
  async charge(order: Order): Promise<Receipt> {
    // Sends the time left, the attempt number and the key, and aborts when the time is up.
    const response = await breakwaterFetch(`${this.urls.payments}/charges`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ cents: order.cents }),
    });
    if (response.ok) return (await response.json()) as Receipt;

    const cause = await response.text();
    if (response.status === HttpStatus.UNPROCESSABLE_ENTITY) throw new ReusedIdException(cause);
    throw new Error(`Payments answered ${response.status}`, { cause });
  }
}
