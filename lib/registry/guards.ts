import { Breaker } from '../breaker/breaker.js';
import type { BreakerSettings } from '../breaker/breaker.options.js';
import { Bulkhead } from '../bulkhead/bulkhead.js';
import type { BulkheadSettings } from '../bulkhead/bulkhead.options.js';
import type { CircuitState } from '../context/events.js';
import { RetryBudget } from '../retry/budget.js';
import type { BudgetSettings } from '../retry/budget.options.js';
import type { Clock } from '../support/clock.js';

export interface GuardSettings {
  readonly breaker: BreakerSettings;
  readonly bulkhead: BulkheadSettings;
  readonly budget: BudgetSettings;
}

export interface GuardsOwner {
  onStateChange(guards: Guards, from: CircuitState, to: CircuitState): void;
  onUseChange?(guards: Guards, inUse: boolean): void;
}

/** The breaker, bulkhead and budget of a dependency, or of one of its keys. */
export class Guards {
  readonly breaker: Breaker;
  readonly bulkhead: Bulkhead;
  readonly budget: RetryBudget;
  private users = 0;

  constructor(
    readonly key: string | undefined,
    settings: GuardSettings,
    clock: Clock,
    private readonly owner: GuardsOwner,
  ) {
    this.breaker = new Breaker(settings.breaker, clock, (from, to) => owner.onStateChange(this, from, to));
    this.bulkhead = new Bulkhead(settings.bulkhead);
    this.budget = new RetryBudget(settings.budget, clock);
  }

  configure(settings: GuardSettings): void {
    this.breaker.configure(settings.breaker);
    this.bulkhead.configure(settings.bulkhead);
    this.budget.configure(settings.budget);
  }

  retain(): void {
    if (this.users++ === 0) this.owner.onUseChange?.(this, true);
  }

  release(): void {
    if (--this.users === 0) this.owner.onUseChange?.(this, false);
  }
}
