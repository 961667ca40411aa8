import { connect } from 'node:net';
import { median } from '../support/statistics.js';
import { startChild, stopChild } from './child.js';

const CONNECTIONS = 32;
const WARM_UP_MS = 2000;
const WINDOW_MS = 250;
const WINDOWS = 6;
const PROCESS_PAIRS = 5;
const REQUEST = 'GET / HTTP/1.1\r\nHost: localhost\r\n\r\n';

export interface RouteResult {
  readonly without: number;
  readonly with: number;
  /** The share of requests per second that the module costs, for each pair of processes. */
  readonly costs: number[];
}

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

/** The two servers take turns, so that a change in the machine's speed falls on both. */
async function measurePair(platform: string): Promise<{ without: number; with: number }> {
  const [portWithout, childWithout] = await startChild<number>('route.process.js', platform, 'without');
  const [portWith, childWith] = await startChild<number>('route.process.js', platform, 'with');
  const rates = { without: [] as number[], with: [] as number[] };
  for (const port of [portWithout, portWith]) await requestsPerSecond(port, WARM_UP_MS);
  for (let window = 0; window < WINDOWS; window++) {
    rates.without.push(await requestsPerSecond(portWithout, WINDOW_MS));
    rates.with.push(await requestsPerSecond(portWith, WINDOW_MS));
  }
  await Promise.all([childWithout, childWith].map(stopChild));
  return { without: median(rates.without), with: median(rates.with) };
}

export async function measureRoute(platform: string): Promise<RouteResult> {
  const pairs = [];
  for (let left = PROCESS_PAIRS; left > 0; left--) pairs.push(await measurePair(platform));
  return {
    without: median(pairs.map((pair) => pair.without)),
    with: median(pairs.map((pair) => pair.with)),
    costs: pairs.map((pair) => 1 - pair.with / pair.without),
  };
}
