import { type Attempt, isAttempt } from './attempt.js';
import type { Call } from './call.js';
import type { AnyEvent, EventDetail } from './events.js';
import { Failure, type Outcome } from './outcome.js';
import type { Policy } from './policy.js';
import type { Scope } from './scope.js';

/** What a policy attaches to a fork. Calls nested in the fork's attempts find it while it is in force. */
export interface Attachment {
  /** The policy state that it belongs to. */
  readonly owner: object;
  readonly inForce: boolean;
}

/** A policy's view of the call that is passing through it. Each operator is given one, and hands it or a fork on. */
export class Execution {
  /** The attempt that started last under this execution, or `undefined` if none has. */
  attempt: Attempt | undefined = undefined;

  constructor(
    readonly call: Call,
    private readonly parent?: Execution,
    private readonly attachment?: Attachment,
  ) {}

  /** Why the call was cancelled, if it was. */
  get cancellation(): Failure | undefined {
    return this.call.cancellation;
  }

  /** Milliseconds until the nearest deadline, or `Infinity`. */
  get remainingMs(): number {
    return this.call.remainingMs(this.call.now());
  }

  /** A policy's state for this call's dependency, or for its partition. */
  stateOf<State>(policy: Policy): State {
    return this.call.states?.of(policy) as State;
  }

  emit<Event extends AnyEvent>(detail: EventDetail<Event>): void {
    this.call.emit(detail);
  }

  /** The failure for a call that a policy does not let through. No layer retries it, and no breaker counts it. */
  refuse(reason: string, error: Error, more?: Partial<Outcome>): Failure {
    this.call.emit({ type: 'refused', reason, error } as { type: string });
    return new Failure(error, { kind: 'local', final: true, ...more });
  }

  /** A child with an `attempt` of its own. Several may run at once, and unsubscribing from one cancels only it. */
  fork(attachment?: Attachment): Execution {
    return new Execution(this.call, this, attachment);
  }

  /** What was attached for `owner` on this call's way down the chain. */
  attached<Found extends Attachment>(owner: object): Found | undefined {
    return this.attachment?.owner === owner ? (this.attachment as Found) : this.parent?.attached(owner);
  }

  /** The same for the nearest call around this one where it is still in force. */
  attachedOutside<Found extends Attachment>(owner: object): Found | undefined {
    const holder = this.call.enclosing?.choose(holderOf, owner);
    return isAttempt(holder) ? holder.execution?.attached(owner) : undefined;
  }

  /** Gives an error from a stock RxJS operator its meaning. */
  failureOf(error: unknown): Failure {
    return Failure.is(error) ? error : this.call.method.interpreter.ofError(error, this.attempt ?? this.call);
  }

  /** @internal */
  noteAttempt(attempt: Attempt): void {
    this.attempt = attempt;
    this.parent?.noteAttempt(attempt);
  }
}

function holderOf(above: Scope | undefined, scope: Scope, owner: object): Scope | undefined {
  return isAttempt(scope) && scope.execution?.attached(owner)?.inForce ? scope : above;
}
