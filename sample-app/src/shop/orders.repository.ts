import { Injectable, type OnModuleInit } from '@nestjs/common';
import { CircuitBreaker, Deadline, Dependency, Retry } from 'nestjs-breakwater';
import { Pool } from 'pg';
import type { Order, Receipt } from './order.js';

/** An order as it was first placed. It has no charge until it is paid. */
export interface SavedOrder {
  cents: number;
  chargeId: string | null;
}

/**
 * Writes through `pg`, which the library sees with no set-up. It repeats these only because they declare
 * `idempotent`, and they may declare it because a second run leaves the same row.
 */
@Injectable()
@Dependency('database')
export class OrdersRepository implements OnModuleInit {
  constructor(private readonly pool: Pool) {}

  async onModuleInit(): Promise<void> {
    await this.pool.query(
      'CREATE TABLE IF NOT EXISTS sample_orders (id text PRIMARY KEY, cents integer NOT NULL, charge_id text)',
    );
  }

  /** Saves an order, or finds the one that has its id. */
  @Deadline(3000)
  @Retry({ idempotent: true })
  @CircuitBreaker()
  async place({ id, cents }: Order): Promise<SavedOrder> {
    const { rows } = await this.pool.query<SavedOrder>(
      `INSERT INTO sample_orders (id, cents) VALUES ($1, $2)
       ON CONFLICT (id) DO UPDATE SET id = excluded.id
       RETURNING cents, charge_id AS "chargeId"`,
      [id, cents],
    );
    return rows[0] as SavedOrder;
  }

  @Deadline(3000)
  @Retry({ idempotent: true })
  @CircuitBreaker()
  async markPaid({ id }: Order, { chargeId }: Receipt): Promise<void> {
    await this.pool.query('UPDATE sample_orders SET charge_id = $2 WHERE id = $1', [id, chargeId]);
  }
}
