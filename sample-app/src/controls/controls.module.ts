import { fileURLToPath } from 'node:url';
import { type DynamicModule, Module, type NestModule } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import type { ExpressAdapter } from '@nestjs/platform-express';
import { FaultSwitches } from '../services/fault-switch.js';
import { ControlsController } from './controls.controller.js';
import { Crowd } from './crowd.js';
import { Customers } from './customers.js';

const PAGE_FOLDER = fileURLToPath(new URL('../../public', import.meta.url));

/** What makes the shop a playground: the switches and their page. A real application has none of it. */
@Module({ controllers: [ControlsController], providers: [Crowd, Customers] })
export class ControlsModule implements NestModule {
  static register(switches: FaultSwitches): DynamicModule {
    return { module: ControlsModule, providers: [{ provide: FaultSwitches, useValue: switches }] };
  }

  constructor(private readonly host: HttpAdapterHost<ExpressAdapter>) {}

  configure(): void {
    this.host.httpAdapter.useStaticAssets(PAGE_FOLDER, {});
  }
}
