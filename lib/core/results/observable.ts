import { Observable, type Observer, type Subscriber, throwError } from 'rxjs';
import { onShallowStack } from '../../support/trampoline.js';
import { type Caller, CallRun, type ResultKind } from '../call-run.js';
import type { Method } from '../method.js';

/** Far longer than Nest, or a caller who means to subscribe, usually takes. */
const UNSUBSCRIBED_AFTER_MS = 5000;

/** An Observable method is cold, and each subscription is a call. */
export const observableKind = {
  call: (method, instance, args): Observable<unknown> =>
    expectSubscriber(method.method, (subscriber) => subscribeTo(new CallRun(method, instance, args), subscriber)),
  fail: (error) => throwError(() => error),
} satisfies ResultKind;

/** Some Observables act with no subscriber, so their callers may not subscribe. Behind policies that would do nothing. */
export function expectSubscriber(
  method: Method,
  serve: (subscriber: Subscriber<unknown>) => void,
): Observable<unknown> {
  const timer = method.runtime.backgroundTimers.set(UNSUBSCRIBED_AFTER_MS, {
    onTimer: () =>
      method.warnOnce(
        'no subscriber',
        `returned an Observable that had no subscriber after ${UNSUBSCRIBED_AFTER_MS} ms. In enforce mode its body runs only on subscription, so a message from ClientProxy.emit is not sent. Subscribe, or make the method async and await the Observable in it.`,
      ),
  });
  return new Observable((subscriber) => {
    timer.cancel();
    serve(subscriber);
  });
}

export function subscribeTo(run: CallRun, subscriber: Subscriber<unknown>): void {
  subscriber.add(() => leave(run));
  if (!subscriber.closed) run.start(new Notifier(run, subscriber));
}

export function leave(run: CallRun): void {
  if (!run.closed) onShallowStack(() => run.unsubscribe(), undefined);
}

/** Notifies in the subscriber's own async context, so that what it does next is not nested in this call. */
export class Notifier implements Caller {
  constructor(
    private readonly run: CallRun,
    private readonly subscriber: Observer<unknown>,
  ) {}

  next(value: unknown): void {
    this.tell(() => this.subscriber.next(value));
  }

  error(error: unknown): void {
    this.tell(() => this.subscriber.error(error));
  }

  complete(): void {
    this.tell(() => this.subscriber.complete());
  }

  private tell(notify: () => void): void {
    this.run.call.resume(() => onShallowStack(notify, undefined));
  }
}
