import * as z from 'zod/mini';
import { numberThat, type Numeric, optionsOf, rate, type Schema, switchable } from '../../support/options.js';

/** A token bucket that limits a dependency's retries to a share of its successes. A retry costs one token. */
export interface BudgetOptions {
  /** Tokens earned by each success. Default 0.1. */
  ratio?: Numeric;
  /** The most tokens that can be saved. The bucket starts full. Default: 20, plus about the last 10 s of earnings. */
  capacity?: Numeric;
  /** Tokens earned each second regardless, so that a rare caller never starves. Default 0.5. */
  refillPerSecond?: Numeric;
  /** No retries while the failure rate of the last 10 s (10 calls at least) is above this. Default: off. */
  maxFailureRate?: Numeric;
}

export type GivenBudget = Partial<Record<keyof BudgetOptions, number>> & { enabled?: boolean };
export type BudgetSettings = GivenBudget &
  Required<Omit<GivenBudget, 'maxFailureRate' | 'capacity'>> & {
    /** No number was set, so retries that do not help are stopped too. */
    readonly weighsEvidence: boolean;
  };

const DEFAULTS = { enabled: true, ratio: 0.1, refillPerSecond: 0.5 };

const notNegative = numberThat('a number, 0 or more', (n) => n >= 0);

const tuningSchema = optionsOf({
  ratio: notNegative,
  capacity: numberThat('a number, 1 or more (budget: false turns the budget off)', (n) => n >= 1),
  refillPerSecond: notNegative,
  maxFailureRate: rate,
});

export const budgetSchema: Schema<GivenBudget> = z.pipe(
  switchable(tuningSchema),
  z.transform((tuning) => ({
    ...tuning,
    enabled: tuning !== undefined,
  })),
);

export function resolveBudget(given: GivenBudget): BudgetSettings {
  const { enabled = true, ratio, capacity, refillPerSecond } = given;
  return { ...DEFAULTS, ...given, weighsEvidence: enabled && (ratio ?? capacity ?? refillPerSecond) === undefined };
}
