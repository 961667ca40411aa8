import type { Contender } from './contenders/contender.js';
import { Child } from '../support/child.js';
import { machineMs } from './processes/clock.js';
import type { DependencyCommands } from './processes/dependency.process.js';
import type { LoadCommands } from './processes/load.process.js';
import type { ServiceCommands } from './processes/service.process.js';
import { WARM_UP_ARRIVALS } from './processes/warm-up.js';
import type { Run } from './records.js';
import type { Scenario } from './scenarios/scenario.js';

/** Time for the other processes to hear when the scenario starts. */
const LEAD_MS = 200;

/** Runs every contender of a scenario. `onHeat` hears of each group that is about to run side by side. */
export async function runScenario(
  scenario: Scenario,
  seed: number,
  onHeat: (heat: readonly Contender[]) => void,
): Promise<Run[]> {
  const { contenders, atOnce = contenders.length } = scenario;
  const runs: Run[] = [];
  while (runs.length < contenders.length) {
    const heat = contenders.slice(runs.length, runs.length + atOnce);
    onHeat(heat);
    runs.push(...(await runHeat(scenario, heat, seed)));
  }
  return runs;
}

/** Users ▸ a Nest service for each contender ▸ its dependency, all in fresh processes. */
async function runHeat(scenario: Scenario, contenders: readonly Contender[], seed: number): Promise<Run[]> {
  const { name, arrivals, timeouts } = scenario;
  const load = new Child<LoadCommands>(new URL('processes/load.process.js', import.meta.url), seed);
  const dependency = new Child<DependencyCommands>(new URL('processes/dependency.process.js', import.meta.url), seed);
  const services = contenders.map(
    () => new Child<ServiceCommands>(new URL('processes/service.process.js', import.meta.url), seed),
  );
  try {
    const dependencyUrls = await dependency.ask('listen', { scenario: name, seed, count: contenders.length });
    const urls = await Promise.all(
      services.map((service, index) =>
        service.ask('listen', {
          scenario: name,
          label: contenders[index]!.label,
          dependencyUrl: dependencyUrls[index]!,
        }),
      ),
    );
    const users = { urls, patienceMs: timeouts.callMs };
    await load.ask('offer', { ...users, arrivals: WARM_UP_ARRIVALS, startMs: machineMs() });

    await Promise.all(services.map((service) => service.ask('watchLag', undefined)));
    const startMs = machineMs() + LEAD_MS;
    await dependency.ask('startAt', startMs);
    const requests = await load.ask('offer', { ...users, arrivals, startMs });
    const hits = await dependency.ask('collect', undefined);
    const lags = await Promise.all(services.map((service) => service.ask('readLag', undefined)));
    return contenders.map((contender, index) => ({
      contender,
      requests: requests[index]!,
      hits: hits[index]!,
      serviceLagMs: lags[index]!,
    }));
  } finally {
    await Promise.all([load, dependency, ...services].map((child) => child.stop()));
  }
}
