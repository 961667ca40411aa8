/** Calls come together while they keep up this multiple of their mean pace. */
const PACE = 2;
/** Steady traffic seldom does that for so many calls, and a loop has been slowed down by then. */
const BEYOND_CHANCE = 12;

/** The calls that have found a circuit not closed, and the latest of them that came together, as in a fan-out or a burst. */
export class Surge {
  /** All of them. */
  calls = 0;

  private probes = 0;
  private length = 0;
  private since = 0;
  /** Its length when one of its calls was last made a probe. */
  private probedAt = 0;

  constructor(private readonly openedAt: number) {}

  get hasProbe(): boolean {
    return this.probedAt > 0;
  }

  /** It has had far more calls than a probe usually stands for. Where fan-outs are the usual traffic, each does not get its own. */
  get needsProbe(): boolean {
    const usual = (this.calls - this.length) / (this.probes + 1);
    return this.length - this.probedAt > Math.max(BEYOND_CHANCE, PACE * usual);
  }

  noteCall(now: number): void {
    const keepsUp = this.length * (now - this.openedAt) > PACE * this.calls * (now - this.since);
    if (!keepsUp) {
      this.length = this.probedAt = 0;
      this.since = now;
    }
    this.calls++;
    this.length++;
  }

  noteProbe(): void {
    this.probes++;
    this.probedAt = this.length;
  }
}
