import { UnprocessableEntityException } from '@nestjs/common';
import { z } from 'zod';

const ID = 'give the order a name of 1 to 100 printable characters, such as "order-1"';
const CENTS = 'give a whole number from 1 to 1000000, such as 1999';

/** The body of a checkout, as JSON or as a form. */
export const orderSchema = z.object(
  {
    id: z
      .string(ID)
      .trim()
      .min(1, ID)
      .max(100, ID)
      .regex(/^\P{Cc}*$/u, ID),
    cents: z
      .union([z.number(), z.string().transform(Number)], CENTS)
      .pipe(z.int(CENTS).min(1, CENTS).max(1_000_000, CENTS)),
  },
  'Send an order such as {"id":"order-1","cents":1999}, with content-type: application/json',
);

/** What a customer pays for. One `id` is charged once. */
export type Order = z.infer<typeof orderSchema>;

/** The proof of one charge. */
export interface Receipt {
  chargeId: string;
  cents: number;
}

/** The answer to an order that has the `id` of another. */
export class ReusedIdException extends UnprocessableEntityException {
  constructor(cause?: unknown) {
    super('This order was placed with another amount. Use a new id.', { cause });
  }
}
