import { type PolicyExecution, QueuedCall, type WaitQueue } from '../../core/contract.js';
import { clamp } from '../../support/clamp.js';

/** The first answer after an outage is often slow, so a probe gets this much of its followers' time if it needs it. */
const SHARE_OF_SPARE_TIME = 1 / 2;
/** The same where they have no deadline. */
const WITHOUT_DEADLINE_MS = 250;
/** A call that cannot hear a probe out still waits this share of its time, in which a dead dependency fails it. */
const GLANCE = { leastShare: 1 / 100, mostMs: 5000 };

type Call = PolicyExecution<unknown>;

/** A probe, as the calls that follow it see it. */
export interface Leader {
  readonly startedAt: number;
  readonly followers: WaitQueue<Follower>;
}

/** How much longer a dependency that is well may take to answer the probe. Until its first answer, that has no limit. */
export function dueInMs(probe: Leader, call: Call): number {
  const { latency, remainingMs } = call;
  if (latency.count === 0) return Infinity;
  const affordableMs =
    remainingMs < Infinity ? SHARE_OF_SPARE_TIME * latency.spareMs(remainingMs) : WITHOUT_DEADLINE_MS;
  return probe.startedAt + Math.max(latency.longMs, affordableMs) - call.now();
}

/** A call that came together with a probe, and awaits its verdict. */
export class Follower extends QueuedCall<unknown> {
  private canHearOut = true;

  /** `isInDoubt` says that it could not wait until the probe was overdue. */
  constructor(
    call: Call,
    private readonly decide: (isInDoubt: boolean) => void,
  ) {
    super(call);
  }

  follow(probe: Leader): void {
    const { latency, remainingMs } = this.call;
    const dueMs = dueInMs(probe, this.call);
    this.canHearOut = dueMs < Infinity && dueMs <= latency.spareMs(remainingMs);
    const glanceMs = clamp(latency.patienceMs(remainingMs), GLANCE.leastShare * remainingMs, GLANCE.mostMs);
    probe.followers.add(this);
    this.waitFor(Math.ceil(this.canHearOut ? dueMs : Math.min(dueMs, glanceMs)));
  }

  onVerdict(): void {
    this.leaveQueue();
    this.goOn(() => this.decide(false));
  }

  protected onWake(): void {
    this.leaveQueue();
    this.decide(!this.canHearOut);
  }

  protected onLeft(): void {
    this.leaveQueue();
  }
}
