import { Agent, get } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { interval, type Subscription, takeUntil, timer } from 'rxjs';

/** Twice what the shop can render. */
const VISIT_EVERY_MS = 5;
const SALE_MS = 60_000;
/** Node accepts one connection in each turn, and a checkout may need one behind these. */
const MAX_SOCKETS = 60;

/** Rushes the sale's page over the shop's own socket, for a minute at most. */
@Injectable()
export class Crowd implements OnModuleDestroy {
  /** How the visits of the latest sale ended. */
  visits = { served: 0, shed: 0 };

  private rush: Subscription | undefined;

  constructor(private readonly host: HttpAdapterHost) {}

  get running(): boolean {
    return this.rush?.closed === false;
  }

  start(): void {
    this.stop();
    const { address, port } = this.host.httpAdapter.getHttpServer().address() as AddressInfo;
    const agent = new Agent({ keepAlive: true, maxSockets: MAX_SOCKETS });
    const visits = (this.visits = { served: 0, shed: 0 });
    const visit = (): unknown =>
      get({ host: address, port, path: '/sale', agent }, (response) => {
        visits[response.resume().statusCode === 200 ? 'served' : 'shed']++;
      }).on('error', () => undefined);
    let dueAt = performance.now();
    // Its timer is late when the shop is busy, but a crowd does not slow down for that.
    this.rush = interval(VISIT_EVERY_MS)
      .pipe(takeUntil(timer(SALE_MS)))
      .subscribe(() => {
        for (; dueAt < performance.now(); dueAt += VISIT_EVERY_MS) visit();
      });
    this.rush.add(() => agent.destroy());
  }

  stop(): void {
    this.rush?.unsubscribe();
  }

  onModuleDestroy(): void {
    this.stop();
  }
}
