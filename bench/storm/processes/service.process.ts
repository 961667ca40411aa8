import 'reflect-metadata';
import { Controller, Get, Module, Param } from '@nestjs/common';
import { ModuleRef, NestFactory } from '@nestjs/core';
import { Agent, setGlobalDispatcher } from 'undici';
import type { Client } from '../contenders/contender.js';
import { scenarioNamed } from '../scenarios/index.js';
import { serve } from './child.js';
import { WARM_UP } from './warm-up.js';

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
  async listen(options: { scenario: string; contender: number; dependencyUrl: string }): Promise<string> {
    const { contenders, arrivals, timeouts, connections } = scenarioNamed(options.scenario);
    const contender = contenders[options.contender]!;
    const dependencies = new Set([WARM_UP, ...arrivals.flatMap(({ route }) => route)]);
    const providers = [...dependencies].map((dependency) => contender.provide(dependency, timeouts));
    setGlobalDispatcher(new Agent({ connections }));

    const root = { module: ServiceModule, imports: contender.imports?.() ?? [], providers };
    const app = await NestFactory.create(root, { logger: false, abortOnError: false });
    await app.listen(0, '127.0.0.1');
    urls.dependency = options.dependencyUrl;
    return (urls.self = await app.getUrl());
  },
};

/** What the process that runs one contender's Nest service can be asked. */
export type ServiceCommands = typeof commands;

serve(commands);
