import type { Chance } from '../support/chance.js';
import type { Server } from '../faults/fault.js';
import { queueingServer, roomyServer, SIGMA, workersFor } from '../faults/servers.js';

export const CALLS_PER_SECOND = 200;
const SERVICE_MS = 20;
const STUCK_MS = 1000;

export interface Scenario {
  readonly label: string;
  createServer(chance: Chance): Server;
}

export function stuck(share: number): Scenario {
  return {
    label: `${share * 100}% stuck`,
    createServer(chance) {
      const server = roomyServer(chance.fork('latency'), () => SERVICE_MS);
      return (atMs) => (chance.uniform() < share ? { afterMs: STUCK_MS } : server(atMs));
    },
  };
}

export const slower: Scenario = {
  label: 'three times slower',
  createServer: (chance) => roomyServer(chance, () => 3 * SERVICE_MS),
};

/** The calls offered are `load` times what its workers can serve. */
export function loaded(load: number): Scenario {
  return {
    label: `${Math.round(load * 100)}% of capacity`,
    createServer: (chance) => queueingServer(chance.spread(SIGMA), workersFor(CALLS_PER_SECOND / load, SERVICE_MS)),
  };
}

export const SCENARIOS: readonly Scenario[] = [stuck(0.02), stuck(0.005), slower, loaded(0.9), loaded(1.1)];
