import type { INestApplication } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import {
  type BreakwaterOptions,
  definePolicy,
  DependencyRegistry,
  type ExecuteOptions,
  PolicyError,
} from 'nestjs-breakwater';
import { BreakwaterDashboardModule } from 'nestjs-breakwater/dashboard';
import { vi } from 'vitest';
import { compile } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { recordingLogger } from '../support/logs.js';
import { advance, fakeClock, times, track } from '../support/time.js';

export type View = { rows: any[]; events: any[]; [more: string]: any };
type Work = (call: any) => Promise<unknown>;

export const succeed = async () => 1;
export const fail = () => Promise.reject(new Error('password=hunter2'));
export const namesOf = (lines: { name: string }[]) => lines.map(({ name }) => name);
export const keyed = (key: string, options?: ExecuteOptions) => ({ ...options, partitionBy: () => key });

export function callsOn(registry: DependencyRegistry) {
  const call = (name: string, work: Work = succeed, options?: ExecuteOptions) =>
    registry.execute(name, work, options).catch(() => undefined);
  const calls = (count: number, ...args: Parameters<typeof call>) => Promise.all(times(count, () => call(...args)));
  return { call, calls };
}

/** An application with the dashboard. Not `serve`, which keeps every event. */
export async function startLive(options?: BreakwaterOptions) {
  const imports = [BreakwaterDashboardModule.forRoot({ public: true })];
  const module = await compile({ imports }, options);
  const app = module.createNestApplication(new FastifyAdapter(), { logger: recordingLogger });
  await app.init();
  const fastify = app.getHttpAdapter().getInstance();
  await fastify.ready();
  afterTest(() => app.close());
  const registry = app.get(DependencyRegistry);
  /** What the page is given when it polls. */
  const view = async (filter = '', open: string[] = [], replica = ''): Promise<View> =>
    (await fastify.inject({ url: '/breakwater', query: { part: 'data', filter, open, replica } })).json();
  return { app, registry, view, ...callsOn(registry) };
}

/** The same, on a fake clock. */
export async function start(options?: BreakwaterOptions) {
  const live = await startLive(options);
  fakeClock();
  async function view(...args: Parameters<typeof live.view>) {
    const response = live.view(...args);
    const tracked = track(response);
    while (tracked.state === 'pending') await advance();
    await advance();
    return response;
  }
  /** Does the same once a second. */
  async function during(seconds: number, act: (second: number) => unknown) {
    for (let second = 0; second < seconds; second++) {
      await act(second);
      await advance(1000);
    }
  }
  const row = async (name: string, open: string[] = []) => (await view('', open)).rows.find((one) => one.name === name);
  return { ...live, view, row, during };
}

class Refusal extends PolicyError<'CURFEW'> {
  constructor(dependency: string) {
    super('CURFEW', 503, 'Not now', dependency);
  }
}

let reason = '';
const refusing = definePolicy({
  name: 'refuse',
  order: 250,
  operator: () => (_, execution) => execution.refuse(reason, new Refusal('db')),
})();
export const refusedFor = (given: string) => ((reason = given), { custom: [refusing] });

/** Reports an overload as the shedder does. A real one takes seconds of flooding, which the tests of shedding do. */
export function overload(app: INestApplication) {
  const providers = app.get(DiscoveryService).getProviders();
  const { report } = providers.find(({ name }) => name === 'InboundGate')!.instance.shedder;
  report.noteOverload(true);
  for (const priority of ['background', 'background', 'normal']) report.noteShed(priority, 'overloaded');
  // The next request would end it.
  const held = vi.spyOn(report, 'noteOverload').mockReturnValue(undefined);
  return () => (held.mockRestore(), report.noteOverload(false));
}
