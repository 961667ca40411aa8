import { HttpStatus } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { setRoutePriority } from '../../transports/inbound/route-priority.js';
import type { CircuitStatus } from './circuit-report.js';
import type { CircuitHealthIndicator } from './circuit.health.js';

const OVERALL = { up: 'ok', degraded: 'degraded', down: 'error' } as const;

/** Answers as Terminus would. It is no controller, since `forRootAsync` learns the path too late for one. */
export function serveHealth(adapter: AbstractHttpAdapter, path: string, indicator: CircuitHealthIndicator): void {
  const serve = (route: string, check: () => Record<string, { status: CircuitStatus }>): void => {
    const handler = (_request: unknown, response: unknown): void => {
      const details = check();
      const status = Object.values(details)[0]?.status ?? 'up';
      const isDown = status === 'down';
      const body = { status: OVERALL[status], info: isDown ? {} : details, error: isDown ? details : {}, details };
      adapter.setHeader(response, 'cache-control', 'no-store');
      adapter.reply(response, body, isDown ? HttpStatus.SERVICE_UNAVAILABLE : HttpStatus.OK);
    };
    setRoutePriority(handler, 'exempt');
    adapter.get(route, handler);
  };
  const base = path.startsWith('/') ? path : `/${path}`;
  serve(base, () => ({ circuits: indicator.report() }));
  serve(`${base.replace(/\/$/, '')}/ready`, () => indicator.ready());
  serve(`${base.replace(/\/$/, '')}/live`, () => indicator.live());
}
