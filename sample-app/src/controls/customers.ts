import { randomUUID } from 'node:crypto';
import type { AddressInfo } from 'node:net';
import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { interval, type Subscription, take } from 'rxjs';

const VISIT_EVERY_MS = 50;
const MAX_VISITS = 6000;

/** Searches and checks out 20 times a second over the shop's own socket, for five minutes at most. */
@Injectable()
export class Customers implements OnModuleDestroy {
  private visits: Subscription | undefined;

  constructor(private readonly host: HttpAdapterHost) {}

  get running(): boolean {
    return this.visits?.closed === false;
  }

  start(): void {
    this.stop();
    const { address, port } = this.host.httpAdapter.getHttpServer().address() as AddressInfo;
    this.visits = interval(VISIT_EVERY_MS)
      .pipe(take(MAX_VISITS))
      .subscribe(() => visit(`http://${address}:${port}`));
  }

  stop(): void {
    this.visits?.unsubscribe();
  }

  onModuleDestroy(): void {
    this.stop();
  }
}

/** The answers are dropped: the page shows what the registry saw of them. */
function visit(shop: string): void {
  const order = new URLSearchParams({ id: randomUUID(), cents: '1999' });
  const requests = [fetch(`${shop}/search?q=rope`), fetch(`${shop}/checkout`, { method: 'POST', body: order })];
  void Promise.allSettled(requests.map(async (request) => (await request).arrayBuffer()));
}
