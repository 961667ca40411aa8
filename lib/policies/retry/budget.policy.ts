import { definePolicy, type PolicyFailure, type PolicyRun, type PolicyWatcher } from '../../core/contract.js';
import { RetryBudget } from './budget.js';
import {
  type BudgetOptions,
  budgetSchema,
  type BudgetSettings,
  type GivenBudget,
  resolveBudget,
} from './budget.options.js';

/** A live view of a retry budget. */
export interface BudgetHandle {
  /** A retry costs 1. `Infinity` (`null` in JSON) while the budget is off. */
  readonly tokens: number;
}

export interface BudgetTypes {
  configured: {
    /** `false` turns the retry budget off. Default: on. */
    budget?: BudgetOptions | boolean;
  };
  handle: { readonly budget: BudgetHandle };
  snapshot: { readonly budget: BudgetHandle };
}

const earner: PolicyWatcher<RetryBudget> = {
  onValue: (_value, { owner, attempt }) => attempt && owner.state.record(false, attempt.startedAt),
  onEmpty: ({ owner, attempt }) => attempt && owner.state.record(false, attempt.startedAt),

  onFailure(failure: PolicyFailure, run: PolicyRun<RetryBudget>): PolicyFailure {
    if (!run.attempt) return failure;
    const verdict = run.verdictOn(failure);
    if (verdict !== 'neutral') run.owner.state.record(verdict === 'failure', run.attempt.startedAt);
    run.owner.state.futility.noteFailure(failure, run);
    return failure;
  },
};

const standIn: PolicyWatcher<RetryBudget> = {
  ...earner,

  onValue(value: unknown, run: PolicyRun<RetryBudget>): void {
    earner.onValue?.(value, run);
    if (run.attempt) run.owner.state.futility.noteStandIn(undefined, run);
  },

  onFailure(failure: PolicyFailure, run: PolicyRun<RetryBudget>): PolicyFailure {
    earner.onFailure?.(failure, run);
    if (run.attempt) run.owner.state.futility.noteStandIn(failure, run);
    return failure;
  },
};

/** Every method of the dependency earns tokens, whether or not it retries. */
export const budgetPolicy = definePolicy<BudgetSettings, RetryBudget, GivenBudget>({
  name: 'budget',
  order: 600,
  observes: true,
  options: { configured: budgetSchema, resolve: resolveBudget },
  state: {
    create: (settings, { runtime }) => new RetryBudget(settings, runtime.clock),
    // The retry that spends it is outside the failover.
    sharedByTargets: true,
    configure: (budget, settings) => budget.configure(settings),
    handle: (budget): BudgetHandle => ({
      get tokens() {
        return budget.tokens;
      },
    }),
    snapshot: ({ tokens }) => ({ tokens }),
  },
  stage: () => ({ run: (call) => void call.proceed(call.state.futility.takeStandIn(call) ? standIn : earner) }),
  telemetry: {
    gauges: [
      {
        name: 'budget.remaining',
        unit: '{token}',
        description: 'Retries that the budget would pay for now.',
        read: ({ tokens }: BudgetHandle) => tokens,
      },
    ],
  },
});
