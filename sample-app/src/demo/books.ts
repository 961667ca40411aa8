import { randomUUID } from 'node:crypto';
import type { Pool } from 'pg';

/** The orders of one run of the demo: as its customers saw them, and as the database has them. */
export class Books {
  readonly accepted = new Set<string>();
  readonly unconfirmed = new Set<string>();
  /** A database that is not embedded may hold the orders of other runs. */
  private readonly prefix = `demo-${randomUUID()}-`;

  constructor(private readonly pool: Pool) {}

  newId(): string {
    return this.prefix + randomUUID();
  }

  note(id: string, isAccepted: boolean): void {
    this.unconfirmed.delete(id);
    (isAccepted ? this.accepted : this.unconfirmed).add(id);
  }

  async countRows(): Promise<{ all: number; paid: number }> {
    const { rows } = await this.pool.query(
      'SELECT count(*)::int AS all, count(DISTINCT charge_id)::int AS paid FROM sample_orders WHERE starts_with(id, $1)',
      [this.prefix],
    );
    return rows[0];
  }
}
