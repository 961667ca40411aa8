import { Chance } from '../support/chance.js';
import { inVirtualTime, sleep } from '../support/virtual-time.js';
import { clientOf } from './client.js';
import { luckOf, requestsOf, type UserRequest } from './requests.js';
import { serverOf } from './server.js';
import { timeoutOf, type World } from './world.js';

/** Shares of a world's requests. */
export interface Losses {
  readonly lost: number;
  readonly lostBare: number;
}

export interface Score extends Losses {
  /** The same, of the requests in the last tenth of its time, well after every fault. */
  readonly atEnd: Losses;
  /** Attempts that reached the server, for each request. */
  readonly load: number;
}

export interface Play {
  readonly requests: readonly UserRequest[];
  /** For each request: `ok`, or the code or status of its error. */
  readonly endings: readonly string[];
  readonly servedBare: readonly boolean[];
  readonly attempts: number;
}

const END_FROM = 0.9;

/** What the library lost beyond the bare timeout. It is negative where the library did better. */
export const harmOf = ({ lost, lostBare }: Losses): number => lost - lostBare;

/** Plays the same requests with the library and with only a timeout, each against a server of its own. */
export async function play(world: World): Promise<Play> {
  const requests = requestsOf(world);
  const server = serverOf(world);
  const servedBare = requests.map(({ atMs, method, luck }) => {
    const { status, afterMs } = server(atMs, method, luck);
    return status === 200 && afterMs < timeoutOf(world.methods[method]!);
  });
  return { requests, servedBare, ...(await inVirtualTime(() => withLibrary(world, requests))) };
}

export async function scoreOf(world: World): Promise<Score> {
  const { requests, endings, servedBare, attempts } = await play(world);
  const lossesFrom = (fromMs: number): Losses => {
    const indexes = [...requests.keys()].filter((index) => requests[index]!.atMs >= fromMs);
    const share = (isLost: (index: number) => boolean): number => indexes.filter(isLost).length / (indexes.length || 1);
    return { lost: share((index) => endings[index] !== 'ok'), lostBare: share((index) => !servedBare[index]) };
  };
  return { ...lossesFrom(0), atEnd: lossesFrom(END_FROM * world.durationMs), load: attempts / (requests.length || 1) };
}

async function withLibrary(
  world: World,
  requests: readonly UserRequest[],
): Promise<Pick<Play, 'endings' | 'attempts'>> {
  const client = await clientOf(world);
  const chance = new Chance(`${world.name} retries`);
  // Only now, since Nest draws more numbers on some boots than on others.
  Math.random = chance.fork('jitter').uniform;
  const server = serverOf(world);
  const freshLuck = world.methods.map((method) => luckOf(method, chance));
  const endings = requests.map(() => 'pending');
  let attempts = 0;
  for (const [index, { atMs, method, replica, luck }] of requests.entries()) {
    if (atMs > performance.now()) await sleep(atMs - performance.now());
    let tries = 0;
    client(replica, method, () => {
      attempts++;
      return server(performance.now(), method, tries++ === 0 ? luck : freshLuck[method]!());
    }).then(
      () => (endings[index] = 'ok'),
      ({ code, status }: { code?: string; status?: number }) => (endings[index] = String(code ?? status)),
    );
  }
  await sleep(Math.max(...world.methods.map(({ deadline }) => deadline.ms)) + 1);
  return { endings, attempts };
}
