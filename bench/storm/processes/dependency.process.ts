import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Hit } from '../records.js';
import { scenarioNamed } from '../scenarios/index.js';
import type { Answer } from '../scenarios/scenario.js';
import { serve } from '../../support/child.js';
import { machineMs } from './clock.js';
import { WARM_UP } from './warm-up.js';

const QUIET_MS = 1000;

const logs: Hit[][] = [];
let startMs = 0;
let lastHitMs = 0;

async function listen(answer: (hit: Hit) => Answer): Promise<string> {
  const hits: Hit[] = [];
  const counts = new Map<number, number>();
  logs.push(hits);
  const server = createServer((request, response) => {
    const [, dependency = '', id] = (request.url ?? '').split('/');
    if (dependency === WARM_UP) return void response.end();
    lastHitMs = machineMs();
    const requestId = Number(id);
    const hit = { requestId, dependency, number: (counts.get(requestId) ?? 0) + 1, atMs: lastHitMs - startMs };
    counts.set(requestId, hit.number);
    hits.push(hit);
    const { status, afterMs } = answer(hit);
    if (afterMs !== Infinity) setTimeout(() => response.writeHead(status).end(), afterMs);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

const commands = {
  /** Starts `count` servers, one for each contender, and gives their URLs. */
  async listen({ scenario, seed, count }: { scenario: string; seed: number; count: number }): Promise<string[]> {
    const { createDependency } = scenarioNamed(scenario);
    return Promise.all(Array.from({ length: count }, () => listen(createDependency(seed))));
  },

  async startAt(atMs: number): Promise<void> {
    startMs = atMs;
  },

  /** Waits for quiet, because inner layers go on retrying after the user has left. */
  async collect(): Promise<Hit[][]> {
    while (machineMs() - lastHitMs < QUIET_MS) await sleep(QUIET_MS / 10);
    return logs;
  },
};

/** What the process that plays every contender's dependency can be asked. */
export type DependencyCommands = typeof commands;

serve(commands);
