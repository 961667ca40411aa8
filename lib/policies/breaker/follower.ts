import { type PolicyExecution, QueuedCall, type WaitQueue } from '../../core/contract.js';

/** The first answer after an outage is often slow, so a probe gets this much of its followers' spare time. */
const SHARE_OF_SPARE_TIME = 1 / 2;
/** The same where they have no deadline. */
const WITHOUT_DEADLINE_MS = 250;

export interface Leader {
  readonly startedAt: number;
}

/** How much longer a call should wait for a probe's verdict. */
export function followingMs(probe: Leader, call: PolicyExecution<unknown>, isIdempotent: boolean): number {
  const { latency, remainingMs } = call;
  const affordableMs =
    remainingMs < Infinity ? SHARE_OF_SPARE_TIME * latency.spareMs(remainingMs) : WITHOUT_DEADLINE_MS;
  const dueInMs = probe.startedAt + Math.max(latency.longMs, affordableMs) - call.now();
  // A write that is sent too late may be done and yet time out, which is worse than a refusal.
  const neededMs = isIdempotent ? latency.quickMs : latency.longMs;
  return Math.floor(Math.min(dueInMs, remainingMs - neededMs - 1));
}

/** A call that came together with a probe, and awaits its verdict. */
export class Follower extends QueuedCall<unknown> {
  /** `hasNews` is false if its time ran out first. */
  constructor(
    call: PolicyExecution<unknown>,
    readonly leader: Leader,
    private readonly decide: (hasNews: boolean) => void,
  ) {
    super(call);
  }

  join(followers: WaitQueue<Follower>, ms: number): void {
    followers.add(this);
    this.waitFor(ms);
  }

  onNews(): void {
    this.leaveQueue();
    this.goOn(() => this.decide(true));
  }

  protected onWake(): void {
    this.leaveQueue();
    this.decide(false);
  }

  protected onLeft(): void {
    this.leaveQueue();
  }
}
