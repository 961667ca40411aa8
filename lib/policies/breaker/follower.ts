import { type PolicyExecution, QueuedCall, type WaitQueue } from '../../core/contract.js';

/** A probe may need a new connection, however fast its method is. */
const LEAST_PROBE_MS = 50;
/** Even a call with no time to spare waits for this share of it, in which a dead dependency fails the probe. */
const GLANCE = 1 / 100;

type Call = PolicyExecution<unknown>;

/** A probe, as the calls that follow it see it. */
export interface Leader {
  readonly startedAt: number;
  readonly followers: WaitQueue<Follower>;
}

/** How much longer a dependency that is well may take to answer the probe. Until its first answer, that has no limit. */
export function dueInMs(probe: Leader, call: Call): number {
  const { latency } = call;
  const answerMs = latency.count > 0 ? Math.max(LEAST_PROBE_MS, latency.longMs) : Infinity;
  return probe.startedAt + answerMs - call.now();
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

  follow(probe: Leader, mostMs: number): void {
    const { latency, remainingMs } = this.call;
    const dueMs = dueInMs(probe, this.call);
    this.canHearOut = dueMs <= Math.min(latency.spareMs(remainingMs), mostMs);
    const briefMs = Math.min(Math.max(latency.patienceMs(remainingMs), GLANCE * remainingMs), mostMs);
    probe.followers.add(this);
    this.waitFor(Math.ceil(this.canHearOut ? dueMs : Math.min(dueMs, briefMs)));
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
