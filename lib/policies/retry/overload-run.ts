/**
 * The timeouts and busy answers since a dependency's last success. A queue lets no call overtake another, so a timeout
 * and a success are put in the order in which they started.
 */
export class OverloadRun {
  private length = 0;
  private firstAt = 0;
  private lastAt = 0;
  /** When the latest attempt of each kind started. */
  private readonly started = { success: -Infinity, timeout: -Infinity };

  noteSuccess(startedAt: number): void {
    const { started } = this;
    started.success = Math.max(started.success, startedAt);
    if (startedAt >= started.timeout) this.length = 0;
  }

  noteTimeout(startedAt: number, now: number): void {
    const { started } = this;
    if (startedAt < started.success) return;
    started.timeout = Math.max(started.timeout, startedAt);
    this.noteBusy(now);
  }

  noteBusy(now: number): void {
    if (this.length++ === 0) this.firstAt = now;
    this.lastAt = now;
  }

  /** Whether other calls have met it too, and it has lasted for longer than it has since been left alone. */
  goesOn(ownAttempts: number, now: number): boolean {
    return this.length > ownAttempts && this.lastAt - this.firstAt > now - this.lastAt;
  }
}
