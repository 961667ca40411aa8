/** Shares of calls, highest first. */
const LEVELS = [0.25, 0.05, 0.005];
const QUIET_MS = 60_000;

/**
 * When calls began to be lost. For each level it keeps the losses beyond that share, and when there were last none.
 * So an outage is dated by its own start, and not by the odd failures before it.
 */
export class Onset {
  private readonly levels = LEVELS.map((share) => ({ share, excess: 0, since: 0 }));
  private lostAt = -Infinity;

  note(isLost: boolean, ms: number): void {
    for (const level of this.levels) {
      if (isLost && (level.excess === 0 || ms - this.lostAt > QUIET_MS)) Object.assign(level, { excess: 0, since: ms });
      level.excess = Math.max(0, level.excess + Number(isLost) - level.share);
    }
    if (isLost) this.lostAt = ms;
  }

  /** For trouble that now takes this share of the calls. */
  of(share: number): number {
    return (this.levels.find((level) => level.share <= share / 2 && level.excess > 0) ?? this.levels.at(-1)!).since;
  }
}
