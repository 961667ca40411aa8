import { z } from 'zod';
import type { Attempt } from '../core/attempt.js';
import type { DependencyRegistry } from '../registry/dependency.registry.js';
import { duration, type Numeric, optionsOf, parseOptions, wholeNumber } from '../support/options.js';

/** What happens to a dependency's attempts, inside all of their policies. */
export interface Fault {
  /** Thrown in place of running the method. `true` is a refused connection. Default: `true` if there is no latency. */
  error?: unknown;
  /** Milliseconds to wait first. The wait ends when the attempt is cut off. Default 0. */
  latencyMs?: Numeric;
  /** How many attempts are affected. Default: all, until `remove`. */
  times?: Numeric;
}

/** A fault that is in place. */
export interface InjectedFault {
  /** How many attempts it has affected. */
  readonly hits: number;
  remove(): void;
}

const schema = optionsOf({ error: z.unknown(), latencyMs: duration, times: wholeNumber(1) });

/** Makes the attempts of a named dependency fail or wait. It replaces the dependency's earlier fault. */
export function injectFault(registry: DependencyRegistry, name: string, fault?: Fault): InjectedFault {
  const given = parseOptions(schema, fault, 'injectFault');
  const { latencyMs, times = Infinity, error = latencyMs === undefined } = given;
  const dependency = registry.table.get(name);
  const injected = {
    hits: 0,
    remove: (): void => {
      if (dependency.beforeAttempt === beforeAttempt) dependency.beforeAttempt = undefined;
    },
  };

  async function beforeAttempt({ signal }: Attempt): Promise<void> {
    if (++injected.hits >= times) injected.remove();
    if (latencyMs) await wait(latencyMs, signal);
    if (error !== false) throw error === true ? connectionRefused(name) : error;
  }

  dependency.beforeAttempt = beforeAttempt;
  return injected;
}

/** Makes the application's retries start at once. Whether a retry is made is decided as if it waited. */
export function skipBackoff(registry: DependencyRegistry): void {
  registry.table.runtime.skipBackoff = true;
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
