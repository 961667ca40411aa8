import type { Case } from './cases.js';
import type { Client, Contender } from './contenders.js';
import type { Reply, Server } from './fault.js';
import { inVirtualTime, sleep } from '../support/virtual-time.js';

/** A request as its user saw it. */
export interface UserRequest {
  readonly atMs: number;
  ok: boolean;
  attempts: number;
}

/** An attempt as the dependency saw it. */
export interface Hit {
  readonly atMs: number;
  /** Its replica's open connections, this one included. */
  readonly inFlight: number;
}

export interface Run {
  readonly requests: UserRequest[];
  readonly hits: Hit[];
}

interface Replica {
  readonly client: Client;
  inFlight: number;
}

/** Offers Poisson arrivals to replicas chosen at random. Every contender gets the same ones. */
export function simulate({ sizes, fault, chance }: Case, contender: Contender): Promise<Run> {
  return inVirtualTime(async () => {
    const replicas = (await contender.createClients(sizes)).map((client) => ({ client, inFlight: 0 }));
    // Only now, since Nest draws more numbers on some boots than on others.
    Math.random = chance.fork('jitter').uniform;
    const server = fault.createServer(chance.fork('server'));
    const users = chance.fork('users');
    const run: Run = { requests: [], hits: [] };
    // Traffic goes on until the last counted request is over, so that it meets no emptier a server than the rest.
    for (let dueMs = 0; dueMs < fault.counted.toMs + sizes.patienceMs;) {
      if (dueMs - performance.now() >= 1) await sleep(dueMs - performance.now());
      const replica = replicas[Math.floor(users.uniform() * replicas.length)]!;
      const request = { atMs: performance.now(), ok: false, attempts: 0 };
      run.requests.push(request);
      replica
        .client((signal) => (request.attempts++, send(server, replica, run.hits, signal)))
        .then(
          () => (request.ok = performance.now() - request.atMs <= sizes.patienceMs),
          () => undefined,
        );
      dueMs += (users.exponential() * 1000) / (fault.rateAt?.(dueMs) ?? sizes.rate);
    }
    await sleep(sizes.patienceMs);
    return run;
  });
}

function send(server: Server, replica: Replica, hits: Hit[], signal: AbortSignal | undefined): Promise<void> {
  if (signal?.aborted) return Promise.reject(signal.reason);
  const atMs = performance.now();
  const { afterMs, error } = server(atMs);
  hits.push({ atMs, inFlight: ++replica.inFlight });
  return new Promise((resolve, reject) => {
    const end = (failure: unknown): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', onAbort);
      replica.inFlight--;
      if (failure) reject(failure);
      else resolve();
    };
    const onAbort = (): void => end(signal?.reason);
    const timer =
      afterMs === Infinity ? undefined : setTimeout(() => end(error && errorOf(error)), Math.round(afterMs));
    signal?.addEventListener('abort', onAbort);
  });
}

function errorOf(error: NonNullable<Reply['error']>): Error {
  return Object.assign(new Error(String(error)), typeof error === 'number' ? { status: error } : { code: error });
}
