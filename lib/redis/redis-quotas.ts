import type { QuotaGrant, QuotaRequest } from '../policies/rate-limit/fleet-link.js';
import type { Pause, QuotaBoard } from '../store/quota-board.js';
import { pairsIn } from '../support/pairs.js';
import type { Connection } from './connection.js';
import { CHECK_IN, REQUEST } from './quotas.lua.js';

/** Each quota has a hash tag of its own, so that quotas spread over a cluster. */
export class RedisQuotas implements QuotaBoard {
  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
  ) {}

  async request(replica: string, { key, ...request }: QuotaRequest): Promise<QuotaGrant> {
    const keys = ['ends', 'amounts', 'competitors'].map((part) => `${this.prefix}:quota:v1:{${key}}:${part}`);
    const { result } = await this.connection.run<unknown[]>(REQUEST, keys, [replica, JSON.stringify(request)]);
    return { granted: Number(result[0]), waitMs: Number(result[1]) };
  }

  async checkIn(replica: string, aliveMs: number, pauses: Pause[]): Promise<{ replicas: number; pauses: Pause[] }> {
    const keys = ['replicas', 'pauses'].map((part) => `${this.prefix}:{quotas}:v1:${part}`);
    const args = [replica, aliveMs, JSON.stringify(pauses)];
    const { now, result } = await this.connection.run<[unknown, string[]]>(CHECK_IN, keys, args);
    const [replicas, ends] = result;
    return {
      replicas: Number(replicas),
      pauses: pairsIn(ends).map(([key, endsAt]) => [key, Number(endsAt) - now]),
    };
  }
}
