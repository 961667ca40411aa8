import { Heap } from '../support/heap.js';
import { quotaOf } from './quota.js';
import type { Luck } from './requests.js';
import type { Fault, World } from './world.js';

/** It never comes if `afterMs` is `Infinity`. */
export interface Reply {
  readonly afterMs: number;
  readonly status: number | 'ECONNREFUSED';
  readonly headers?: Record<string, string>;
}

/** Attempts must come in order of time. */
export type Server = (atMs: number, method: number, luck: Luck) => Reply;

/** How long it takes to be turned away. */
const REFUSAL_MS = 1;

export function serverOf({ capacity, faults, methods }: World): Server {
  const quota = capacity.kind === 'quota' ? quotaOf(capacity) : undefined;
  const busyUntil = new Heap<number>((one, other) => one < other);
  return (atMs, method, luck) => {
    let workMs = methods[method]!.latencyMs * luck.latency;
    let workers = 'workers' in capacity ? capacity.workers : Infinity;
    let startMs = atMs;
    let status = 200;
    for (const fault of faults) {
      if (atMs < fault.fromMs || atMs >= fault.toMs || (fault.method ?? method) !== method) continue;
      const refusal = refusalBy(fault, luck);
      if (refusal) return refusal;
      if (fault.kind === 'errors' && luck.draw < fault.share) status = 503;
      if (fault.kind === 'stalled') startMs = Math.max(startMs, fault.toMs);
      if (fault.kind === 'shrunk') workers = Math.ceil(workers * fault.share);
      workMs *= slowdownBy(fault, atMs);
    }
    const { isAllowed = true, headers } = quota?.(atMs) ?? {};
    if (!isAllowed) return { afterMs: REFUSAL_MS, status: 429, headers };
    if (workers < Infinity) {
      while (busyUntil.size > workers || (busyUntil.first ?? Infinity) <= atMs) busyUntil.take();
      if (busyUntil.size === workers) {
        if (capacity.kind !== 'queue') return { afterMs: REFUSAL_MS, status: 429 };
        if (busyUntil.first! - atMs > (capacity.shedsAfterMs ?? Infinity)) return { afterMs: REFUSAL_MS, status: 503 };
        startMs = Math.max(startMs, busyUntil.take()!);
      }
      busyUntil.add(startMs + workMs);
    }
    return { afterMs: Math.ceil(startMs + workMs - atMs), status, headers };
  };
}

function refusalBy(fault: Fault, { draw }: Luck): Reply | undefined {
  if (fault.kind === 'dead') return { afterMs: REFUSAL_MS, status: 'ECONNREFUSED' };
  if (fault.kind === 'hung') return { afterMs: Infinity, status: 504 };
  if (fault.kind !== 'stray-429s' || 1 - draw > fault.share) return undefined;
  return { afterMs: REFUSAL_MS, status: 429, headers: fault.retryAfter ? { 'retry-after': '1' } : undefined };
}

function slowdownBy(fault: Fault, atMs: number): number {
  if (!('factor' in fault)) return 1;
  const progress = (atMs - fault.fromMs) / (fault.toMs - fault.fromMs);
  const strength = { slower: 1, swell: 1 - Math.abs(2 * progress - 1), warming: 1 - progress }[fault.kind];
  return 1 + (fault.factor - 1) * strength;
}
