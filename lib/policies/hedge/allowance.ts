/** Hedges earned by each call: a little under 5%, which leaves room for the first few. */
const RATIO = 0.045;
/** The same while they do not help, which is just enough to notice when they do again. */
const IDLE_RATIO = 0.004;
/** For a dependency only. If each partition had them too, many small ones could double the load. */
const FIRST_HEDGES = 3;
const CAPACITY = 10;

/** Behind a queue a later request seldom finishes first. */
const MIN_WIN_RATE = 0.1;
const WIN_WEIGHT = 0.15;
/** With more of the calls slow or failing than this, the whole dependency is slow, and a hedge would only add load. */
const MAX_TROUBLE_RATE = 0.2;
const TROUBLE_WEIGHT = 0.02;

/** How many hedges a dependency may get. It is nearly none while the dependency is overloaded. */
export class HedgeAllowance {
  tokens: number;

  private winRate = 0.5;
  private troubleRate = 0;

  constructor(isPartition: boolean) {
    this.tokens = isPartition ? 0 : FIRST_HEDGES;
  }

  get isHelping(): boolean {
    return this.winRate >= MIN_WIN_RATE && this.troubleRate <= MAX_TROUBLE_RATE;
  }

  /** A first attempt ended in time, or else failed or outlasted its delay. */
  recordCall(hadTrouble: boolean): void {
    this.troubleRate += (Number(hadTrouble) - this.troubleRate) * TROUBLE_WEIGHT;
    this.tokens = this.isHelping ? Math.min(CAPACITY, this.tokens + RATIO) : Math.min(1, this.tokens + IDLE_RATIO);
  }

  recordHedge(won: boolean): void {
    this.winRate += (Number(won) - this.winRate) * WIN_WEIGHT;
  }

  spend(): boolean {
    if (this.tokens < 1) return false;
    this.tokens--;
    return true;
  }
}
