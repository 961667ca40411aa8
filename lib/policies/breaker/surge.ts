/** Calls come together while they keep up this multiple of their mean pace. */
const PACE = 2;
/** Steady traffic seldom does that for so many calls, and a loop has been slowed down by then. */
const BEYOND_CHANCE = 12;
/** A probe's own code runs before the next call of its fan-out can start. */
const HEAD_START_MS = 10;
/** A pace that lasts for longer is the new mean, or traffic that has risen for good would never be refused at once. */
const LONGEST_MS = 1000;

/** The calls that have found a circuit not closed, and the latest of them that came together, as in a fan-out or a burst. */
export class Surge {
  /** All of them. */
  calls = 0;

  private probes = 0;
  private length = 0;
  private since = 0;
  /** Its length when one of its calls was last made a probe. */
  private probedAt = 0;

  /** The calls that the mean pace is taken from. */
  private mean: { readonly since: number; calls: number };

  constructor(openedAt: number) {
    this.mean = { since: openedAt, calls: 0 };
  }

  get hasProbe(): boolean {
    return this.probedAt > 0;
  }

  /** It has had far more calls than a probe usually stands for. Where fan-outs are the usual traffic, each does not get its own. */
  get needsProbe(): boolean {
    const usual = (this.calls - this.length) / (this.probes + 1);
    return this.length - this.probedAt > Math.max(BEYOND_CHANCE, PACE * usual);
  }

  noteCall(now: number): void {
    if (this.length > BEYOND_CHANCE && now - this.since > LONGEST_MS)
      this.mean = { since: this.since, calls: this.length };
    const { mean } = this;
    const tookMs = Math.max(0, now - this.since - HEAD_START_MS);
    const keepsUp = this.length * (now - mean.since) > PACE * mean.calls * tookMs;
    if (!keepsUp) {
      this.length = this.probedAt = 0;
      this.since = now;
    }
    this.calls++;
    mean.calls++;
    this.length++;
  }

  noteProbe(): void {
    this.probes++;
    this.probedAt = this.length;
  }
}
