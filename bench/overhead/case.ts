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

/** The CPU time to spend on each phase, and the most calls that either may make. */
export interface Pace {
  readonly warmUpMs: number;
  readonly measureMs: number;
  readonly maxCalls: number;
}

export const IN_PROCESS: Pace = { warmUpMs: 400, measureMs: 400, maxCalls: 20_000_000 };
/** Far more code has to be compiled before the cost settles. */
export const OVER_HTTP: Pace = { warmUpMs: 1400, measureMs: 800, maxCalls: 200_000 };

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
