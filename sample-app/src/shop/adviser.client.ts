import { BadGatewayException, Injectable } from '@nestjs/common';
import { breakwaterFetch, currentCall, Deadline, Dependency, Failover, Fallback, RateLimit } from 'nestjs-breakwater';
import { ServiceUrls } from './service-urls.js';

/** A stream from one of two models, each with a quota. If neither has any left or sends a first word, the handbook answers. */
@Injectable()
@Dependency('adviser')
export class AdviserClient {
  constructor(private readonly urls: ServiceUrls) {}

  @Fallback('fromHandbook')
  @Deadline({ firstMs: 1000, idleMs: 500 })
  @Failover({ targets: ['expert', 'apprentice'], idempotent: true })
  @RateLimit({ limit: 5, windowMs: 60_000, maxWaitMs: 500 })
  async *advise(query: string): AsyncGenerator<string> {
    const asked = new URLSearchParams({ q: query, model: String(currentCall()?.target) });
    const response = await breakwaterFetch(`${this.urls.search}/advice?${asked}`);
    if (!response.ok || !response.body) throw new BadGatewayException(await response.text());
    yield* response.body.pipeThrough(new TextDecoderStream());
  }

  protected fromHandbook(_cause: unknown, query: string): string {
    return `Our adviser is busy. The handbook has a chapter on ${query}.\n`;
  }
}
