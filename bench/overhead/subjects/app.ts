import 'reflect-metadata';
import { type DynamicModule, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { BreakwaterModule, type DependencyOptions, DependencyRegistry } from 'nestjs-breakwater';
import { LIMIT } from '../settings.js';
import { Client, Extras } from './client.js';

export interface App {
  readonly client: Client;
  readonly extras: Extras;
  readonly registry: DependencyRegistry;
}

/** The bulkhead has the same fixed limit as the peers', unless `options` replace it. */
export async function startApp(options?: DependencyOptions, imports: DynamicModule[] = []): Promise<App> {
  const defaults = { bulkhead: { limit: LIMIT }, ...options };
  const breakwater = BreakwaterModule.forRoot({ dependencies: { dep: defaults, extras: defaults } });
  @Module({ imports: [breakwater, ...imports], providers: [Client, Extras] })
  class BenchModule {}
  const app = await NestFactory.createApplicationContext(BenchModule, { logger: false, abortOnError: false });
  return { client: app.get(Client), extras: app.get(Extras), registry: app.get(DependencyRegistry) };
}
