import type { Turn } from './turn-meter.js';

/** Requests may take this much of a turn. A critical one that comes meanwhile is not even read until it ends. */
export const TURN_MS = 20;
/** A job that runs in each turn would then starve them. Turns grow until requests have this multiple of its time. */
const SHARE_BESIDE_JOB = 8;
/** The cost of a request is averaged over this much of their work. */
const MEMORY_MS = 500;
const IDLE_MEMORY_MS = 250;

/**
 * Once requests have filled a turn, they start no faster than their cost allows. A limit on those in flight would take
 * a slow dependency or a stream for overload, and one for each turn would miss the work that follows an `await`.
 */
export class StartRate {
  /** How long requests may go on starting in one turn. */
  turnMs = TURN_MS;

  private credit = Infinity;
  private spentMs = 0;
  private jobMs = 0;
  private started = 0;
  private finished = 0;

  /** Milliseconds of idling until a start is due. */
  get dueInMs(): number {
    return (1 - this.credit) / this.perMs(this.started);
  }

  /** How many may start now. So few may be `running` that all their work together would do no harm. */
  allowance(running: number): number {
    return Math.floor(
      this.credit === Infinity ? Infinity : Math.max(this.credit, this.perTurn(this.finished) - running),
    );
  }

  noteStart(): void {
    this.credit = Math.max(0, this.credit - 1);
    this.started++;
  }

  note({ busyMs, idleMs, otherMs, finished }: Turn, queuesInVain: boolean): void {
    const requestsMs = Math.max(0, busyMs - otherMs);
    const kept = Math.exp(-requestsMs / MEMORY_MS);
    this.spentMs = (this.spentMs + requestsMs) * kept;
    // Requests that queue at a loop with time to spare have become cheaper.
    if (queuesInVain) this.spentMs *= Math.exp(-idleMs / IDLE_MEMORY_MS);
    this.started *= kept;
    this.finished = (this.finished + finished) * kept;
    const jobMs = otherMs > TURN_MS / SHARE_BESIDE_JOB ? otherMs : 0;
    this.jobMs = this.jobMs * kept + jobMs;
    const owedMs = SHARE_BESIDE_JOB * this.jobMs - this.spentMs;
    this.turnMs = Math.max(TURN_MS, Math.min(owedMs, SHARE_BESIDE_JOB * jobMs));
    if (this.credit === Infinity && requestsMs <= this.turnMs) return;
    // Requests that have started and left the loop idle are waiting for something else.
    const earned = this.perMs(this.finished) * busyMs + this.perMs(this.started) * idleMs;
    this.credit = Math.min(this.credit + earned, this.perTurn(idleMs > busyMs ? this.started : this.finished));
  }

  /** As many as fill a turn. */
  private perTurn(requests: number): number {
    return 1 + this.perMs(requests) * this.turnMs;
  }

  private perMs(requests: number): number {
    return Math.max(1, requests, this.finished) / this.spentMs;
  }
}
