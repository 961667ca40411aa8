import { Child } from './processes/child.js';
import { machineMs } from './processes/clock.js';
import type { DependencyCommands } from './processes/dependency.process.js';
import type { LoadCommands } from './processes/load.process.js';
import type { ServiceCommands } from './processes/service.process.js';
import { WARM_UP_ARRIVALS } from './processes/warm-up.js';
import type { Run } from './records.js';
import type { Scenario } from './scenarios/scenario.js';

/** Time for the other processes to hear when the scenario starts. */
const LEAD_MS = 200;

/**
 * Users ▸ a Nest service for each contender ▸ its dependency, all in fresh processes. The contenders run side by
 * side, so that whatever else the machine does befalls them all.
 */
export async function runScenario(scenario: Scenario, seed: number): Promise<Run[]> {
  const { name, contenders, arrivals, timeouts } = scenario;
  const load = new Child<LoadCommands>('load', seed);
  const dependency = new Child<DependencyCommands>('dependency', seed);
  const services = contenders.map(() => new Child<ServiceCommands>('service', seed));
  try {
    const dependencyUrls = await dependency.ask('listen', { scenario: name, seed });
    const urls = await Promise.all(
      services.map((service, contender) =>
        service.ask('listen', { scenario: name, contender, dependencyUrl: dependencyUrls[contender]! }),
      ),
    );
    const users = { urls, patienceMs: timeouts.callMs };
    await load.ask('offer', { ...users, arrivals: WARM_UP_ARRIVALS, startMs: machineMs() });

    const startMs = machineMs() + LEAD_MS;
    await dependency.ask('startAt', startMs);
    const requests = await load.ask('offer', { ...users, arrivals, startMs });
    const hits = await dependency.ask('collect', undefined);
    return contenders.map((contender, index) => ({ contender, requests: requests[index]!, hits: hits[index]! }));
  } finally {
    await Promise.all([load, dependency, ...services].map((child) => child.stop()));
  }
}
