import { Controller, Param, Put } from '@nestjs/common';
import { FaultSwitches, type Mode, MODES } from '../services/fault-switch.js';
import { oneOf } from './one-of.js';

/** The routes that break and heal the services. */
@Controller()
export class ControlsController {
  constructor(private readonly switches: FaultSwitches) {}

  @Put('services/:service/:mode')
  setMode(
    @Param('service', { schema: oneOf('service', ['payments', 'search']) }) service: keyof FaultSwitches,
    @Param('mode', { schema: oneOf('mode', MODES) }) mode: Mode,
  ): Record<string, Mode> {
    this.switches[service].mode = mode;
    return { [service]: mode };
  }
}
