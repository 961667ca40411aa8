import { Chance } from '../support/chance.js';
import { Child } from '../support/child.js';
import { percentile } from '../support/statistics.js';
import { Client } from './client.js';
import { type Answer, offer, saturate } from './load.js';
import type { ServerCommands, Setup } from './server.process.js';
import type { Job } from './work.js';

const TIMEOUT_MS = 1000;
const POOL = 200;
/** The first seconds of an overload are left out of its figures, but for `criticalFromStart`. */
const PHASE_MS = { warm: 500, onset: 2000, measured: 3000 };

export interface Run extends Setup {
  /** As a multiple of the capacity. */
  readonly load: number;
  readonly keepsAlive: boolean;
  readonly job?: Job;
  /** Services with little work of their own stand before it. */
  readonly hops?: number;
}

/** Shares, but for the time. */
export interface Result {
  readonly goodput: number;
  readonly critical: number;
  readonly criticalFromStart: number;
  readonly p99Ms: number;
  readonly refused: number;
}

export async function withServers<Result>(
  run: Setup & Pick<Run, 'hops'>,
  seed: number,
  use: (url: URL, last: Child<ServerCommands>) => Promise<Result>,
): Promise<Result> {
  const { hops = 0 } = run;
  const servers = Array.from(
    { length: hops + 1 },
    () => new Child<ServerCommands>(new URL('server.process.js', import.meta.url), seed),
  );
  try {
    let next: string | undefined;
    for (const [index, server] of servers.entries())
      next = await server.ask('start', { ...run, next, isInner: index < hops, ...(next && { work: { cpuMs: 0 } }) });
    return await use(new URL(next!), servers[0]!);
  } finally {
    await Promise.all(servers.map((server) => server.stop()));
  }
}

const capacities = new Map<string, number>();

/** What the server can do with no shedder, and with no waits in its work. */
async function capacityOf({ platform, keepsAlive, work: { cpuMs } }: Run, seed: number): Promise<number> {
  const key = [platform, keepsAlive, cpuMs].join();
  const measure = async (url: URL): Promise<number> => {
    const client = new Client(url, keepsAlive, TIMEOUT_MS);
    await saturate(client, 4, 1000);
    return saturate(client, 4, 1000).finally(() => client.close());
  };
  if (!capacities.has(key))
    capacities.set(key, await withServers({ platform, contender: 'none', work: { cpuMs } }, seed, measure));
  return capacities.get(key)!;
}

export async function play(run: Run, seed: number): Promise<Result> {
  const capacity = await capacityOf(run, seed);
  const chance = new Chance(`shed ${seed}`);
  const { warm, onset, measured } = PHASE_MS;
  const all = await withServers(run, seed, async (url, server) => {
    const client = new Client(url, run.keepsAlive, TIMEOUT_MS);
    // As a load balancer's pool would have.
    await Promise.all(Array.from({ length: POOL }, () => client.get('/')));
    await offer(client, capacity / 2, warm, chance);
    if (run.job) await server.ask('startJob', run.job);
    return offer(client, capacity * run.load, onset + measured, chance).finally(() => client.close());
  });
  const steady = all.filter(({ atMs }) => atMs >= onset);
  const served = steady.filter(isServed);
  return {
    goodput: (served.length * 1000) / measured / capacity,
    critical: shareOf(steady.filter(isCritical), isServed),
    criticalFromStart: shareOf(all.filter(isCritical), isServed),
    p99Ms: percentile(
      served.map(({ ms }) => ms),
      0.99,
    ),
    refused: shareOf(all, ({ status }) => status === 503),
  };
}

const isServed = ({ status }: Answer): boolean => status === 200;
const isCritical = (answer: Answer): boolean => answer.isCritical;
const shareOf = (answers: Answer[], test: (answer: Answer) => boolean): number =>
  answers.filter(test).length / answers.length;
