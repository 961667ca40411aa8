import * as z from 'zod/mini';
import type { Attempt } from '../core/attempt.js';
import type { DependencyRegistry } from '../registry/dependency.registry.js';
import {
  duration,
  flag,
  type Flag,
  numberThat,
  type Numeric,
  optionsOf,
  parseOptions,
  wholeNumber,
} from '../support/options.js';
import { sha256 } from '../support/sha256.js';
import { unheard } from './lost-reply.js';

/** What happens to a dependency's attempts, inside all of their policies. */
export interface Fault {
  /** Thrown in place of running the method. `true` is a refused connection. Default: `true` if there is no latency. */
  error?: unknown;
  /** Milliseconds to wait first. The wait ends when the attempt is cut off. Default 0. */
  latencyMs?: Numeric;
  /** The method runs to its end, and then the attempt fails with a reset connection, or with `error`. Default false. */
  lostReply?: Flag;
  /** The share of attempts that are affected, from 0 to 1. Default 1. */
  rate?: Numeric;
  /** Decides which attempts `rate` picks: the same seed picks the same ones. Default 1. */
  seed?: Numeric;
  /** How many attempts are affected. Default: all, until `remove`. */
  times?: Numeric;
}

/** A fault that is in place. */
export interface InjectedFault {
  /** How many attempts it has affected. */
  readonly hits: number;
  remove(): void;
}

type Change = (result: unknown) => unknown;

const schema = optionsOf({
  error: z.unknown(),
  latencyMs: duration,
  lostReply: flag,
  rate: numberThat('a fraction from 0 to 1 (0.5 is 50%)', (n) => n >= 0 && n <= 1),
  seed: wholeNumber(0, Number.MAX_SAFE_INTEGER),
  times: wholeNumber(1),
});

/** Makes the attempts of a named dependency fail, wait or lose their reply. It replaces the dependency's earlier fault. */
export function injectFault(registry: DependencyRegistry, name: string, fault?: Fault): InjectedFault {
  const given = parseOptions(schema, fault, 'injectFault');
  const { latencyMs, lostReply, rate = 1, seed = 1, times = Infinity, error = latencyMs === undefined } = given;
  const dependency = registry.table.get(name);
  const injected = {
    hits: 0,
    remove: (): void => {
      if (dependency.fault === beforeAttempt) dependency.fault = undefined;
    },
  };

  let attemptsSeen = 0;

  function beforeAttempt(attempt: Attempt): Promise<Change | undefined> | undefined {
    return draw(seed, attemptsSeen++) < rate ? hit(attempt) : undefined;
  }

  async function hit(attempt: Attempt): Promise<Change | undefined> {
    if (++injected.hits >= times) injected.remove();
    if (latencyMs) await wait(latencyMs, attempt.signal);
    if (lostReply)
      return (result) => unheard(result, attempt, typeof error === 'boolean' ? connectionReset(name) : error);
    if (error === false) return undefined;
    throw error === true ? connectionRefused(name) : error;
  }

  dependency.fault = beforeAttempt;
  return injected;
}

/** Makes the application's retries start at once. Whether a retry is made is decided as if it waited. */
export function skipBackoff(registry: DependencyRegistry): void {
  registry.table.runtime.skipsBackoff = true;
}

/** From 0 up to 1, and decided by its arguments alone. */
function draw(seed: number, index: number): number {
  return Number.parseInt(sha256(`${seed}:${index}`).slice(0, 8), 16) / 2 ** 32;
}

function connectionReset(name: string): Error {
  return Object.assign(new Error(`read ECONNRESET (injected into "${name}")`), { code: 'ECONNRESET', syscall: 'read' });
}

function connectionRefused(name: string): Error {
  return Object.assign(new Error(`connect ECONNREFUSED (injected into "${name}")`), {
    code: 'ECONNREFUSED',
    syscall: 'connect',
  });
}

/** On the global `setTimeout`, which a test's fake timers replace; `timers/promises` would escape them. */
function wait(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms);
    signal.addEventListener('abort', () => resolve(clearTimeout(timer)), { once: true });
  });
}
