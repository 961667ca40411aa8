import { Controller, Get, Header, Param, Put } from '@nestjs/common';
import { CircuitHealthIndicator, type CircuitStatus } from 'nestjs-breakwater';
import { FaultSwitches, type Mode, MODES } from '../services/fault-switch.js';
import { Customers } from './customers.js';
import { type Entry, Journal } from './journal.js';
import { oneOf } from './one-of.js';
import { type Frame, FRAME_MS, MAX_FRAMES, Timeline } from './timeline.js';

const SERVICES = ['payments', 'search'] as const;

/** All that the live page draws. */
export interface LiveView {
  frameMs: number;
  maxFrames: number;
  health: CircuitStatus;
  traffic: boolean;
  services: { name: string; mode: Mode; frames: Frame[] }[];
  journal: Entry[];
}

/** The routes behind the live page. */
@Controller()
export class ControlsController {
  constructor(
    private readonly switches: FaultSwitches,
    private readonly customers: Customers,
    private readonly timeline: Timeline,
    private readonly journal: Journal,
    private readonly circuits: CircuitHealthIndicator,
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

  /** The page polls this, so that a slow or sleeping tab leaves nothing queued on the server. */
  @Get('live')
  @Header('cache-control', 'no-store')
  live(): LiveView {
    const { frames } = this.timeline;
    return {
      frameMs: FRAME_MS,
      maxFrames: MAX_FRAMES,
      health: this.circuits.report().status,
      traffic: this.customers.running,
      services: SERVICES.map((name) => ({ name, mode: this.switches[name].mode, frames: frames[name] ?? [] })),
      journal: this.journal.entries,
    };
  }
}
