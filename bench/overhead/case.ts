import { AT_ONCE } from './settings.js';

export type Work = () => Promise<unknown>;

/** What is timed. */
export interface Subject {
  /** The fewest calls that make a batch. */
  readonly atOnce: number;
  /** Makes a multiple of `atOnce` calls, and throws at a wrong result. */
  run(calls: number): Promise<void>;
  /** Throws unless the state shows that the work was done. It is not timed. */
  check?(callsMade: number): void | Promise<void>;
}

/** It ends at whichever limit comes first. */
export interface Phase {
  readonly calls: number;
  readonly cpuMs: number;
}

/** V8 optimises code by how often it has run, so a warm-up normally ends by its calls, the same for both sides. */
export interface Pace {
  readonly warmUp: Phase;
  readonly measure: Phase;
}

export const IN_PROCESS: Pace = { warmUp: { calls: 200_000, cpuMs: 1500 }, measure: { calls: 5_000_000, cpuMs: 400 } };
const OVER_HTTP: Pace = { warmUp: { calls: 30_000, cpuMs: 8000 }, measure: { calls: 30_000, cpuMs: 2000 } };
const LARGE_BODIES: Pace = { warmUp: { calls: AT_ONCE, cpuMs: 1000 }, measure: { calls: 500, cpuMs: 800 } };

/** With a large body the time goes to native code, which needs little warming. */
export function overHttp(bytes = 0): Pace {
  return bytes < 100_000 ? OVER_HTTP : LARGE_BODIES;
}

/** One thing that is measured, in a process of its own. */
export interface Contender {
  /** For the command line. */
  readonly name: string;
  /** For the tables. */
  readonly label: string;
  /** Default `IN_PROCESS`. `'cold'` times the first call alone. */
  readonly pace?: Pace | 'cold';
  /** Why it cannot run on this machine. */
  unavailable?(): string | undefined;
  /** Imports only what it uses, since `AsyncLocalStorage` can slow every Promise in a process. */
  prepare(): Promise<Subject>;
}

/** A use of the library, and what it is compared with. */
export interface Case extends Contender {
  /** The first is its baseline. A `target` is the most that the ratio of their costs may be. */
  readonly against: readonly (Contender & { readonly target?: number })[];
}

/** Callers that each make one call after another, all of which must give `expected`. */
export function callers(call: Work, expected: unknown, atOnce = AT_ONCE): Subject {
  async function caller(calls: number): Promise<void> {
    for (let left = calls; left > 0; left--) {
      const result = await call();
      if (result !== expected) throw new Error(`A call gave ${String(result)}, not ${String(expected)}.`);
    }
  }
  return {
    atOnce,
    run: async (calls) => void (await Promise.all(Array.from({ length: atOnce }, () => caller(calls / atOnce)))),
  };
}
