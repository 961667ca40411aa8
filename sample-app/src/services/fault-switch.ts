import type { RequestHandler } from 'express';

/** What a service can be made to do. */
export const MODES = ['healthy', 'slow', 'flaky', 'lossy', 'hung', 'dead'] as const;

/** One of `MODES`. */
export type Mode = (typeof MODES)[number];

const USUAL_MS = 20;
const SLOW_MS = 400;
const FAULT_EVERY = 3;

/** Breaks a service from inside its own HTTP server, so that its callers meet real faults on real sockets. */
export class FaultSwitch {
  private current: Mode = 'healthy';
  private requests = 0;

  get mode(): Mode {
    return this.current;
  }

  set mode(mode: Mode) {
    this.current = mode;
    this.requests = 0;
  }

  readonly middleware: RequestHandler = (_request, response, next) => {
    const { mode } = this;
    const isUnlucky = this.requests++ % FAULT_EVERY === 0;
    if (mode === 'hung') return;
    if (mode === 'dead') return void response.socket?.resetAndDestroy();
    if (mode === 'flaky' && isUnlucky) return void response.sendStatus(503);
    // The work is done, and the connection drops in place of the reply.
    if (mode === 'lossy' && isUnlucky) response.end = () => response.destroy();
    const work = setTimeout(next, mode === 'slow' ? SLOW_MS : USUAL_MS);
    response.once('close', () => clearTimeout(work));
  };
}

/** The switch of each service. A class, so that it is its own injection token. */
export class FaultSwitches {
  readonly payments = new FaultSwitch();
  readonly search = new FaultSwitch();
}
