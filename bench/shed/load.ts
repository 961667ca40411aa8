import { setTimeout as sleep } from 'node:timers/promises';
import type { Chance } from '../support/chance.js';
import type { Client } from './client.js';

const CRITICAL_SHARE = 0.1;

export interface Answer {
  /** From the start of the load. */
  readonly atMs: number;
  readonly isCritical: boolean;
  readonly status: number;
  readonly ms: number;
}

/** Poisson arrivals, which do not wait for answers. */
export async function offer(client: Client, perSecond: number, forMs: number, chance: Chance): Promise<Answer[]> {
  const startedAt = performance.now();
  const answers: Promise<Answer>[] = [];
  for (let atMs = 0; atMs < forMs; atMs += (chance.exponential() * 1000) / perSecond) {
    const dueAt = startedAt + atMs;
    if (dueAt > performance.now()) await sleep(Math.max(1, dueAt - performance.now()));
    const isCritical = chance.happens(CRITICAL_SHARE);
    const sent = { atMs, isCritical };
    const status = client.get(isCritical ? '/critical' : '/normal');
    answers.push(status.then((code) => ({ ...sent, status: code, ms: performance.now() - dueAt })));
  }
  return Promise.all(answers);
}

/** Requests served in a second, with some always waiting. */
export async function saturate(client: Client, connections: number, forMs: number): Promise<number> {
  const startedAt = performance.now();
  let served = 0;
  const keepAsking = async (): Promise<void> => {
    while (performance.now() - startedAt < forMs) if ((await client.get('/normal')) === 200) served++;
  };
  await Promise.all(Array.from({ length: connections }, keepAsking));
  return (served * 1000) / (performance.now() - startedAt);
}
