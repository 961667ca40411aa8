import { clamp } from '../../support/clamp.js';
import { OutcomeWindow, type WindowShape } from '../../support/outcome-window.js';
import type { Outcome } from '../../core/contract.js';
import type { Clock } from '../../support/clock.js';
import type { BudgetSettings } from './budget.options.js';
import { Futility } from './futility.js';

const FAILURE_RATE_WINDOW: WindowShape = { windowMs: 10_000, minCalls: 10 };

/** Ten deposits of 0.1 add up to a hair under 1 in floating point. */
const ROUNDING = 1e-9;

/** With no `capacity`, this many tokens last for ever. */
const RESERVE = 20;
/** Tokens beyond the reserve fade at this pace, which leaves a steady caller this long's earnings. */
const FADE_MS = 10_000;
/** How often a busy dependency's tokens are faded. Doing so on each success would cost a reading of the clock. */
const FADE_STEP_MS = 100;

/** Each success pays for one such retry. Busy rows need more than a failing server may get, but not without end. */
const CONFLICT_COST = 0.1;

/** A dependency's allowance of retries. */
export class RetryBudget {
  readonly futility = new Futility();

  private balance: number;
  private refilledAt: number;
  private window: OutcomeWindow | undefined = undefined;

  constructor(
    private settings: BudgetSettings,
    private readonly clock: Clock,
  ) {
    this.balance = this.reserve;
    this.refilledAt = clock.now();
  }

  /** `Infinity` while the budget is off. */
  get tokens(): number {
    return this.settings.enabled ? this.refill() : Infinity;
  }

  /** A full bucket stays full at its new capacity. */
  configure(settings: BudgetSettings): void {
    const wasFull = this.refill() >= this.reserve;
    this.settings = settings;
    this.balance = clamp(this.balance, wasFull ? this.reserve : 0, settings.capacity ?? Infinity);
  }

  record(failed: boolean, startedAt: number): void {
    const { capacity = Infinity, ratio, maxFailureRate } = this.settings;
    if (startedAt - this.refilledAt >= FADE_STEP_MS) this.refill();
    if (!failed) this.futility.noteSuccess(startedAt);
    if (!failed) this.balance = Math.min(capacity, this.balance + ratio);
    if (maxFailureRate === undefined) return;
    (this.window ??= new OutcomeWindow(FAILURE_RATE_WINDOW)).record(failed, this.clock.now());
  }

  isInVain(outcome: Outcome, ownRetries: number): boolean {
    return this.weighsEvidenceOn(outcome) && this.futility.withholds(ownRetries, this.clock.now());
  }

  /** Whether a retry that is due now would meet the overload that other calls are meeting. */
  leavesOut(outcome: Outcome, ownAttempts: number): boolean {
    return this.weighsEvidenceOn(outcome) && this.futility.leavesOut(ownAttempts, this.clock.now());
  }

  /** Why a retry after this outcome cannot be paid for, if it cannot. */
  objectionTo(outcome: Outcome): 'failure-rate' | 'budget' | undefined {
    if (!this.settings.enabled) return undefined;
    if (outcome.kind !== 'conflict' && this.isFailingTooOften()) return 'failure-rate';
    return this.refill() >= costOf(outcome) - ROUNDING ? undefined : 'budget';
  }

  /** Pays for one retry, or says why not. */
  spend(outcome: Outcome): 'failure-rate' | 'budget' | undefined {
    const objection = this.objectionTo(outcome);
    if (!objection && this.settings.enabled) this.balance = Math.max(0, this.balance - costOf(outcome));
    return objection;
  }

  /** Gives back what `spend` took. */
  refund(outcome: Outcome): void {
    this.balance = Math.min(this.settings.capacity ?? Infinity, this.balance + costOf(outcome));
  }

  private get reserve(): number {
    return this.settings.capacity ?? RESERVE;
  }

  /** Numbers that a user set are kept to. After a conflict or an answer, the retry is of another transaction or with another token. */
  private weighsEvidenceOn({ kind }: Outcome): boolean {
    return this.settings.weighsEvidence && kind !== 'conflict' && kind !== 'answered';
  }

  private isFailingTooOften(): boolean {
    if (!this.window) return false;
    const { calls, failures } = this.window.tally(this.clock.now());
    return calls >= FAILURE_RATE_WINDOW.minCalls && failures / calls > (this.settings.maxFailureRate ?? 1);
  }

  private refill(): number {
    const now = this.clock.now();
    const elapsedMs = Math.max(0, now - this.refilledAt);
    const { balance, reserve } = this;
    this.refilledAt = now;
    return (this.balance =
      balance > reserve
        ? reserve + (balance - reserve) * Math.exp(-elapsedMs / FADE_MS)
        : Math.min(reserve, balance + (elapsedMs / 1000) * this.settings.refillPerSecond));
  }
}

/** None is free. After a `Retry-After`, free retries would feed the limiter that sent it. */
function costOf({ kind }: Outcome): number {
  return kind === 'conflict' ? CONFLICT_COST : 1;
}
