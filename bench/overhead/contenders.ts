import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate } from 'node:timers/promises';
import type { Client } from './ours.js';
import { LIMIT, TIMEOUT_MS, type Work } from './settings.js';

export interface Contender {
  /** How many calls are in flight at once. Default 1. */
  readonly concurrency?: number;
  /** Loads only its own library, since `AsyncLocalStorage` slows every Promise in a process. */
  prepare(): Promise<Work>;
}

const one: Work = async () => 1;
const oneTurn: Work = () => setImmediate();
const refused =
  (call: Work): Work =>
  () =>
    call().then(
      () => Promise.reject(new Error('The circuit was meant to be open.')),
      () => undefined,
    );

async function opossum(work: Work, open = false): Promise<Work> {
  const { default: Opossum } = await import('opossum');
  const breaker = new Opossum(work, { timeout: TIMEOUT_MS, capacity: LIMIT, resetTimeout: 3_600_000 });
  if (open) breaker.open();
  return () => breaker.fire();
}

async function cockatiel(work: Work, open = false): Promise<Work> {
  const c = await import('cockatiel');
  const sampling = new c.SamplingBreaker({ threshold: 0.5, duration: 10_000 });
  const breaker = c.circuitBreaker(c.handleAll, { halfOpenAfter: 5000, breaker: sampling });
  const policy = c.wrap(
    c.timeout(TIMEOUT_MS, c.TimeoutStrategy.Aggressive),
    c.retry(
      c.handleWhen((error) => !c.isBrokenCircuitError(error)),
      { maxAttempts: 2, backoff: new c.ExponentialBackoff() },
    ),
    breaker,
    c.bulkhead(LIMIT, 100),
  );
  if (open) breaker.isolate();
  return () => policy.execute(work);
}

async function ours(call: (client: Client) => Promise<unknown>, open = false): Promise<Work> {
  const { client, registry } = await (await import('./ours.js')).startOurs();
  if (open) registry.get('dep').breaker.forceOpen();
  return () => call(client);
}

/** As in an app that has tracing or request ids, which already pays for async context on every Promise. */
function inAsyncContext(call: Work): Work {
  new AsyncLocalStorage<string>().enterWith('request');
  return call;
}

export const CONTENDERS = {
  bare: { prepare: async () => one },
  opossum: { prepare: () => opossum(one) },
  cockatiel: { prepare: () => cockatiel(one) },
  ours: { prepare: () => ours((client) => client.one()) },
  'ours, @Deadline': { prepare: () => ours((client) => client.deadline()) },
  'ours, @Retry': { prepare: () => ours((client) => client.retry()) },
  'ours, @CircuitBreaker': { prepare: () => ours((client) => client.breaker()) },
  'ours, @Bulkhead': { prepare: () => ours((client) => client.bulkhead()) },
  'ours, Observable': {
    async prepare() {
      const { lastValueFrom } = await import('rxjs');
      return ours((client) => lastValueFrom(client.observable()));
    },
  },
  'opossum, traced': { prepare: async () => inAsyncContext(await opossum(one)) },
  'cockatiel, traced': { prepare: async () => inAsyncContext(await cockatiel(one)) },
  'ours, traced': { prepare: async () => inAsyncContext(await ours((client) => client.one())) },
  'opossum, waiting': { concurrency: 50, prepare: () => opossum(oneTurn) },
  'cockatiel, waiting': { concurrency: 50, prepare: () => cockatiel(oneTurn) },
  'ours, waiting': { concurrency: 50, prepare: () => ours((client) => client.all(oneTurn)) },
  'opossum, open': { prepare: async () => refused(await opossum(one, true)) },
  'cockatiel, open': { prepare: async () => refused(await cockatiel(one, true)) },
  'ours, open': { prepare: async () => refused(await ours((client) => client.one(), true)) },
} satisfies Record<string, Contender>;

export type ContenderName = keyof typeof CONTENDERS;
