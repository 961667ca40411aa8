import { Agent, get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Arrival, UserRequest } from '../records.js';
import { serve } from '../../support/child.js';
import { machineMs } from './clock.js';

interface Load {
  readonly urls: readonly string[];
  readonly arrivals: readonly Arrival[];
  readonly startMs: number;
  /** How long a user waits for an answer. */
  readonly patienceMs: number;
}

/** The contenders' turns are spread over this long, so that they do not all want the CPU at once. */
const STAGGER_MS = 12;

// Idle connections are dropped before the server would drop them, which could reset a request.
const agent = new Agent({ keepAlive: true, timeout: 2000 });

function succeeds(url: string, patienceMs: number): Promise<boolean> {
  return new Promise((resolve) => {
    const request = get(url, { agent }, (response) => {
      response.resume().on('end', () => resolve(response.statusCode === 200));
    });
    const timer = setTimeout(() => request.destroy(), patienceMs);
    request.on('error', () => resolve(false));
    request.on('close', () => {
      clearTimeout(timer);
      resolve(false);
    });
  });
}

/** Open loop: each request leaves when it is due, whether or not the earlier ones have been answered. */
async function offer(url: string, { arrivals, startMs, patienceMs }: Load): Promise<UserRequest[]> {
  const elapsedMs = (): number => machineMs() - startMs;
  const requests: Promise<UserRequest>[] = [];
  for (const [id, arrival] of arrivals.entries()) {
    const earlyMs = arrival.dueMs - elapsedMs();
    if (earlyMs > 0) await sleep(earlyMs);
    const sentMs = elapsedMs();
    const outcome = succeeds(`${url}/${arrival.route.join(',')}/${id}`, patienceMs);
    requests.push(outcome.then((ok) => ({ ...arrival, id, sentMs, endedMs: elapsedMs(), ok })));
  }
  return Promise.all(requests);
}

const commands = {
  /** Offers the same load to every URL, side by side. */
  async offer(load: Load): Promise<UserRequest[][]> {
    const turnMs = STAGGER_MS / load.urls.length;
    return Promise.all(load.urls.map((url, turn) => offer(url, { ...load, startMs: load.startMs + turn * turnMs })));
  },
};

/** What the process that plays the users can be asked. */
export type LoadCommands = typeof commands;

serve(commands);
