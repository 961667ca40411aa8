import 'reflect-metadata';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { Controller, Get, Module, Param } from '@nestjs/common';
import { ModuleRef, NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Agent, setGlobalDispatcher } from 'undici';
import type { Client } from '../contenders/contender.js';
import { scenarioNamed } from '../scenarios/index.js';
import { serve } from '../../support/child.js';
import { WARM_UP } from './warm-up.js';

const TICK_MS = 10;

const ticks = monitorEventLoopDelay({ resolution: TICK_MS });
const urls = { self: '', dependency: '' };

@Controller()
class RelayController {
  constructor(private readonly clients: ModuleRef) {}

  /** Calls the route's first dependency. If more follow, this service plays that one too, over HTTP. */
  @Get(':route/:id')
  relay(@Param('route') route: string, @Param('id') id: string): Promise<string> {
    const [dependency = '', ...rest] = route.split(',');
    const url = rest.length > 0 ? `${urls.self}/${rest.join(',')}` : `${urls.dependency}/${dependency}`;
    return this.clients.get<Client>(dependency).get(`${url}/${id}`);
  }
}

@Module({ controllers: [RelayController] })
class ServiceModule {}

const commands = {
  /** Boots the service with one contender's protection, and gives its URL. */
  async listen(options: { scenario: string; label: string; dependencyUrl: string }): Promise<string> {
    const { contenders, arrivals, timeouts, connections } = scenarioNamed(options.scenario);
    const contender = contenders.find(({ label }) => label === options.label)!;
    const dependencies = new Set([WARM_UP, ...arrivals.flatMap(({ route }) => route)]);
    const providers = [...dependencies].map((dependency) => contender.provide(dependency, timeouts));
    setGlobalDispatcher(new Agent({ connections }));

    const root = { module: ServiceModule, imports: contender.imports?.() ?? [], providers };
    const app = await NestFactory.create(root, new FastifyAdapter(), { logger: false, abortOnError: false });
    await app.listen(0, '127.0.0.1');
    urls.dependency = options.dependencyUrl;
    return (urls.self = await app.getUrl());
  },

  async watchLag(): Promise<void> {
    ticks.enable();
  },

  /** The p99 of how late the event loop has run since `watchLag`, in milliseconds. */
  async readLag(): Promise<number> {
    return Math.max(0, ticks.percentile(99) / 1e6 - TICK_MS);
  },
};

/** What the process that runs one contender's Nest service can be asked. */
export type ServiceCommands = typeof commands;

serve(commands);
