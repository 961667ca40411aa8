const FIRST_WAIT_MS = 1000;

/** While every slot is held by work that hangs, lets single calls past the limit, at doubling intervals. */
export class Scouts {
  private dueAt: number | undefined = undefined;
  private waitMs = 0;

  /** For a call that finds no slot. `usualMs` is how long a healthy call may take. */
  admit(now: number, usualMs: number): boolean {
    this.dueAt ??= now + (this.waitMs = Math.max(FIRST_WAIT_MS, 2 * usualMs));
    if (now < this.dueAt) return false;
    this.dueAt = now + this.waitMs;
    this.waitMs *= 2;
    return true;
  }

  /** An attempt has ended, so slots are turning over. */
  recall(): void {
    this.dueAt = undefined;
  }
}
