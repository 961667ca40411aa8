import { Chance } from '../support/chance.js';
import { inVirtualTime, sleep } from '../support/virtual-time.js';
import { clientOf } from './client.js';
import { luckOf, requestsOf, type UserRequest } from './requests.js';
import { type Reply, serverOf } from './server.js';
import { hasLoop, type Method, timeoutOf, type World } from './world.js';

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
  const servedBare = hasLoop(world) ? await inVirtualTime(() => bareInTime(world, requests)) : bare(world, requests);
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
  await drive(world, requests, ({ method, replica, luck }, index) => {
    let tries = 0;
    return client(replica, method, () => {
      attempts++;
      return server(performance.now(), method, tries++ === 0 ? luck : freshLuck[method]!());
    }).then(
      () => (endings[index] = 'ok'),
      ({ code, status }: { code?: string; status?: number }) => (endings[index] = String(code ?? status)),
    );
  });
  return { endings, attempts };
}

/** With no loop, no request's time depends on another's answer, so it needs no clock. */
function bare(world: World, requests: readonly UserRequest[]): boolean[] {
  const server = serverOf(world);
  return requests.map(({ atMs, method, luck }) => isServed(server(atMs, method, luck), world.methods[method]!));
}

async function bareInTime(world: World, requests: readonly UserRequest[]): Promise<boolean[]> {
  const server = serverOf(world);
  const served = requests.map(() => false);
  await drive(world, requests, ({ method, luck }, index) => {
    const reply = server(performance.now(), method, luck);
    served[index] = isServed(reply, world.methods[method]!);
    return sleep(Math.min(reply.afterMs, timeoutOf(world.methods[method]!)));
  });
  return served;
}

const isServed = ({ status, afterMs }: Reply, method: Method): boolean => status === 200 && afterMs < timeoutOf(method);

/** Sends each request at its time, or for a loop's item, when a worker is free. */
async function drive(
  { methods }: World,
  requests: readonly UserRequest[],
  send: (request: UserRequest, index: number) => Promise<unknown>,
): Promise<void> {
  const all = [...requests.entries()];
  const loops = methods.flatMap((_, method) => {
    const items = all.filter(([, request]) => request.workers && request.method === method);
    const list = items.values();
    return Array.from({ length: items[0]?.[1].workers ?? 0 }, async () => {
      for (const [index, request] of list) await send(request, index);
    });
  });
  for (const [index, request] of all) {
    if (request.workers) continue;
    if (request.atMs > performance.now()) await sleep(request.atMs - performance.now());
    void send(request, index);
  }
  await Promise.all([...loops, sleep(Math.max(...methods.map(({ deadline }) => deadline.ms)) + 1)]);
}
