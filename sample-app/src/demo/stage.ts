import type { IncomingHttpHeaders } from 'node:http';
import { type CircuitReport, type DependencyHandle, DependencyRegistry } from 'nestjs-breakwater';
import { Pool } from 'pg';
import { Crowd } from '../controls/crowd.js';
import type { Sample } from '../sample.js';
import type { FaultSwitches, Mode } from '../services/fault-switch.js';
import type { SearchResult } from '../shop/search.client.js';
import { Books } from './books.js';

interface Reply<Body> {
  status: number;
  body: Body;
}

/** Runs `work` this many times, each after the last has ended. */
export async function inTurn<Result>(count: number, work: () => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  while (results.length < count) results.push(await work());
  return results;
}

/** The running sample, as the demo drives and measures it. */
export class Stage {
  /** The headers of each charge request that reached the payments server since its mode was last set. */
  readonly chargeRequests: IncomingHttpHeaders[] = [];
  /** The most slots of the payments bulkhead that were in use as a request arrived. */
  peakSlots = 0;
  readonly payments: DependencyHandle;
  readonly books: Books;
  readonly crowd: Crowd;

  constructor(private readonly sample: Sample) {
    this.payments = sample.shop.app.get(DependencyRegistry).get('payments');
    this.crowd = sample.shop.app.get(Crowd);
    this.books = new Books(sample.shop.app.get(Pool));
    sample.payments.app.getHttpServer().on('request', ({ method, headers }) => {
      if (method === 'POST') this.chargeRequests.push(headers);
      this.peakSlots = Math.max(this.peakSlots, this.payments.bulkhead.active);
    });
  }

  async setMode(service: keyof FaultSwitches, mode: Mode): Promise<void> {
    await this.ask(`/services/${service}/${mode}`, { method: 'PUT' });
    if (service === 'payments') this.chargeRequests.length = 0;
  }

  /** Pays for an order, by default a new one. Gives `paid`, or the error's code or status. */
  async checkout(id = this.books.newId()): Promise<string> {
    const order = new URLSearchParams({ id, cents: '1999' });
    const { status, body } = await this.ask<{ code?: string }>('/checkout', { method: 'POST', body: order });
    this.books.note(id, status === 201);
    return status === 201 ? 'paid' : (body.code ?? String(status));
  }

  /** Gives where the answer came from, or the error's status. */
  async search(): Promise<string> {
    const { status, body } = await this.ask<SearchResult>('/search?q=rope');
    return status === 200 ? body.source : String(status);
  }

  health(): Promise<Reply<{ status: string; details: { circuits: CircuitReport } }>> {
    return this.ask('/health');
  }

  /** Asks the payments service itself, which must be healthy. */
  async charges(): Promise<number> {
    return (await this.ask<{ charges: number }>('/charges', {}, this.sample.payments.url)).body.charges;
  }

  private async ask<Body>(path: string, init: RequestInit = {}, origin = this.sample.shop.url): Promise<Reply<Body>> {
    const response = await fetch(origin + path, { ...init, signal: AbortSignal.timeout(20_000) });
    return { status: response.status, body: (await response.json()) as Body };
  }
}
