import { connect } from 'node:net';
import { median } from '../support/statistics.js';
import { startChild, stopChild } from './child.js';

const CONNECTIONS = 32;
const WARM_UP_MS = 2000;
const WINDOW_MS = 250;
const WINDOWS = 6;
const ROUNDS = 7;
const REQUEST = 'GET / HTTP/1.1\r\nHost: localhost\r\n\r\n';

/** `context` has no module, only the least that any library with a per-request context must do. */
const VARIANTS = ['without', 'context', 'with'] as const;

/** Requests per second. */
export type RouteRates = Record<(typeof VARIANTS)[number], number>;

/** Raw sockets, since an HTTP client would be slower than the server. Each small response is one chunk. */
async function requestsPerSecond(port: number, forMs: number): Promise<number> {
  const startedAt = performance.now();
  let responses = 0;
  const connection = (): Promise<unknown> =>
    new Promise((resolve, reject) => {
      const socket = connect(port, '127.0.0.1').on('error', reject).on('close', resolve);
      socket.write(REQUEST);
      socket.on('data', (chunk) => {
        if (chunk.toString('latin1', 0, 12) !== 'HTTP/1.1 200') return void socket.destroy(new Error(String(chunk)));
        responses++;
        if (performance.now() - startedAt < forMs) socket.write(REQUEST);
        else socket.destroy();
      });
    });
  await Promise.all(Array.from({ length: CONNECTIONS }, connection));
  return (responses * 1000) / (performance.now() - startedAt);
}

/** The servers take turns, so that a change in the machine's speed falls on them all. */
async function measureRound(platform: string): Promise<RouteRates> {
  const servers = [];
  for (const variant of VARIANTS) {
    const [port, child] = await startChild<number>('route.process.js', platform, variant);
    await requestsPerSecond(port, WARM_UP_MS);
    servers.push({ variant, port, child, rates: [] as number[] });
  }
  for (let window = 0; window < WINDOWS; window++) {
    for (const { port, rates } of servers) rates.push(await requestsPerSecond(port, WINDOW_MS));
  }
  await Promise.all(servers.map(({ child }) => stopChild(child)));
  return Object.fromEntries(servers.map(({ variant, rates }) => [variant, median(rates)])) as RouteRates;
}

/** One result for each round of fresh processes. */
export async function measureRoute(platform: string): Promise<RouteRates[]> {
  const rounds = [];
  for (let left = ROUNDS; left > 0; left--) rounds.push(await measureRound(platform));
  return rounds;
}
