import {
  applyDecorators,
  Controller,
  Get,
  Inject,
  Req,
  Res,
  type Type,
  UseGuards,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { Priority } from '../nest/priority.decorator.js';
import type { DashboardSettings } from './dashboard.options.js';
import { Monitor } from './monitor.js';
import { partAt } from './parts.js';

const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy':
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'",
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

/** A class for each mount, since the path and the guards are its metadata. */
export function dashboardController({ path, guards, decorators }: DashboardSettings): Type {
  @Controller({ path, version: VERSION_NEUTRAL })
  @UseGuards(...guards)
  @Priority('critical')
  class BreakwaterDashboardController {
    constructor(
      @Inject(Monitor) private readonly monitor: Monitor,
      @Inject(HttpAdapterHost) private readonly http: HttpAdapterHost,
    ) {}

    /** It sends its own reply, which no global interceptor can then wrap, serialize or cache. */
    @Get()
    @applyDecorators(...decorators)
    async show(@Req() request: unknown, @Res() response: unknown): Promise<void> {
      const adapter = this.http.httpAdapter;
      const { type, body } = await partAt(adapter.getRequestUrl(request) as string, this.monitor);
      const headers = {
        ...HEADERS,
        'content-type': `${type}; charset=utf-8`,
        // A connection that is busy when the server closes stays open, and the polls would keep it so for good.
        ...(this.monitor.closed && { connection: 'close' }),
      };
      for (const [name, value] of Object.entries(headers)) adapter.setHeader(response, name, value);
      const send = (): unknown => adapter.isHeadersSent(response) || adapter.reply(response, body);
      // Fastify sends an empty reply if the handler ends first. Express throws if an interceptor then adds a header.
      if (adapter.getType() === 'fastify') await send();
      else setImmediate(send);
    }
  }
  return BreakwaterDashboardController;
}
