import type { Outcome } from './outcome.js';
import { QUICK_REFUSALS, Succession } from './succession.js';
import type { Timing } from './timing.js';

const LOOP_MEMORY_MS = 10_000;

// Taken now, since a test may fake it.
const { nextTick } = process;

/** What it needs of a call. */
interface Call {
  readonly enclosing: object | undefined;
  readonly startedAt: number;
  now(): number;
}

interface Refused {
  /** Its calls that came straight after a refusal, and were refused too. */
  comebacks: number;
  heardAt: number;
  /** Until then, a call of its follows a refusal. */
  followsUntil: number;
  /** A refusal is on its way to it. The rest of a fan-out comes before that. */
  isUnheard: boolean;
}

/**
 * A refusal takes no time, so a loop that catches each error would use up its whole list
 * in the shortest outage. This finds the callers that keep coming straight back.
 */
export class Pacing {
  private readonly callers = new WeakMap<object, Refused>();
  /** Outside every request and context, a call is known to follow a refusal only if it starts in the same turn. */
  private readonly followers = new WeakSet<Call>();
  private isJustHeard = false;
  private readonly successions = new WeakMap<Timing, Succession>();

  /** The pace of a loop that gets this failure, or 0 if it is none of a loop's concern. Only a refusal is ever held. */
  paceMs(call: Call, { paced, expired }: Outcome, timing: Timing): number {
    if (paced) return Math.min(timing.unrefusedMs, paced === true ? Infinity : paced);
    // A timeout has taken its time, but the call after it is still the loop's.
    return expired && !call.enclosing ? timing.unrefusedMs : 0;
  }

  /** It may queue before it is refused, and the turn is over by then. */
  noteStart(call: Call): void {
    if (this.isJustHeard) this.followers.add(call);
  }

  /** Whether this refusal should take `paceMs`. */
  isLooping(call: Call, paceMs: number, timing: Timing): boolean {
    const refused = this.callers.get(call.enclosing ?? this);
    if (!refused) return false;
    const follows = call.enclosing ? call.startedAt <= refused.followsUntil : this.followers.has(call);
    if (follows) return ++refused.comebacks > QUICK_REFUSALS;
    const mayFollow = !call.enclosing && !refused.isUnheard && call.startedAt >= refused.heardAt;
    return mayFollow && this.successionOf(timing).isLoop(call.startedAt, paceMs);
  }

  /** The call's caller is being given a refusal. */
  note(call: Call, paceMs: number, timing: Timing): void {
    const caller = call.enclosing ?? this;
    const refused = this.callers.get(caller) ?? { comebacks: 0, heardAt: 0, followsUntil: -Infinity, isUnheard: false };
    if (refused.isUnheard) return;
    // Many callers that each come back once are no loop, and nor are those that come long after one.
    const isLoopGoingOn = refused.comebacks > QUICK_REFUSALS && call.now() < refused.followsUntil + LOOP_MEMORY_MS;
    if (caller === this && !this.followers.has(call) && !isLoopGoingOn) refused.comebacks = 0;
    refused.isUnheard = true;
    this.callers.set(caller, refused);
    const heardAt = call.now();
    if (caller === this && call.startedAt < heardAt) this.successionOf(timing).noteHeard(heardAt);
    void Promise.resolve().then(() => {
      const followsUntil = Math.max(refused.followsUntil, heardAt + paceMs);
      Object.assign(refused, { heardAt, followsUntil, isUnheard: false });
      if (caller !== this) return;
      this.isJustHeard = true;
      nextTick(() => (this.isJustHeard = false));
    });
  }

  private successionOf(timing: Timing): Succession {
    const succession = this.successions.get(timing) ?? new Succession();
    this.successions.set(timing, succession);
    return succession;
  }
}
