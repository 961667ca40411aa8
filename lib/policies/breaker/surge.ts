/** Calls come together while they keep up this multiple of their mean pace. */
const PACE = 2;
/** Steady traffic seldom does that for so many calls, and a loop has been slowed down by then. */
const BEYOND_CHANCE = 12;

/** Calls that came together at a circuit that is not closed, as those of a fan-out or a burst do. */
export class Surge {
  private length = 0;
  /** Its length when one of its calls was last made a probe. */
  private probedAt = 0;

  constructor(
    private readonly openedAt: number,
    private readonly since = openedAt,
    private readonly callsBefore = 0,
  ) {}

  /** All the calls since the circuit opened. */
  get calls(): number {
    return this.callsBefore + this.length;
  }

  /** The wait for the next probe was meant for fewer calls than are coming. */
  get needsProbe(): boolean {
    return this.length - this.probedAt > BEYOND_CHANCE;
  }

  /** Counts a call, and gives the surge that it is part of: this one, or one that it begins. */
  join(now: number): Surge {
    const { openedAt, calls } = this;
    const keepsUp = this.length * (now - openedAt) > PACE * calls * (now - this.since);
    const surge = keepsUp ? this : new Surge(openedAt, now, calls);
    surge.length++;
    return surge;
  }

  noteProbe(): void {
    this.probedAt = this.length;
  }
}
