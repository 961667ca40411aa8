import { isObservable, Observable } from 'rxjs';
import { wasNotCarriedOut } from '../../classify/outcomes.js';
import { isFailedResponse } from '../../classify/responses.js';
import { isAttempt } from '../../core/attempt.js';
import { Scope } from '../../core/scope.js';
import { activeScope, scopeStorage } from '../../core/storage.js';
import { BreakwaterConfigError } from '../../support/options.js';
import { attribute } from '../attribution.js';
import { readError, rememberFailure } from '../failures.js';
import { type EffectSpec, Entry, knownLog, ownerOf } from '../log.js';
import { requestsOf } from '../request.js';
import { keyOf } from './derivation.js';

const KEYED_SEND: EffectSpec = { write: true, action: 'sendWithKey', target: '' };

/** While it lasts, the writes inside it count as carrying the key. */
class KeyedScope extends Scope {
  /** For work that no one may wait for: it lasts as long as this scope does. */
  host: Scope | undefined = undefined;

  override get live(): boolean {
    return this.host?.live ?? super.live;
  }

  get kind(): 'keyed' {
    return 'keyed';
  }
}

/** The write that a callback of `sendWithKey` makes, whether or not a source sees it. */
class KeyedSend extends Entry {
  stopWaiting: ((error: unknown) => void) | undefined = undefined;
  private readonly requestBefore: unknown;

  constructor(parent: Scope) {
    const scope = new KeyedScope();
    scope.open(parent);
    super(scope, KEYED_SEND);
    this.requestBefore = requestsOf(this.owner).at(-1);
    this.begin();
  }

  /** The body must not go on to its next step beside the retry, as it would once the callback ends. */
  override onRetry(): void {
    const { cancellation } = this.scope;
    if (cancellation) this.stopWaiting?.(cancellation.error);
  }

  succeed(value: unknown): void {
    if (isFailedResponse(value)) return this.fail(value);
    this.end('done');
    this.scope.end();
  }

  fail(subject: unknown): void {
    const { owner } = this;
    const read = readError(owner, subject);
    const wasSeen = isAttempt(owner) && requestsOf(owner).at(-1) !== this.requestBefore;
    const reading = wasSeen ? attribute(owner, subject, read) : read;
    rememberFailure(owner, subject, { ...reading, sentWithKey: true });
    this.end(wasNotCarriedOut(reading) ? 'undone' : 'in-doubt');
    this.scope.end();
  }
}

export function hasSentWithKey(attempt: Scope): boolean {
  return knownLog(attempt)?.writes.examples.includes(KEYED_SEND) === true;
}

/** Runs `send` with the key that is in force in the scope. An Observable is covered on each subscription. */
export function sendWithKey(scope: Scope, send: (key: string) => unknown): unknown {
  const key = keyOf(scope);
  if (key === undefined) {
    const owner = ownerOf(scope);
    throw new BreakwaterConfigError(
      isAttempt(owner) ? owner.call.method.label : 'sendWithKey',
      'sendWithKey has no key to send. Set idempotencyKey on @Retry or on withCallContext.',
    );
  }
  const effect = new KeyedSend(scope);
  const outcome = scopeStorage.run(effect.scope, () => attempt(() => send(key)));
  if (outcome instanceof Promise) return settled(outcome, effect);
  effect.end('undone');
  effect.scope.end();
  // A hot Observable, such as that of `ClientProxy.emit`, has started its work already.
  (effect.scope as KeyedScope).host = scope;
  return covered(outcome, scope);
}

/** A lazy thenable starts its work in `then`, which must happen inside the scope. */
function attempt(send: () => unknown): Promise<unknown> | Observable<unknown> {
  try {
    const result = send();
    return isObservable(result) ? result : Promise.resolve(result);
  } catch (error) {
    return Promise.reject(error);
  }
}

function settled(result: Promise<unknown>, effect: KeyedSend): Promise<unknown> {
  return new Promise((resolve, reject) => {
    effect.stopWaiting = reject;
    result.then(
      (value) => (effect.succeed(value), resolve(value)),
      (error: unknown) => (effect.fail(error), reject(error)),
    );
  });
}

/** What the subscriber does next is outside the callback, and is not covered. */
function covered(source: Observable<unknown>, parent: Scope): Observable<unknown> {
  return new Observable((subscriber) => {
    const [effect, outside] = [new KeyedSend(parent), activeScope()];
    effect.stopWaiting = (error): void => subscriber.error(error);
    let hasFailed = false;
    const subscription = scopeStorage.run(effect.scope, () =>
      source.subscribe({
        next: (value) => scopeStorage.run(outside, () => subscriber.next(value)),
        complete: () => scopeStorage.run(outside, () => subscriber.complete()),
        error(error: unknown): void {
          hasFailed = true;
          effect.fail(error);
          scopeStorage.run(outside, () => subscriber.error(error));
        },
      }),
    );
    // Not at once: a deadline that has just unsubscribed has yet to look for what it cut off.
    subscription.add(() => hasFailed || queueMicrotask(() => effect.succeed(undefined)));
    return subscription;
  });
}
