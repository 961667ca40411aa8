import { Chance } from '../support/chance.js';
import { inVirtualTime, sleep } from '../support/virtual-time.js';
import { percentile } from '../support/statistics.js';
import type { Contender } from './contenders.js';
import { CALLS_PER_SECOND, type Scenario } from './scenarios.js';

export interface Figures {
  readonly p99: number;
  readonly p999: number;
  /** Attempts beyond one for each call, as a share of the calls. */
  readonly extraLoad: number;
}

/** Offers Poisson arrivals from a cold start. Every contender gets the same ones, and a loser's work is still done. */
export function measure(scenario: Scenario, contender: Contender, calls: number, seed = 1): Promise<Figures> {
  const chance = new Chance(`${seed} ${scenario.label}`);
  return inVirtualTime(async () => {
    const server = scenario.createServer(chance.fork('server'));
    let attempts = 0;
    const call = await contender.createClient(() => (attempts++, sleep(Math.round(server(performance.now()).afterMs))));
    const latencies: Promise<number>[] = [];
    for (let dueMs = 0; latencies.length < calls; dueMs += (chance.exponential() * 1000) / CALLS_PER_SECOND) {
      if (dueMs - performance.now() >= 1) await sleep(dueMs - performance.now());
      const startedAt = performance.now();
      latencies.push(call().then(() => performance.now() - startedAt));
    }
    const all = await Promise.all(latencies);
    return { p99: percentile(all, 0.99), p999: percentile(all, 0.999), extraLoad: attempts / calls - 1 };
  });
}
