import { Controller, Get, Header, Param, Put } from '@nestjs/common';
import { Priority } from 'nestjs-breakwater';
import { FaultSwitches, type Mode, MODES } from '../services/fault-switch.js';
import { Crowd } from './crowd.js';
import { Customers } from './customers.js';
import { oneOf } from './one-of.js';

const SERVICES = ['payments', 'search'] as const;

/** How the switches stand. */
export interface Switches {
  traffic: boolean;
  sale: boolean;
  modes: Record<string, Mode>;
}

/** The routes behind the switches. */
@Controller()
@Priority('critical')
export class ControlsController {
  constructor(
    private readonly switches: FaultSwitches,
    private readonly customers: Customers,
    private readonly crowd: Crowd,
  ) {}

  @Put('services/:service/:mode')
  setMode(
    @Param('service', { schema: oneOf('service', SERVICES) }) service: keyof FaultSwitches,
    @Param('mode', { schema: oneOf('mode', MODES) }) mode: Mode,
  ): Record<string, Mode> {
    this.switches[service].mode = mode;
    return { [service]: mode };
  }

  @Put('traffic/:setting')
  setTraffic(@Param('setting', { schema: oneOf('setting', ['on', 'off']) }) setting: string): { traffic: boolean } {
    if (setting === 'on') this.customers.start();
    else this.customers.stop();
    return { traffic: this.customers.running };
  }

  @Put('sale/:setting')
  setSale(@Param('setting', { schema: oneOf('setting', ['on', 'off']) }) setting: string): { sale: boolean } {
    if (setting === 'on') this.crowd.start();
    else this.crowd.stop();
    return { sale: this.crowd.running };
  }

  /** The page polls this, to follow changes made with curl. */
  @Get('switches')
  @Header('cache-control', 'no-store')
  read(): Switches {
    const modes = Object.fromEntries(SERVICES.map((name) => [name, this.switches[name].mode]));
    return { traffic: this.customers.running, sale: this.crowd.running, modes };
  }
}
