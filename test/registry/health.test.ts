import { Controller, Get } from '@nestjs/common';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { CircuitHealthIndicator } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { PLATFORMS, serve } from '../support/app.js';
import { refused } from '../support/errors.js';
import { subject } from '../support/subject.js';
import { advance, settle } from '../support/time.js';

@Controller('health')
class TerminusRoute {
  constructor(
    private readonly health: HealthCheckService,
    private readonly circuits: CircuitHealthIndicator,
  ) {}

  @Get()
  check() {
    return this.health.check([() => this.circuits.check()]);
  }
}

const dependencies = { payments: { critical: true }, search: {} };

describe.each(PLATFORMS)('health on %s', (platform) => {
  it.each([
    ['the built-in route', {}, { health: { path: 'health' } }],
    ['Terminus', { imports: [TerminusModule.forRoot({ logger: false })], controllers: [TerminusRoute] }, {}],
  ])('%s is up, degraded and down', async (_, metadata, options) => {
    const { url, registry } = await serve(metadata, { ...options, dependencies }, platform);
    const check = async () => {
      const response = await fetch(`${url}/health`);
      const { status, details } = (await response.json()) as any;
      return [
        response.status,
        status,
        details.circuits.status,
        details.circuits.open,
        Object.keys(details.circuits.dependencies),
      ];
    };
    const names = ['payments', 'search'];
    expect(await check()).toEqual([200, 'ok', 'up', [], names]);
    registry.get('search').breaker.forceOpen();
    expect(await check()).toEqual([200, 'degraded', 'degraded', ['search'], names]);
    registry.get('payments').breaker.forceOpen();
    expect(await check()).toEqual([503, 'error', 'down', names, names]);
  });

  it('has no route unless asked', async () => {
    const { url } = await serve({}, {}, platform);
    expect((await fetch(`${url}/health`)).status).toBe(404);
  });
});

it('a critical dependency that is half-open is degraded, not down', async () => {
  const { call, app } = await subject('promise', { breaker: { minCalls: 1 } }, { defaults: { critical: true } });
  await settle(call(() => Promise.reject(refused())));
  await advance(5000);
  expect(app.get(CircuitHealthIndicator).check('mine')).toMatchObject({
    mine: { status: 'degraded', open: [], halfOpen: ['dep'] },
  });
});
