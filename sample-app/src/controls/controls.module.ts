import { type DynamicModule, Module } from '@nestjs/common';
import { FaultSwitches } from '../services/fault-switch.js';
import { ControlsController } from './controls.controller.js';

/** What makes the shop a playground. A real application has none of it. */
@Module({ controllers: [ControlsController] })
export class ControlsModule {
  static register(switches: FaultSwitches): DynamicModule {
    return { module: ControlsModule, providers: [{ provide: FaultSwitches, useValue: switches }] };
  }
}
